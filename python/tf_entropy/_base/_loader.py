"""Loads the op library that was built for the installed TensorFlow."""

import ctypes
from pathlib import Path
from typing import Any

import tensorflow as tf

from tf_entropy._base._private import eagerly


def find_library(directory: Path, tensorflow_version: str) -> Path:
    """The library for this TensorFlow minor. Any other would fail with an undefined symbol."""
    libraries = {
        tuple(map(int, path.stem.removeprefix("_ops_tf").split("_"))): path
        for path in directory.glob("_ops_tf*.so")
    }
    if not libraries:
        raise ImportError(
            f"tf-entropy's op library is missing from {directory}. "
            "In the source folder, run `make build` or `pip install .`"
        )
    installed = tuple(map(int, tensorflow_version.split(".")[:2]))
    if installed not in libraries:
        built = [f"{major}.{minor}" for major, minor in sorted(libraries)]
        raise ImportError(
            f"TensorFlow {tensorflow_version} is installed, but this tf-entropy was built for "
            f"TensorFlow {', '.join(built)}. Run `pip install 'tensorflow=={built[-1]}.*'`, or "
            "rebuild for your TensorFlow in tf-entropy's source folder with "
            "`pip install --no-build-isolation --no-deps --force-reinstall .`"
        )
    return libraries[installed]


_LIBRARY = str(find_library(Path(__file__).parents[1], tf.__version__))

ops: Any = tf.load_op_library(_LIBRARY)
"""The generated wrappers: `TfEntropy>RaggedRange` is `ops.tf_entropy_ragged_range`."""


def version() -> str:
    """The release of tf-entropy."""
    function = ctypes.CDLL(_LIBRARY).tf_entropy_version
    function.restype = ctypes.c_char_p
    return str(function().decode())


def build_info() -> dict[str, str]:
    """The TensorFlow version built against ("tensorflow") and the instruction set ("isa")."""
    with eagerly():
        version, isa = ops.tf_entropy_build_info()
    return {"tensorflow": version.numpy().decode(), "isa": isa.numpy().decode()}
