"""The shared vectors. This also runs against each installed distribution."""

import functools
from pathlib import Path

import ml_dtypes  # noqa: F401  (gives NumPy the names of its types)
import numpy as np
import pytest

import tf_entropy_lite as tel

FOLDER = Path(__file__).parents[3] / "tests/vectors"
LINES = [line.split() for line in (FOLDER / "manifest.txt").read_text().splitlines()]
OF_THE_OPS_ALONE = ("range",)
VECTORS = [line for line in LINES if line and not line[0].startswith(("#", *OF_THE_OPS_ALONE))]


def sizes(text):
    return None if text is None else [int(size) for size in text.split(",") if size]


def read(name):
    return (FOLDER / name).read_bytes()


def tensor(text):
    if text is None:
        return None
    name, dtype, shape = text.split(":")
    return np.frombuffer(read(name), dtype).reshape(sizes(shape))


def given_arguments(tables=None, **tensors):
    arguments = {name: tensor(text) for name, text in tensors.items()}
    return {"tables": tables and tel.Tables(read(tables)), **arguments}


def assert_same(made, expected):
    assert (made.dtype, made.shape) == (expected.dtype, expected.shape)
    assert made.tobytes() == expected.tobytes()


def check_stream(data, values, bare=False, input=None, chunk_shape=None, **given):
    given, values = given_arguments(**given), tensor(values)
    if bare:
        made = tel.decode(read(data), **given, shape=values.shape, dtype=values.dtype, bare=True)
    else:
        made = tel.decode(read(data), **given)
        backwards = (slice(None, None, -2),) * values.ndim + (...,)
        assert_same(tel.CompressedTensor(read(data), **given)[backwards], values[backwards])
    assert_same(made, values)
    if input:
        made = tel.encode(tensor(input), **given, chunk_shape=sizes(chunk_shape), bare=bool(bare))
        assert made == read(data)


def check_damaged(data, message, **given):
    with pytest.raises(tel.DataLossError) as error:
        tel.decode(read(data), **given_arguments(**given))
    assert message.replace("_", " ") in str(error.value)


def check_damaged_pack(data, message, tag=""):
    with pytest.raises(tel.DataLossError) as error:
        tel.unpack(read(data), tag=tag)
    assert message.replace("_", " ") in str(error.value)


def check_tables(data, distribution=None, **tensors):
    constructor = distribution or ("from_pmf" if "pmf" in tensors else "from_data")
    arguments = {name: tensor(text) for name, text in tensors.items()}
    assert getattr(tel.Tables, constructor)(**arguments).data == read(data)


def check_model(model, data, y_hat, y=None, passes=False, bare=False, **tensors):
    y_hat, given = tensor(y_hat), {name: tensor(text) for name, text in tensors.items()}
    model = model(dtype=y_hat.dtype)
    if passes:
        assert model.put(tel.StepEncoder(), tensor(y), **given)[1].finish() == read(data)
        made, decoder = model.get(tel.StepDecoder(read(data)), **given, shape=y_hat.shape)
        decoder.finish()
    else:
        given |= {"bare": True} if bare else {}
        assert not y or model.compress(tensor(y), **given) == read(data)
        made = model.decompress(read(data), **given, shape=y_hat.shape)
    assert_same(made, y_hat)


def check_conditional(distribution, scale_range, **fields):
    check_model(functools.partial(tel.Conditional, distribution, scale_range.split(",")), **fields)


def check_mixture(distribution, value_range=None, **fields):
    bounds = value_range and value_range.split(",")
    check_model(functools.partial(tel.Mixture, distribution, value_range=bounds), **fields)


def check_pack(data, strings, tag=""):
    strings = [read(name) for name in strings.split(",") if name]
    assert tel.pack(strings, tag=tag) == read(data)
    assert tel.unpack(read(data), tag=tag) == strings


def check_stepwise(data, symbols, pmf):
    assert tel.StepEncoder().put(tensor(symbols), tensor(pmf)).finish() == read(data)
    made, decoder = tel.StepDecoder(read(data)).get(tensor(pmf))
    decoder.finish()
    assert_same(made, tensor(symbols))


def check_cdf(pmf, precision, cdf, **flags):
    made = tel.pmf_to_quantized_cdf(tensor(pmf), int(precision), **dict.fromkeys(flags, True))
    assert_same(made, tensor(cdf))


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: "-".join(vector[:2]))
def test_vector(vector):
    kind, *fields = vector
    globals()[f"check_{kind}"](**dict(field.split("=", 1) for field in fields))
