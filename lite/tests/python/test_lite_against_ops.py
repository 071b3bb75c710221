"""tf_entropy_lite writes the bytes of the TensorFlow ops, and fails in their words."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import tf_entropy as te
import tf_entropy_lite as tel

rng = np.random.default_rng(0)
REALS = rng.normal(0, 9, (30, 20, 4))
INTEGERS = np.rint(REALS).astype(np.int32)
CHANNELS = np.arange(4)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([1, 2, 3], {}),
        ([[0.1, 2], [3, 4]], {}),
        ([0.5, 2], {}),
        ([1e300, 1e8 + 0.1], {"tolerance": 0.01}),
        ([2**40, 1], {}),
        ([], {}),
        ([True, False], {}),
        (7, {}),
        (INTEGERS, {"indexes": CHANNELS}),
        (INTEGERS.astype(np.uint64), {"chunk_shape": (7, None, 3)}),
        (REALS.astype(ml_dtypes.bfloat16), {}),
        (REALS.astype(ml_dtypes.float8_e5m2), {}),
        (REALS, {"tolerance": 0.1}),
        (REALS.astype(np.float32), {"tolerance": 0.1, "chunk_shape": (8, 8, 4)}),
        (rng.laplace(0, 5, 1_500_000).astype(np.int8), {}),
    ],
)
def test_streams_that_carry_their_tables(values, options):
    assert tel.encode(values, **options) == te.encode(values, **options).numpy()


@pytest.mark.parametrize(
    ("constructor", "arguments"),
    [
        ("gaussian", ([0.1, 1, 10, 100],)),
        ("laplace", (np.geomspace(1, 9, 4).reshape(2, 2),)),
        ("logistic", (range(1, 5),)),
        ("from_pmf", (rng.random((4, 9)), [-4, 0, 4, 9])),
        ("from_pmf", ([[0.1, 0.9], [1, 2, 3], [0.3], [5, 0, 5]], -1)),
        ("from_data", (INTEGERS, CHANNELS)),
    ],
)
@pytest.mark.parametrize("bare", [False, True])
def test_given_tables(constructor, arguments, bare):
    ours, theirs = (getattr(side.Tables, constructor)(*arguments) for side in (tel, te))
    assert ours.data == theirs.data.numpy()
    options = {"indexes": CHANNELS, "bare": bare}
    assert tel.encode(INTEGERS, ours, **options) == te.encode(INTEGERS, theirs, **options).numpy()


@pytest.mark.parametrize("distribution", ["gaussian", "laplace", "logistic"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "options",
    [{}, {"step": 0.3}, {"step": rng.uniform(0.5, 2, 4), "where": REALS > 1, "bare": True}],
)
def test_conditional_layers(distribution, dtype, options):
    layer = getattr(te.layers, f"{distribution.title()}Conditional")((0.2, 30), dtype=dtype)
    model = tel.Conditional(distribution, (0.2, 30), dtype=dtype)
    scale, loc = np.abs(REALS[::-1]) * 2, [0.1, -0.7, 3, 0]
    strings = layer.compress(REALS[None], scale, loc, **options)
    data = model.compress(REALS, scale, loc, **options)
    assert data == strings.numpy()[0]
    expected = layer.decompress(strings, scale, loc, **options, shape=REALS.shape).numpy()[0]
    made = model.decompress(data, scale, loc, **options, shape=REALS.shape)
    assert (made.dtype, made.tobytes()) == (expected.dtype, expected.tobytes())


def test_the_bottleneck_decodes_from_its_tables():
    layer = te.layers.EntropyBottleneck()
    layer(REALS[None])
    layer.median.assign([0.3, -1.2, 0, 4])
    y_hat, _ = layer(REALS[None])
    string, tables = layer.compress(REALS[None]).numpy()[0], layer.tables().data.numpy()
    symbols = tel.decode(string, tel.Tables(tables), indexes=CHANNELS)
    np.testing.assert_array_equal(symbols.astype(np.float32) + layer.median.numpy(), y_hat[0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("options", [{}, {"step": [0.3, 1, 2, 7], "where": REALS[..., :1] > -3}])
def test_mixtures_and_passes(dtype, options):
    bottleneck = te.layers.EntropyBottleneck(dtype=dtype)
    bottleneck(REALS[None])
    bottleneck.median.assign([0.3, -1.2, 0, 4])
    tables = tel.Tables(bottleneck.tables().data.numpy())
    spread = np.abs(REALS[::-1])
    mixture = spread[..., None] * [1, 1e300], REALS[::-1, ..., None] * [0.1, -1], [2, 1]
    cases = [
        (bottleneck, tel.Bottleneck(tables, bottleneck.median.numpy(), dtype=dtype), ()),
        (
            te.layers.LaplaceConditional(dtype=dtype),
            tel.Conditional("laplace", dtype=dtype),
            (spread, [0.1, -0.7, 3, 0]),
        ),
        (
            te.layers.GaussianMixtureConditional((0.2, 30), dtype=dtype),
            tel.Mixture("gaussian", (0.2, 30), dtype=dtype),
            mixture,
        ),
        (
            te.layers.LogisticMixtureConditional(value_range=(-40, 40), dtype=dtype),
            tel.Mixture("logistic", value_range=(-40, 40), dtype=dtype),
            mixture,
        ),
    ]
    ours, theirs = tel.StepEncoder(), te.StepEncoder(batch_shape=[1])
    for layer, model, parameters in cases:
        given = {key: value for key, value in options.items() if parameters or key != "step"}
        data = model.compress(REALS, *parameters, **given)
        assert data == layer.compress(REALS[None], *parameters, **given).numpy()[0]
        expected, theirs = layer.put(theirs, REALS[None], *parameters, **given)
        y_hat, ours = model.put(ours, REALS, *parameters, **given)
        for made in (y_hat, model.decompress(data, *parameters, **given)):
            np.testing.assert_array_equal(made, expected[0].numpy(), strict=True)
    assert ours.finish() == theirs.finish().numpy()[0]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_stepwise_coding_and_the_quantizer(dtype):
    pmf, symbols = rng.dirichlet(np.ones(11), (5, 6)).astype(dtype), rng.integers(0, 11, (5, 6))
    ours, theirs = (side.StepEncoder().put(symbols, pmf).finish() for side in (tel, te))
    assert ours == theirs.numpy()
    for flags in ({}, {"normalize": True, "keep_zeros": True}):
        cdfs = (side.pmf_to_quantized_cdf(pmf[:, ::-1], 9, **flags) for side in (tel, te))
        np.testing.assert_array_equal(*cdfs)


def test_pack():
    strings = [b"", b"\0\0", bytes(300)]
    assert tel.pack(strings, tag="modèle") == te.pack(strings, tag="modèle").numpy()


@pytest.mark.parametrize(
    "call",
    [
        lambda side: side.decode(tel.encode(INTEGERS)[:40]),
        lambda side: side.decode(tel.encode(INTEGERS), dtype="uint8"),
        lambda side: side.decode(tel.encode(INTEGERS), max_elements=5),
        lambda side: side.decode(tel.encode([1], tel.Tables.laplace(1)), side.Tables.laplace(2)),
        lambda side: side.encode([1, 2], side.Tables.laplace([1, 2]), indexes=[0, 2]),
        lambda side: side.Tables.gaussian([1, -0.1]),
        lambda side: side.unpack(tel.pack([b"a"]), tag="other"),
        lambda side: side.pmf_to_quantized_cdf([0.5, np.nan], 8),
    ],
)
def test_errors_have_the_same_words_and_kind(call):
    with pytest.raises(ValueError) as ours:
        call(tel)
    with pytest.raises(tf.errors.OpError) as theirs:
        call(te)
    assert str(ours.value) in theirs.value.message
    mismatched = theirs.type is tf.errors.DataLossError or "not the ones" in theirs.value.message
    assert (ours.type is tel.DataLossError) == mismatched
