"""What the tests share: error classes, other processes, and functions of unknown shapes."""

import inspect
import multiprocessing
import os
import pickle
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import tensorflow as tf

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests/data"
BAD_ARGUMENT = (ValueError, TypeError, tf.errors.InvalidArgumentError)
BAD_STREAM = (tf.errors.DataLossError, tf.errors.InvalidArgumentError)

_FORKSERVER = multiprocessing.get_context("forkserver")
_FORKSERVER.set_forkserver_preload(["tensorflow"])


def _call(environment, pickled_call):
    os.environ.update(environment)
    import tf_entropy  # noqa: F401

    function, arguments = pickle.loads(pickled_call)
    return function(*arguments)


def in_fresh_process(function, *arguments, **environment):
    """Calls a module-level function in a new process that shares no state with this one.

    The process is forked from one that has only imported TensorFlow, which saves that import's
    seconds. TensorFlow reads its oneDNN switch on import, so that one takes a new interpreter.
    """
    read_on_import = {key: value for key, value in environment.items() if "ONEDNN" in key}
    context = multiprocessing.get_context("spawn") if read_on_import else _FORKSERVER
    with mock.patch.dict(os.environ, read_on_import), ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_call, environment, pickle.dumps((function, arguments))).result()


def skip_if_keras_is_older_than_the_stored_files():
    import keras
    import pytest

    if tuple(map(int, keras.__version__.split(".")[:2])) < (3, 16):
        pytest.skip(
            f"Keras 3.16 wrote this .keras file, and Keras {keras.__version__} rejects the newer "
            "options of its own layers"
        )


def traced(function, *examples):
    """`function` as a tf.function whose arguments have the examples' dtypes and unknown rank."""
    specs = [tf.TensorSpec(None, tf.convert_to_tensor(example).dtype) for example in examples]
    return tf.function(function, input_signature=specs, autograph=False)


def memory_in_use():
    """The size of this process's address space."""
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def cap_memory(headroom):
    """Makes allocations fail for good once this process has grown by `headroom` bytes."""
    tf.matmul(tf.ones([256, 256]), tf.ones([256, 256]))  # Starts TensorFlow's threads.
    resource.setrlimit(resource.RLIMIT_AS, (memory_in_use() + headroom,) * 2)


def our_ops():
    """The definition of each op in the library, by the name of its generated wrapper."""
    from tensorflow.python.framework import op_def_registry

    from tf_entropy._base._loader import ops

    wrappers = {
        name: inspect.unwrap(each)
        for name, each in vars(ops).items()
        if name.islower() and name[0] != "_" and inspect.isfunction(each)
    }
    return {
        name: op_def
        for name, wrapper in wrappers.items()
        for text in wrapper.__code__.co_consts
        if isinstance(text, str)
        and text[:1].isupper()
        and (op_def := op_def_registry.get(text))
        and not name.endswith("eager_fallback")
    }


def assert_identical(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.numpy().tobytes() == expected.numpy().tobytes()
