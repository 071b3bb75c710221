"""Files as the real tools save them, and ways to run the command on them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import tf_entropy_lite as tel
from tf_entropy_lite._archives import command

SAFETENSORS_TYPES = {
    "BOOL": np.bool_,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "BF16": ml_dtypes.bfloat16,
    **{f"{k.upper()}{8 * n}": f"{k}{n}" for k in "iu" for n in (1, 2, 4, 8)},
    **{f"F{8 * n}": f"f{n}" for n in (2, 4, 8)},
}
CODES = {np.dtype(dtype): code for code, dtype in SAFETENSORS_TYPES.items()}
LAUNCH = "import tf_entropy_lite.__main__"
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(tel.__file__).parents[1])}


def weights(shape, dtype="f4", seed=0):
    values = np.random.default_rng(seed).normal(0, 4, shape)
    kind = np.dtype(dtype).kind
    return np.asarray(values > 0 if kind == "b" else abs(values) if kind == "u" else values).astype(
        dtype
    )


def with_header(header, body=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def safetensors_bytes(tensors, gap=b"", padding=b"", **extra):
    header, body = dict(extra), b""
    for name, values in tensors.items():
        body += gap
        offsets = [len(body), len(body) + values.nbytes]
        header[name] = {
            "dtype": CODES[values.dtype],
            "shape": values.shape,
            "data_offsets": offsets,
        }
        body += values.tobytes()
    return with_header(json.dumps(header).encode() + padding, body + gap)


def run(*arguments):
    """Runs the command in this process, and returns its status."""
    return command.run([str(argument) for argument in arguments])


def launch(*arguments, before="", **options):
    """Runs it in a process of its own, after the code `before`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
    line = [sys.executable, "-c", f"{before}\n{LAUNCH}", *map(str, arguments)]
    return subprocess.run(line, env=ENVIRONMENT, check=False, **options)


def round_trip(path):
    """Checks that the file comes back byte for byte, and returns its archive's path."""
    archive, copy = Path(f"{path}.te"), Path(f"{path}.copy")
    assert run("compress", "-f", path) == 0
    assert run("decompress", "-qf", archive, "-o", copy) == 0
    assert copy.read_bytes() == Path(path).read_bytes()
    return archive


def link(path, target):
    """A symbolic link; or a hard one on Windows, where the former takes a privilege."""
    (os.symlink if os.name == "posix" else os.link)(target, path)


def tree_of(folder):
    """The bytes of each file, and None for each folder."""
    paths = Path(folder).rglob("*")
    return {p.relative_to(folder).as_posix(): None if p.is_dir() else p.read_bytes() for p in paths}


def assert_same(actual, expected):
    expected = np.asarray(expected)
    if expected.dtype.byteorder == ">":
        expected = expected.byteswap().view(expected.dtype.newbyteorder())
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


def check(path, tensors, kept=None):
    """Checks the round trip, and that the archive holds just these tensors."""
    archive_path = round_trip(path)
    with tel.open(archive_path) as archive:
        assert archive.kept == (kept or {})
        assert sorted(archive) == sorted(tensors) and len(archive) == len(tensors)
        for name, values in tensors.items():
            assert_same(np.asarray(archive[name]), values)
    return archive_path
