"""Weights where people keep them: folders, other formats, bases, training loops, HDF5 and Zarr.

With TENSORS set to a folder of .npy files, Zarr stores those too.
"""

import compileall
import os
import subprocess
import tarfile
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bench_files import COMMAND, ROOT, as_array, code_file, download, execute, float_tensors
from harness import in_process, ms, print_table, times_in_turn

BASE = "distilbert/distilbert-base-uncased"
FINE_TUNE = f"{BASE}-finetuned-sst-2-english"


def arrays_of(path: Path) -> dict[str, Any]:
    return {name: as_array(*rest) for name, *rest in float_tensors(path)}  # type: ignore[arg-type]


def trained_model() -> Any:
    """15 million values, with Adam's state."""
    import keras

    keras.utils.set_random_seed(0)
    dense = [keras.layers.Dense(size, "relu") for size in (512, 512, 10)]
    embedding = [keras.layers.Embedding(20_000, 128), keras.layers.Flatten()]
    model = keras.Sequential([keras.Input([32], dtype="int32"), *embedding, *dense])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    rng = np.random.default_rng(0)
    model.fit(rng.zipf(1.2, (2048, 32)) % 20_000, rng.integers(0, 10, 2048), 64, verbose=0)
    return model


def write_formats(paths: list[Path], folder: Path) -> None:
    import tensorflow as tf

    for name, path in zip(["SmolLM2", "MiniLM"], paths, strict=True):
        (folder / f"{name}.safetensors").write_bytes(path.read_bytes())
        with tarfile.open(folder / f"{name}.tar", "w") as tar:
            tar.add(path, path.name)
        weights = list(arrays_of(path).values())
        tf.train.Checkpoint(w=list(map(tf.Variable, weights))).save(folder / f"{name} checkpoint/c")
    function = tf.function(lambda x: [x * w for w in weights], autograph=False)
    graph = function.get_concrete_function(tf.TensorSpec([1]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([graph])
    (folder / "MiniLM.tflite").write_bytes(converter.convert())


def time_formats(inputs: Path, folder: Path) -> None:
    rows = []
    for path in sorted(inputs.iterdir()):
        if path.is_dir():
            execute([*COMMAND, "compress", path], folder / "a.te")
            size = sum(file.stat().st_size for file in path.iterdir())
            rows.append([path.name, f"{(folder / 'a.te').stat().st_size / size:.2%}", *"---"])
            continue
        ours, zstd = code_file(path, folder).values()
        speeds = [f"{zstd[way] / ours[way]:.2f}" for way in (1, 2)]
        rows.append([path.name, f"{ours.share:.2%}", f"{zstd.share:.2%}", *speeds])
    header = ["Input", "Size", "zstd -3", "Times as fast to compress", "To decompress"]
    print_table("Checkpoints: formats", header, rows)


def download_pair() -> list[Path]:
    from huggingface_hub import hf_hub_download

    return [Path(hf_hub_download(name, "model.safetensors")) for name in (BASE, FINE_TUNE)]


def write_large(source: Path, path: Path) -> None:
    """3 GB, as 600 tensors that repeat the model's embedding."""
    import tf_entropy_lite as tel

    values = max(arrays_of(source).values(), key=np.size).ravel()[:20_000_000]
    tensors = values.reshape(-1, 1250, 1000)
    tel.save(path, {str(number): tensors[number % len(tensors)] for number in range(600)})


def time_bases(folder: Path) -> None:
    def row(name: str, path: Path, base: Path | None) -> list[str]:
        flags = ["--base", base] if base else []
        results = [execute([*COMMAND, "compress", path, *flags], folder / "a.te")]
        results.append(execute([*COMMAND, "decompress", folder / "a.te", *flags], folder / "copy"))
        share = (folder / "a.te").stat().st_size / path.stat().st_size
        return [name, f"{share:.2%}", *(f"{s:.2f} s, {peak / 1e6:.0f} MB" for s, peak in results)]

    base, tuned = in_process(download_pair)
    rows = [row("DistilBERT's fine-tune", tuned, None), row("Against its base", tuned, base)]
    old, new = folder / "old.te", folder / "new.te"
    in_process(write_large, base, old)
    in_process(write_large, tuned, new)
    subprocess.run([*COMMAND, "decompress", "-q", new], check=True)
    new.unlink()
    rows += [row("3 GB", folder / "new", None), row("Against an archive", folder / "new", old)]
    print_table("Checkpoints: a base", ["Input", "Size", "Compress", "Decompress"], rows)


def comparison(work: str, ours: Any, other: Any, rounds: int = 3) -> list[str]:
    times = times_in_turn([ours, other], rounds)
    return [work, *map(ms, times), f"{times[0] / times[1]:.2f}"]


def time_saving(folder: Path) -> list[list[str]]:
    import tf_entropy_lite as tel

    model, ours, theirs = trained_model(), folder / "m.te", folder / "m.weights.h5"
    return [
        comparison(
            "`tel.save`, against `save_weights`",
            lambda: tel.save(ours, model.get_state_tree()),
            lambda: model.save_weights(theirs),
        ),
        comparison(
            "`tel.load`, against `load_weights`",
            lambda: model.set_state_tree(tel.load(ours)),
            lambda: model.load_weights(theirs),
        ),
    ]


def time_reading(path: Path, folder: Path) -> list[list[str]]:
    import h5py

    import tf_entropy_lite as tel

    values = max(arrays_of(path).values(), key=np.size)
    for name, chunks in (("rows", (1, values.shape[1])), ("whole", None)):
        with h5py.File(folder / name, "w") as file:
            file.create_dataset("w", data=values, chunks=chunks)

    def compress(name: str) -> None:
        execute([*COMMAND, "compress", folder / name], folder / f"{name}.te")

    def read(name: str) -> None:
        np.asarray(tel.open(folder / f"{name}.te")["w"])

    def read_batches() -> None:
        tensor = tel.open(folder / "whole.te")["w"]
        for start in range(0, len(tensor), 32):
            tensor[start : start + 32]

    pairs = {
        f"{work} HDF5 with a chunk for each row, against none": (
            partial(f, "rows"),
            partial(f, "whole"),
        )
        for work, f in (("Compressing", compress), ("Reading", read))
    }
    rows = [comparison(work, *pair) for work, pair in pairs.items()]
    return [
        *rows,
        comparison("Batches of 32 rows, against all", read_batches, partial(read, "whole")),
    ]


def time_zarr(path: Path) -> None:
    import zarr

    from tf_entropy_lite.zarr import Codec

    files = sorted(Path(os.environ["TENSORS"]).glob("*.npy")) if os.environ.get("TENSORS") else []
    tensors = {"MiniLM's embedding": max(arrays_of(path).values(), key=np.size)}
    tensors |= {file.stem: np.load(file) for file in files}
    ratios = {}
    for name, values in tensors.items():
        codecs: list[dict[str, Any]] = [{"serializer": Codec(), "compressors": None}, {}]
        arrays = [zarr.create_array({}, data=values, **codec) for codec in codecs]
        writes = times_in_turn([partial(a.__setitem__, ..., values) for a in arrays], 3)
        reads = times_in_turn([partial(a.__getitem__, ...) for a in arrays], 3)
        assert np.array_equal(arrays[0][...], values, equal_nan=True)
        sizes = [array.nbytes_stored() for array in arrays]
        ratios[name] = [ours / theirs for ours, theirs in (sizes, writes, reads)]
    ratios["Geometric mean"] = np.exp(np.log(list(ratios.values())).mean(0))
    rows = [[name, *(f"{ratio:.2f}" for ratio in row)] for name, row in ratios.items()]
    header = ["Tensor", "Size", "Time to write", "Time to read"]
    print_table("Checkpoints: Zarr, over its default codec", header, rows)


def main() -> None:
    """This process stays small, since a child's peak memory starts from its parent's."""
    os.environ["PYTHONPATH"] = str(ROOT / "lite/python")
    compileall.compile_dir(ROOT / "lite/python", quiet=1)  # As pip does.
    paths = in_process(download)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "inputs").mkdir()
        in_process(write_formats, paths, folder / "inputs")
        time_formats(folder / "inputs", folder)
        rows = in_process(time_saving, folder) + in_process(time_reading, paths[1], folder)
        print_table("Checkpoints: times", ["Work", "Time", "The other's", "Ratio"], rows)
        in_process(time_zarr, paths[1])
        time_bases(folder)
