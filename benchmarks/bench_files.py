"""Two models' weights: tel.encode against ZipNN, the command against zstd, and tel.open."""

import compileall
import filecmp
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import CORES, best_time, in_process, ms, print_table

ROOT = Path(__file__).parents[1]
ZIPNN_PYTHON = ROOT / ".venv-zipnn/bin/python"
MODELS = {
    "SmolLM2-135M-Instruct, bfloat16": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "all-MiniLM-L6-v2, float32": "sentence-transformers/all-MiniLM-L6-v2",
}
FLOATS = {"BF16": "bfloat16", "F32": "float32"}
EMBEDDING = "model.embed_tokens.weight"
COMMAND = [sys.executable, "-m", "tf_entropy_lite"]
COMMANDS = {
    "tf-entropy": ([*COMMAND, "compress"], [*COMMAND, "decompress"]),
    "zstd -3": (["zstd", "-3", f"-T{CORES}"], ["zstd", "-d"]),
}
REPEATS = 3


class Run(NamedTuple):
    share: float
    encode: float
    decode: float


def float_tensors(path: Path) -> Iterator[tuple[str, str, list[int], bytes]]:
    """The name, type, shape and bytes of each, from a safetensors file."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
        for name, entry in header.items():
            if entry.get("dtype") in FLOATS:
                begin, end = entry["data_offsets"]
                raw = os.pread(file.fileno(), end - begin, start + begin)
                yield name, FLOATS[entry["dtype"]], entry["shape"], raw


def as_array(type_name: str, shape: list[int], raw: bytes) -> Any:
    import ml_dtypes

    return np.frombuffer(raw, getattr(ml_dtypes, type_name, type_name)).reshape(shape)


class Ours:
    def __init__(self, type_name: str, shape: list[int]) -> None:
        import tf_entropy_lite as tel

        self.prepare = lambda raw: as_array(type_name, shape, raw)
        self.encode = lambda values: tel.encode(values, threads=1)
        self.decode = lambda data: tel.decode(data, threads=1)


class ZipNN:
    def __init__(self, type_name: str, shape: list[int]) -> None:
        import zipnn

        coder = zipnn.ZipNN(input_format="byte", bytearray_dtype=type_name, threads=1)
        self.prepare = bytearray  # A copy for each call, since it changes its input.
        self.encode, self.decode = coder.compress, coder.decompress


def code_tensors(make_coder: Any, paths: list[Path]) -> list[Run]:
    """For each file, the sums over its tensors of the quickest call, in seconds for each byte.

    They are CPU seconds: by the clock, ZipNN loses far more than we do to a busy machine.
    """
    runs = []
    for path in paths:
        raw_size, size, encode, decode = 0, 0, 0.0, 0.0
        for _, type_name, shape, raw in float_tensors(path):
            coder, encodes, decodes = make_coder(type_name, shape), [], []
            for _ in range(REPEATS):
                values = coder.prepare(raw)
                start = time.process_time()
                data = coder.encode(values)
                middle = time.process_time()
                decoded = coder.decode(data)
                decodes.append(time.process_time() - middle)
                encodes.append(middle - start)
            assert np.asarray(decoded).tobytes() == raw
            raw_size, size = raw_size + len(raw), size + len(data)
            encode, decode = encode + min(encodes), decode + min(decodes)
        runs.append(Run(size / raw_size, encode / raw_size, decode / raw_size))
    return runs


def execute(line: list[Any], output: Path) -> tuple[float, int]:
    """The seconds and peak bytes of a command."""
    output.unlink(missing_ok=True)
    start = time.perf_counter()
    process = subprocess.Popen([*line, "-q", "-o", output])
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return time.perf_counter() - start, 1024 * usage.ru_maxrss


def code_file(path: Path, folder: Path) -> dict[str, Run]:
    """The commands take turns, so that the state of the page cache favours neither."""
    copy, size = folder / "copy", path.stat().st_size
    runs: dict[str, list[Run]] = {coder: [] for coder in COMMANDS}
    for _ in range(REPEATS):
        for coder, (compress, decompress) in COMMANDS.items():
            archive = folder / coder
            encode = execute([*compress, path], archive)[0]
            decode = execute([*decompress, archive], copy)[0]
            assert filecmp.cmp(path, copy, shallow=False)
            runs[coder].append(Run(archive.stat().st_size / size, encode / size, decode / size))
    return {coder: Run(*map(min, zip(*each, strict=True))) for coder, each in runs.items()}


def print_runs(title: str, runs: dict[str, list[Run]], one_core: list[str]) -> None:
    rows = [
        [model, coder, f"{run.share:.2%}"]
        + [f"{1e-6 / run[way]:,.0f} MB/s ({peer[way] / run[way]:.2f}×)" for way in (1, 2)]  # noqa: RUF001
        for model, *sides in zip(MODELS, *runs.values(), strict=True)
        for peer in sides[-1:]
        for coder, run in zip(runs, sides, strict=True)
    ]
    print_table(title, ["Model", "Coder", "Size", "Compress", "Decompress"], rows, one_core)


def time_rows(path: Path, archive: Path) -> None:
    import tf_entropy_lite as tel

    values = next(as_array(*tensor[1:]) for tensor in float_tensors(path) if tensor[0] == EMBEDDING)
    stream = tel.encode(values)

    def read(key: Any) -> Any:
        with tel.open(archive) as tensors:
            return tensors[EMBEDDING][key]

    keys = [
        slice(at, at + 100) for at in np.random.default_rng(0).integers(0, len(values) - 100, 20)
    ]
    assert all(read(key).tobytes() == values[key].tobytes() for key in [*keys, ...])
    rows = best_time(lambda: [read(key) for key in keys]) / len(keys)
    times = {
        "100 consecutive rows, from opening the archive": rows,
        "All rows, from opening the archive": best_time(lambda: read(...)),
        "`tel.decode` of the tensor's own stream": best_time(lambda: tel.decode(stream)),
    }
    print_table(
        "Files: rows of SmolLM2's embedding",
        ["Read", "Time", "Times as long"],
        [[work, ms(seconds), f"{seconds / rows:.1f}"] for work, seconds in times.items()],
    )


def time_large_tensor(path: Path, folder: Path) -> None:
    """One tensor that repeats the file's bytes, which are nearly all bfloat16."""
    rows = []
    large, archive = folder / "large", folder / "large.te"
    for size in (300_000_000, 3_000_000_000):
        entry = {"dtype": "BF16", "shape": [size // 2000, 1000], "data_offsets": [0, size]}
        header = json.dumps({"w": entry}).encode()
        with large.open("wb") as file, path.open("rb") as source:
            file.write(len(header).to_bytes(8, "little") + header)
            for at in range(0, size, 10**6):
                file.write(os.pread(source.fileno(), 10**6, 10**6 + at % (2 * 10**8)))
        results = [execute([*COMMAND, "compress", large], archive)]
        results.append(execute([*COMMAND, "decompress", archive], large))
        cells = [f"{seconds:.2f} s, {peak / 1e6:.0f} MB" for seconds, peak in results]
        rows.append([f"{size / 1e9} GB", *cells])
    print_table(
        "Files: time and peak memory for one tensor", ["File", "Compress", "Decompress"], rows
    )


def download() -> list[Path]:
    from huggingface_hub import hf_hub_download

    # zstd refuses the link that this returns.
    return [Path(hf_hub_download(name, "model.safetensors")).resolve() for name in MODELS.values()]


def main() -> None:
    """This process stays small, since a child's peak memory starts from its parent's."""
    os.environ["PYTHONPATH"] = str(ROOT / "lite/python")
    compileall.compile_dir(ROOT / "lite/python", quiet=1)  # As pip does.
    paths = in_process(download)
    runs = {
        "tf-entropy": in_process(code_tensors, Ours, paths),
        "ZipNN": in_process(code_tensors, ZipNN, paths, python=ZIPNN_PYTHON),
    }
    print_runs("Files: each float tensor, by CPU time", runs, one_core=list(runs))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [code_file(path, folder) for path in paths]
        runs = {coder: [file[coder] for file in files] for coder in COMMANDS}
        print_runs("Files: whole commands", runs, one_core=[])
        execute([*COMMAND, "compress", paths[0]], folder / "model.te")
        in_process(time_rows, paths[0], folder / "model.te")
        time_large_tensor(paths[0], folder)
