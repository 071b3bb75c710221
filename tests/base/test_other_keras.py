"""A Keras that we cannot use, or that has moved its private modules, fails only what needs it."""

import importlib
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

ROOT = Path(__file__).parents[2]
Y = np.float32([[1, -2]])

# This module must not import tf_entropy, which each test imports in a process that it has prepared.
FEATURES = {
    "encode": lambda te: te.decode(te.encode([1], te.Tables.gaussian(1)), te.Tables.gaussian(1)),
    "slices": lambda te: te.CompressedTensor(te.encode(Y))[0],
    "compat's ops": lambda te: te.compat.run_length_gamma_encode([1]),
    "quant's functions": lambda te: te.quant.Affine(1.0, 0, tf.int8),
    "lower_bound": lambda te: (te.lower_bound(Y, 0), te.compat.round_st(Y)),
    "portable": lambda te: te.portable(tf.exp)(Y),
    "convolutions": lambda te: te.layers.SignalConv1D(1, 1, activation=te.compat.GDN())(Y[None]),
    "convert": lambda te: te.quant.convert,
    "fixed priors": lambda te: te.compat.NoisyNormal(loc=0.0, scale=1.0).prob(Y),
    "learned priors": lambda te: te.compat.NoisyDeepFactorized(),
    "entropy layers": lambda te: te.layers.GaussianConditional()(Y, 1.0),
}
WITH_KERAS_3 = {"convolutions", "convert", "fixed priors", "learned priors", "entropy layers"}


def failures(prepare):
    prepare()
    te, found = importlib.import_module("tf_entropy"), {}
    for name, use in FEATURES.items():
        try:
            use(te)
        except ImportError as error:
            found[name] = str(error)
    assert not hasattr(te.layers, "Misspelt")
    return found


def failures_after(prepare):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(failures, prepare).result()


def an_old_keras():
    importlib.import_module("keras").__version__ = "3.8.0"


def another_back_end():
    importlib.import_module("keras").config.backend = lambda: "jax"


def a_back_end_that_is_missing():
    for name in [name for name in sys.modules if name.partition(".")[0] == "keras"]:
        del sys.modules[name]
    os.environ["KERAS_BACKEND"], sys.modules["torch"] = "torch", None


@pytest.mark.parametrize(
    ("prepare", "cause", "also"),
    [
        (an_old_keras, "Keras 3.8.0 is installed", set()),
        (another_back_end, "Keras runs on jax", set()),
        (a_back_end_that_is_missing, "importing Keras failed.*torch", {"lower_bound", "portable"}),
    ],
)
def test_an_unusable_keras_gives_one_error(prepare, cause, also):
    found = failures_after(prepare)
    assert found.keys() == WITH_KERAS_3 | also
    for message in found.values():
        assert re.match(rf"tf_entropy\.\S+ needs Keras 3.\d+ or later .* but {cause}", message)


def hide_private_modules():
    """From our package alone, since Keras itself goes on using them."""
    importlib.import_module("keras")

    def guarded(load):
        def guard(name, *args, **kwargs):
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if name.startswith("keras.src") and caller.startswith("tf_entropy"):
                raise ModuleNotFoundError(name)
            return load(name, *args, **kwargs)

        return guard

    mock.patch("builtins.__import__", guarded(__import__)).start()
    mock.patch("importlib.import_module", guarded(importlib.import_module)).start()
    importlib.import_module("tf_entropy")
    registered = importlib.import_module("keras").saving.get_custom_objects()
    assert {"tf_entropy>EntropyBottleneck", "tf_entropy>Tables"} <= registered.keys()


def test_a_private_module_that_is_gone_fails_only_its_features():
    found = failures_after(hide_private_modules)
    assert found.keys() == {"portable", "learned priors", "entropy layers"}
    for message in found.values():
        assert re.search(r"tf-entropy needs keras\.src\S+ (for|to) .* does not have it", message)


def test_the_oldest_keras_is_the_one_declared_and_tested():
    module = importlib.import_module("tf_entropy._base._needs_keras")
    oldest = ".".join(map(str, module.OLDEST_KERAS))
    assert f'"keras>={oldest}"' in (ROOT / "pyproject.toml").read_text()
    assert f"keras=={oldest}.0" in (ROOT / "Makefile").read_text()
