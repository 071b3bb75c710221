import inspect
import itertools
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, BAD_STREAM, in_fresh_process, traced
from tfc_vectors import CASES, replay

from tf_entropy import compat
from tf_entropy._base._loader import ops

ESCAPING = [-4, 0, 9, 14, 16]
PLAIN = [4, 0, 9, 9, 16]
UNBOUNDED = {"cdf": [[0, 9, 14, 16]], "cdf_size": [4], "offset": [-1], "precision": 4}
EXTREMES = [0, 1, -1, 2, 2**30, -(2**30), 2**31 - 1, -(2**31) + 1, -(2**31)]
FUNCTIONS = [
    name
    for name in compat.__all__
    if getattr(getattr(compat, name), "__module__", "").endswith("_ops")
]


def in_graph(function):
    return lambda *inputs, **attrs: traced(lambda *x: function(*x, **attrs), *inputs)(*inputs)


@pytest.mark.parametrize("name", CASES)
def test_recorded_results(name):
    replay(CASES[name], compat)


@pytest.mark.parametrize(
    "name", ["handle-18", "handle-25", "range-21", "unbounded-04", "runlength-02", "runlength-08",
             "pmf-01", "round-03"],
)  # fmt: skip
def test_recorded_results_with_unknown_shapes(name):
    replay(CASES[name], SimpleNamespace(**{n: in_graph(getattr(compat, n)) for n in FUNCTIONS}))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_wrappers_take_the_arguments_of_their_ops(name):
    raw = "tf_entropy_pmf_to_filled_cdf" if name == "pmf_to_quantized_cdf" else name
    ours, generated = (
        [(argument.name, argument.default) for argument in inspect.signature(f).parameters.values()]
        for f in (getattr(compat, name), getattr(ops, raw))
    )
    assert ours == generated


def encode(value, lookup=ESCAPING, batch=()):
    handle = compat.entropy_encode_channel(compat.create_range_encoder(batch, lookup), value)
    return compat.entropy_encode_finalize(handle)


def decode(encoded, shape, lookup=ESCAPING):
    result = compat.entropy_decode_channel(
        compat.create_range_decoder(encoded, lookup), shape, tf.int32
    )
    return result.decoded, compat.entropy_decode_finalize(result.aliased_handle)


def through_every_coder(data):
    """Returns `data`, a matrix, after a round trip through each pair of ops in turn."""
    shape, index = tf.shape(data), tf.zeros_like(data)
    handle = compat.create_range_encoder(shape[:1], ESCAPING)
    encoded = compat.entropy_encode_finalize(compat.entropy_encode_index(handle, index, data))
    handle = compat.create_range_decoder(encoded, ESCAPING)
    data = compat.entropy_decode_index(handle, index, shape[1:], tf.int32).decoded
    data, _ = decode(encode(data, batch=shape[:1]), shape[1:])
    encoded = compat.unbounded_index_range_encode(data, index, **UNBOUNDED, overflow_width=4)
    data = compat.unbounded_index_range_decode(encoded, index, **UNBOUNDED, overflow_width=4)
    code = compat.run_length_encode(data, 1, 29, True)
    return compat.run_length_decode(code, shape, 1, 29, True)


@pytest.mark.parametrize(
    "data", [[EXTREMES] * 2, np.zeros([0, 3], np.int32), np.zeros([3, 0], np.int32)]
)
def test_extreme_values_and_empty_batches(data):
    known_shape = tf.function(through_every_coder, autograph=False)
    for run in (through_every_coder, traced(through_every_coder, data), known_shape):
        np.testing.assert_array_equal(run(tf.constant(data)), data)


def test_handles_pass_through_a_loop():
    @tf.function
    def encode_rows(rows):
        handle = compat.create_range_encoder([], ESCAPING)
        for row in rows:
            handle = compat.entropy_encode_channel(handle, row)
        return compat.entropy_encode_finalize(handle)

    rows = tf.reshape(tf.range(-6, 6), [4, 3])
    assert encode_rows(rows) == encode_rows(rows) == encode(rows)


@pytest.mark.parametrize("largest", [0, 1, 2**20])
def test_long_streams_are_the_same_in_one_call_or_many(largest):
    data = np.random.default_rng(0).integers(0, largest + 1, (2, 140_000))
    lookup, encoded = [-16, 0, 65535, 65536], []
    for calls in (1, 2, 20):
        handle = compat.create_range_encoder([2], lookup)
        for part in np.split(data, calls, 1):
            handle = compat.entropy_encode_channel(handle, part)
        encoded.append(compat.entropy_encode_finalize(handle).numpy().tolist())
    assert encoded[0] == encoded[1] == encoded[2]
    np.testing.assert_array_equal(decode(encoded[0], [140_000], lookup)[0], data)


def test_a_decoder_keeps_its_inputs_alive():
    data = np.arange(-500, 500)
    handle = compat.create_range_decoder(encode(data).numpy(), list(ESCAPING))
    overwriting = [tf.constant(b"\xaa" * size) for size in range(0, 4000, 16)]
    np.testing.assert_array_equal(compat.entropy_decode_channel(handle, [1000], tf.int32)[1], data)
    del overwriting


def test_static_shapes():
    @tf.function(autograph=False)
    def check(data, pmf):
        handle = compat.create_range_encoder([2, tf.shape(data)[1]], ESCAPING)
        handle = compat.entropy_encode_index(
            compat.entropy_encode_channel(handle, data), data, data
        )
        encoded = compat.entropy_encode_finalize(handle)
        decoded, success = decode(encoded, [5])
        assert encoded.shape.as_list() == success.shape.as_list() == [2, None]
        assert decoded.shape.as_list() == [2, None, 5]
        code = compat.run_length_gamma_encode(data)
        stream = compat.unbounded_index_range_encode(data, data, **UNBOUNDED, overflow_width=2)
        assert code.shape == stream.shape == []
        for result in (
            compat.run_length_gamma_decode(code, tf.shape(data)),
            compat.unbounded_index_range_decode(stream, data, **UNBOUNDED, overflow_width=2),
        ):
            assert result.shape.as_list() == [2, None, 5]
        assert compat.pmf_to_quantized_cdf(pmf, 4).shape.as_list() == [None, 4]
        assert compat.stochastic_round(pmf, 1.0, [0]).shape.as_list() == [None, 3]
        with pytest.raises(ValueError, match=r"must begin with the handle's, \[2, \?\]"):
            compat.entropy_encode_channel(handle, tf.zeros([3, 1], tf.int32))

    check.get_concrete_function(tf.TensorSpec([2, None, 5], tf.int32), tf.TensorSpec([None, 3]))


def test_float_inputs_get_no_gradient():
    def gradient(pmf):
        with tf.GradientTape() as tape:
            tape.watch(pmf)
            cdf, steps = compat.pmf_to_quantized_cdf(pmf, 4), compat.stochastic_round(pmf, 0.25, 1)
            result = pmf * tf.cast(cdf[1:] + steps, tf.float32)
        return tape.gradient(result, pmf)

    for run in (gradient, traced(gradient, [0.0])):
        assert run(tf.constant([0.25, 0.75])).numpy().tolist() == [4 + 1, 16 + 3]


def test_gradients_pass_beside_handles_in_loops_and_branches():
    def scaled_by_own_code(x):
        values, total = tf.cast(x, tf.int32), 0.0
        encoder = compat.create_range_encoder([], ESCAPING)
        for i in tf.range(3):
            encoder = compat.entropy_encode_index(encoder, 0, values[i])
            total += x[i]
        if total > 0:
            encoder, total = compat.entropy_encode_channel(encoder, 0), 2 * total
        decoder = compat.create_range_decoder(compat.entropy_encode_finalize(encoder), ESCAPING)
        for i in tf.range(3):
            decoder, value = compat.entropy_decode_channel(decoder, [], tf.int32)
            total += x[i] * tf.cast(value, tf.float32)
        return total

    def gradient(x):
        with tf.GradientTape() as tape:
            total = scaled_by_own_code(x)
        return tape.gradient(total, x)

    for run in (gradient, tf.function(gradient)):
        assert run(tf.Variable([1.0, 5, -3])).numpy().tolist() == [2 + 1, 2 + 5, 2 - 3]


@pytest.mark.parametrize("pmf", [np.array([0.3, 0.7]), np.array([3, 7])])
def test_numpy_s_default_types_give_the_recorded_table(pmf):
    assert compat.pmf_to_quantized_cdf(pmf, 4).numpy().tolist() == [0, 5, 16]


class EveryOp(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.supports_jit = False

    def call(self, pmf):
        cdf = through_every_coder(compat.pmf_to_quantized_cdf(pmf, 4))
        data = cdf[:, 1:] + compat.stochastic_round(pmf, 0.125, [7])
        return compat.run_length_gamma_decode(compat.run_length_gamma_encode(data), tf.shape(data))


def serve(path, pmf):
    return tf.saved_model.load(path).serve(pmf).numpy().tolist()


def test_keras_model_and_its_export(tmp_path):
    pmf, expected = np.float32([[0.125, 0.375], [0.5, 0.5]]), [[4 + 1, 16 + 3], [8 + 4, 16 + 4]]
    model = keras.Sequential([keras.Input([2]), EveryOp()])
    assert model.predict(pmf, verbose=0).tolist() == expected
    model.export(str(tmp_path), verbose=False)
    assert in_fresh_process(serve, str(tmp_path), pmf) == expected


def test_filling_takes_no_longer_for_huge_masses():
    cdf = compat.pmf_to_quantized_cdf([[3e38, 1e38, 0], [6e4, 2e4, 0], [0, 0, 0]], 16)
    assert np.diff(cdf).tolist() == [[49151, 16384, 1], [49151, 16384, 1], [21846, 21845, 21845]]


def test_an_empty_seed_differs_from_call_to_call():
    first, second = (compat.stochastic_round([0.5] * 200, 1.0, []).numpy() for _ in range(2))
    assert set(first) == {0, 1} and (first != second).any()


def test_misused_handles():
    encoder, decoder = (
        compat.create_range_encoder([], PLAIN),
        compat.create_range_decoder(b"", PLAIN),
    )
    for use, message in [
        (lambda: compat.entropy_encode_channel(decoder, 0), "CreateRangeEncoder"),
        (lambda: compat.entropy_encode_finalize(decoder), "CreateRangeEncoder"),
        (lambda: compat.entropy_decode_channel(encoder, [], tf.int32), "CreateRangeDecoder"),
        (lambda: compat.entropy_decode_finalize(encoder), "CreateRangeDecoder"),
        (lambda: compat.entropy_decode_finalize(tf.raw_ops.OptionalNone()), "CreateRangeDecoder"),
        (lambda: compat.entropy_encode_finalize(tf.stack([encoder] * 2)), "whole handle"),
        (lambda: compat.entropy_encode_finalize(b""), "handle must come from"),
        (lambda: compat.entropy_decode_channel(decoder, [], tf.int64), "Tdecoded must be int32"),
        (lambda: compat.entropy_encode_channel(encoder, [0, 3]), r"value\[1\] is 3"),
        (lambda: compat.entropy_encode_finalize(encoder), "an earlier op failed"),
    ]:
        with pytest.raises(BAD_ARGUMENT, match=message):
            use()
    encoder = compat.create_range_encoder([], PLAIN)
    assert compat.entropy_encode_finalize(encoder) == b""
    for use in (compat.entropy_encode_finalize, lambda old: compat.entropy_encode_channel(old, 0)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="it was finalized"):
            use(encoder)


def test_endless_escapes_are_errors():
    with pytest.raises(tf.errors.DataLossError, match=r"decoded\[0\]"):
        decode(b"", [1], [-1, 0, 2])
    with pytest.raises(tf.errors.DataLossError, match=r"decoded\[0\]"):
        compat.unbounded_index_range_decode(b"\xff" * 99, [0], **UNBOUNDED, overflow_width=2)
    with pytest.raises(tf.errors.DataLossError, match="code ends"):
        compat.run_length_decode(bytes(1000), [5], 0, 0, False)


def test_cut_and_random_streams_never_pass_for_the_data():
    rng = np.random.default_rng(0)
    data = rng.integers(-40, 40, 60)
    encoded = encode(data).numpy()
    streams = [encoded[:size] for size in range(len(encoded) - 1)]
    for stream in streams + [rng.bytes(size) for size in range(100)]:
        try:
            decoded, success = decode(stream, [60])
        except BAD_STREAM:
            continue
        assert not (success and np.array_equal(decoded, data))


def with_encoder(function):
    return lambda **arguments: function(ops.create_range_encoder([2], PLAIN), **arguments)


def with_decoder(function):
    return lambda **arguments: function(
        ops.create_range_decoder([b"", b""], PLAIN), Tdecoded=tf.int32, **arguments
    )


RUNS = {"run_length_code": 0, "magnitude_code": 0, "use_run_length_for_non_zeros": False}
TABLES = {**UNBOUNDED, "index": [0], "overflow_width": 2}
SOUND_CALLS = {
    "encoder": (ops.create_range_encoder, {"shape": [2], "lookup": PLAIN}),
    "decoder": (ops.create_range_decoder, {"encoded": [b""], "lookup": PLAIN}),
    "put_channel": (with_encoder(ops.entropy_encode_channel), {"value": [0, 2]}),
    "put_index": (with_encoder(ops.entropy_encode_index), {"index": [0, 0], "value": [0, 2]}),
    "get_channel": (with_decoder(ops.entropy_decode_channel), {"shape": [1]}),
    "get_index": (with_decoder(ops.entropy_decode_index), {"index": [[0], [0]], "shape": [1]}),
    "put_unbounded": (ops.unbounded_index_range_encode, {"data": [5], **TABLES}),
    "get_unbounded": (ops.unbounded_index_range_decode, {"encoded": b"", **TABLES}),
    "put_runs": (ops.run_length_encode, {"data": [1], **RUNS}),
    "get_runs": (ops.run_length_decode, {"code": b"\x07", "shape": [1], **RUNS}),
    "get_gamma": (ops.run_length_gamma_decode, {"code": b"\x07", "shape": [1]}),
    "fill": (ops.tf_entropy_pmf_to_filled_cdf, {"pmf": [0.5, 0.5], "precision": 2}),
    "round": (ops.stochastic_round, {"inputs": [0.5], "step_size": 1.0, "seed": [1]}),
}


@pytest.mark.parametrize(
    ("call", "changes", "message"),
    [
        ("encoder", {"shape": 2}, "shape must be a vector"),
        ("encoder", {"shape": [-1]}, "cannot be negative"),
        ("encoder", {"shape": [2**24 + 1]}, "limit is 16777216"),
        ("encoder", {"lookup": np.zeros([0], np.int32)}, "holds no table"),
        ("encoder", {"lookup": [-(2**31), 0, 1]}, "must start with its precision"),
        ("encoder", {"lookup": [*PLAIN, 3]}, r"lookup\[5\] is 3; a CDF must follow"),
        ("decoder", {"lookup": np.zeros([2, 0], np.int32)}, "holds no table"),
        ("decoder", {"lookup": [[PLAIN]]}, "a vector or a matrix"),
        ("decoder", {"lookup": [4, 1, 16]}, "must start at 0"),
        ("decoder", {"lookup": [4, 0, 17, 16]}, r"lookup\[2\] is 17; .* exactly 16"),
        ("decoder", {"lookup": [[*PLAIN, 0]]}, "only 16 may pad"),
        ("put_channel", {"value": 0}, "must begin with the handle's"),
        ("put_channel", {"value": [0, 1]}, r"value\[1\] is 1, but table 0 gives .* no width"),
        ("put_channel", {"value": [-(2**31), 0]}, "no escape"),
        ("put_index", {"index": [0]}, r"index has shape \[1\]"),
        ("put_index", {"index": [0, -1]}, r"index\[1\] is -1"),
        ("get_channel", {"shape": [1] * 254}, "255 axes"),
        ("get_channel", {"shape": [2**30] * 2}, "memory"),
        ("get_index", {"index": [[0], [1]]}, r"index\[1, 0\] is 1, but the number of tables is 1"),
        ("get_index", {"index": [0, 0]}, r"must have that of decoded, \[2, "),
        ("put_unbounded", {"index": [1], "debug_level": 0}, r"index\[0\] is 1"),
        ("put_unbounded", {"cdf": [[0, 9, 16, 16]], "debug_level": 0}, "no width"),
        ("put_unbounded", {"cdf": [[0, 9, 16, 16]]}, "must rise"),
        ("put_unbounded", {"overflow_width": 17}, "overflow_width is 17"),
        ("get_unbounded", {"cdf_size": [5], "debug_level": 0}, r"cdf_size\[0\] is 5"),
        ("get_unbounded", {"offset": [0, 0]}, "one entry for each row"),
        ("get_unbounded", {"cdf": [[0, 16]]}, "3 columns or more"),
        ("get_unbounded", {"encoded": [b""]}, "encoded must be a scalar"),
        ("put_runs", {"magnitude_code": 32}, "magnitude_code is 32"),
        ("put_runs", {"data": [2**31 - 1] * 3}, "too large for magnitude_code 0"),
        ("get_runs", {"run_length_code": 2**32}, "run_length_code is 4294967296"),
        ("get_gamma", {"code": [b""]}, "code must be a scalar"),
        ("fill", {"pmf": [0.2] * 5}, "from 2 to 4"),
        ("fill", {"pmf": [0.5, np.nan]}, r"pmf\[1\] is NaN"),
        ("fill", {"pmf": [-0.5, 1.0]}, r"pmf\[0\] is -0.5"),
        ("fill", {"precision": 17}, "precision is 17"),
        ("round", {"step_size": 0.0}, "must be finite"),
        ("round", {"inputs": [0.0, 3e9]}, r"inputs\[1\] / step_size"),
        ("round", {"step_size": [1.0]}, "step_size must be a scalar"),
    ],
)
def test_raw_ops_refuse(call, changes, message):
    function, arguments = SOUND_CALLS[call]
    for run in (lambda call: call, lambda call: tf.function(call, autograph=False)):
        with pytest.raises(BAD_ARGUMENT, match=message):
            run(lambda: function(**{**arguments, **changes}))()


@pytest.mark.parametrize("call", SOUND_CALLS)
def test_raw_ops_survive_every_shape_of_every_input(call):
    function, arguments = SOUND_CALLS[call]
    function(**arguments)
    inputs = [name for name, value in arguments.items() if isinstance(value, list | bytes | float)]
    for name, shape in itertools.product(inputs, [[], [0], [3], [1, 0], [0, 3], [2, 3], [1, 1, 1]]):
        last = tf.reshape(arguments[name], [-1])[-1]
        for element in (last, tf.zeros_like(last)):
            try:
                function(**{**arguments, name: tf.broadcast_to(element, shape)})
            except BAD_STREAM as error:
                assert error.message


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: encode([0.0]), "value must hold integers"),
        (lambda: encode([2**31]), "value has a value that does not fit int32"),
        (lambda: compat.run_length_gamma_encode(np.uint32([2**31])), "does not fit int32"),
        (lambda: compat.run_length_gamma_decode([1], [1]), "code must hold bytes"),
        (lambda: compat.stochastic_round(np.ones(2), 1, 0), "inputs must hold floats of at most"),
        (lambda: compat.stochastic_round([1.0], "1", 0), "step_size must hold real numbers"),
        (lambda: compat.range_encode([0], [[0, 8, 15]], 4), "must end at 16"),
    ],
)
def test_wrappers_refuse(call, message):
    with pytest.raises(BAD_ARGUMENT, match=message):
        call()


@pytest.mark.parametrize(
    "function",
    [
        compat.round_st,
        lambda x: compat.soft_round(x, 0.0),
        lambda x: compat.soft_round_inverse(x, 0.0),
        lambda x: compat.soft_round_conditional_mean(x, 0.0),
        lambda x: compat.stochastic_round(x, 1.0, [0]),
    ],
)
def test_an_integer_that_a_float_would_round_is_refused(function):
    assert function([3]).numpy().tolist() == [3]
    with pytest.raises(ValueError, match="16777217"):
        function([2**24 + 1])
