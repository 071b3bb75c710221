"""`tel.save` and `tel.load`. The frameworks' own tensors are in tests/product."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from file_samples import SAFETENSORS_TYPES, assert_same, run, weights

import tf_entropy_lite as tel


def assert_same_state(actual, expected):
    assert list(actual) == list(expected)
    for key, value in expected.items():
        if isinstance(value, dict):
            assert_same_state(actual[key], value)
        else:
            assert type(actual[key]) is np.ndarray and actual[key].flags.writeable
            assert_same(actual[key], value)


@pytest.mark.parametrize("threads", [1, 3])
def test_every_type_layout_and_nesting(threads, small_pieces):
    state = {
        "types": {code: weights((9, 31), dtype) for code, dtype in SAFETENSORS_TYPES.items()},
        "views": {"f": weights((20, 30)).T, "gaps": weights(99)[::-2], "big": weights(5, ">f8")},
        "a": {"b": np.float32(1), "": {"": np.zeros((0, 3))}, "none": {}},
        "a/b": np.array(2, "u1"),
        "__metadata__": np.arange(3),
        "": weights(3),
    }
    tel.save("m.te", state, threads=threads)
    assert_same_state(tel.load("m.te", threads=threads), state)
    tel.save("again.te", state, "m.te", threads)
    assert_same_state(tel.load("again.te", "m.te", threads), state)
    tel.save(Path("m.te"), {})
    assert tel.load("m.te") == {}


def test_numbers_keep_their_values():
    numbers = {"step": 2**40, "rate": 0.1, "done": True, "betas": (0.9, 0.999)}
    tel.save("m.te", numbers)
    loaded = {key: value.tolist() for key, value in tel.load("m.te").items()}
    assert loaded == numbers | {"betas": [0.9, 0.999]}


def test_the_command_makes_a_safetensors_file():
    safetensors = pytest.importorskip("safetensors.numpy")
    state = {"odd": weights(3, "i1"), "layer": {"kernel": weights((30, 20))}}
    tel.save("m.te", state)
    assert run("decompress", "m.te") == 0
    flat = {"layer/kernel": state["layer"]["kernel"], "odd": state["odd"]}
    assert_same_state(dict(sorted(safetensors.load_file("m").items())), flat)
    tel.save("later.te", state, base="m.te")
    assert_same_state(tel.load("later.te", base="m"), state)
    assert Path("later.te").stat().st_size < 0.25 * Path("m.te").stat().st_size


class Remote:
    """As a tensor on an accelerator, it tells its type and shape, and copies its values."""

    dtype, shape = np.dtype("f4"), (2**24,)

    def __init__(self, fails=False):
        self.fails = fails

    def __array__(self, dtype=None, copy=None):
        if self.fails:
            raise RuntimeError("the device is lost")
        return np.zeros(self.shape, self.dtype)


def test_one_tensor_is_held_at_a_time():
    tracemalloc.start()
    tel.save("m.te", {name: Remote() for name in "abc"}, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 2**26 < peak < 1.6 * 2**26


LOOP = {}
LOOP["self"] = LOOP


@pytest.mark.parametrize(
    ("state", "options", "error", "cause"),
    [
        ([1], {}, TypeError, "state must be a mapping"),
        ({"a": {0: 1}}, {}, TypeError, r"keys of state\['a'\] must be text, not 0"),
        ({"a": {"b": "text"}}, {}, TypeError, "'a/b' must hold .* not str"),
        ({"a": None}, {}, TypeError, "'a' must hold .* not NoneType"),
        ({"a": np.zeros(1, "c8")}, {}, TypeError, "'a' must hold .* not complex64"),
        ({"a": np.ma.masked_equal([1, 2], 1)}, {}, ValueError, "mask would be lost"),
        (LOOP, {}, ValueError, "holds itself"),
        ({"a": weights(9), "b": Remote(fails=True)}, {}, RuntimeError, "device is lost"),
        ({}, {"base": "./m.te"}, ValueError, "path must not be or lie in base"),
        ({}, {"base": "."}, ValueError, "path must not be or lie in base"),
        ({}, {"base": "missing"}, FileNotFoundError, "missing"),
        ({}, {"base": 3}, TypeError, "base must be a path"),
        ({}, {"threads": 0}, ValueError, "threads"),
    ],
)
def test_a_failure_leaves_the_old_file(state, options, error, cause):
    tel.save("m.te", {"old": 1})
    with pytest.raises(error, match=cause):
        tel.save("m.te", state, **options)
    assert os.listdir() == ["m.te"] and tel.load("m.te") == {"old": 1}


def test_an_archive_without_tensors_is_not_an_empty_state():
    Path("m").write_text("text")
    assert run("compress", "m") == 0
    with pytest.raises(ValueError, match="holds no tensors"):
        tel.load("m.te")
