import keras
import numpy as np
import pytest
import stepwise_reference as reference
import tensorflow as tf
from harness import BAD_ARGUMENT, BAD_STREAM, DATA, in_fresh_process, traced

import tf_entropy as te
from tf_entropy._base._loader import ops


def message(shape, alphabet, seed=0, spread=3.0):
    """Symbols, and the float32 PMFs that they were drawn from."""
    rng = np.random.default_rng(seed)
    logits = spread * rng.standard_normal((*shape, alphabet))
    mass = np.exp(logits - logits.max(-1, keepdims=True))
    symbols = np.argmax(logits + rng.gumbel(size=logits.shape), -1).astype(np.int32)
    return symbols, (mass / mass.sum(-1, keepdims=True)).astype(np.float32)


def write(symbols, pmf, batch_shape=()):
    return te.StepEncoder(batch_shape).put(symbols, pmf).finish()


def read(data, pmf):
    symbols, decoder = te.StepDecoder(data).get(pmf)
    decoder.finish()
    return symbols


@pytest.mark.parametrize("seed", range(12))
def test_bytes_follow_the_specification_however_steps_are_cut(seed):
    rng = np.random.default_rng(seed)
    symbols, pmf = message((2, 20), int(rng.choice([1, 2, 7, 16, 130, 300])), seed, spread=seed)
    symbols[:, 3] = 0  # Likely or not.
    pmf = pmf.astype(np.float64) * 1e-200 if seed % 3 == 0 else pmf * 7
    encoder = te.StepEncoder([2])
    for part in np.split(np.arange(20), np.sort(rng.integers(0, 21, 3))):
        encoder = encoder.put(symbols[:, part], pmf[:, part])
    data = encoder.finish()
    assert list(data.numpy()) == list(map(reference.step_stream, symbols, pmf))
    decoder = te.StepDecoder(data[::-1])
    for step in range(20):
        assert list(decoder.remaining().numpy()) == [20 - step] * 2
        got, decoder = decoder.get(pmf[::-1, step])
        np.testing.assert_array_equal(got, symbols[::-1, step])
    decoder.finish()


def golden_message():
    pmf = (np.arange(200 * 37).reshape(200, 37) ** 3 % 1009 // 30) ** 4
    return np.arange(200) ** 2 % 37, pmf.astype(np.float32)


def test_golden_stream():
    symbols, pmf = golden_message()
    stored = (DATA / "stepwise_v1.bin").read_bytes()
    assert write(symbols, pmf).numpy() == stored
    np.testing.assert_array_equal(read(stored, pmf), symbols)
    np.testing.assert_array_equal(read(bytearray(stored), pmf), symbols)


def test_size_is_the_information_content():
    _, pmf = message((8,), 32000)
    rng = np.random.default_rng(1)
    encoder, bits = te.StepEncoder(), 0.0
    draws = np.stack([rng.choice(32000, 500, p=row / row.sum()) for row in np.float64(pmf)], 1)
    for symbols in draws:
        encoder = encoder.put(symbols, pmf)
        bits -= np.log2(np.float64(pmf[range(8), symbols])).sum()
    assert bits / 8 < len(encoder.finish().numpy()) <= bits / 8 * 1.001 + 16


@pytest.mark.parametrize("batch", [(), (0,), (3,), (2, 0), (2, 3)])
@pytest.mark.parametrize("step", [(), (0,), (2, 2)])
def test_shapes(batch, step):
    symbols, pmf = message(batch + step, 5)
    data = write(symbols, pmf, batch)
    assert data.shape == batch
    np.testing.assert_array_equal(read(data, pmf), symbols, strict=True)


def test_ordinary_arguments():
    expected = write([1, 0], [[0.25, 0.75], [0.5, 0.5]])
    for dtype in (tf.uint8, tf.int16, tf.int64, tf.uint64):
        assert write(tf.constant([1, 0], dtype), [[1, 3], [2, 2]]) == expected
    for dtype in (tf.float16, tf.bfloat16, tf.float64):
        assert write([1, 0], tf.constant([[0.25, 0.75], [0.5, 0.5]], dtype)) == expected
    for batch_shape in (2, [2], tf.TensorShape([2]), np.array([2]), tf.constant(2)):
        assert te.StepEncoder(batch_shape).finish().shape == [2]
    te.StepDecoder(te.StepEncoder().finish()).finish()
    te.StepDecoder([]).finish()
    symbols, pmf = message((2000,), 256)  # NumPy would cut off a last byte of zero.
    np.testing.assert_array_equal(
        read(np.array(list(write(symbols, pmf, 2000).numpy())), pmf), symbols
    )
    assert read(write(1, [1.0, 0.0]), [1.0, 0.0]) == 1


@pytest.mark.parametrize(
    ("symbols", "pmf", "cause"),
    [
        ([0, 2], [[1, 1], [1, 1]], r"symbols\[1\] is 2"),
        ([-1, 0], [[1, 1], [1, 1]], r"symbols\[0\] is -1"),
        ([0, 2**32], [[1, 1], [1, 1]], r"symbols\[1\] is 4294967296"),
        ([0.0, 1.0], [[1, 1], [1, 1]], "symbols must hold integers"),
        ([0, 0], [[1, 1], [1, np.nan]], r"pmf\[1, 1\] is NaN"),
        ([0, 0], [[1, np.inf], [1, 1]], r"pmf\[0, 1\] is inf"),
        ([0, 0], [[1, 1], [-1, 3]], r"pmf\[1, 0\] is -1"),
        ([0, 0], [[1, 1], [0, 0]], r"pmf\[1\] sums to 0"),
        ([0, 0], [1, 1], "one axis more"),
        ([0, 0], 1, "scalar"),
        ([0, 0], [[], []], "0 symbols"),
        ([0], [[1, 1]], r"batch shape \[2\]"),
        (0, [1, 1], r"batch shape \[2\]"),
    ],
)
def test_a_bad_step_is_named_and_changes_nothing(symbols, pmf, cause):
    encoder = te.StepEncoder([2])
    with pytest.raises(BAD_ARGUMENT, match=cause):
        encoder.put(symbols, pmf)
    good = [1, 0], [[1, 2], [3, 4]]
    data = encoder.put(*good).finish()
    np.testing.assert_array_equal(data, write(*good, [2]))
    decoder = te.StepDecoder(data)
    if cause.startswith(("pmf", "batch", "scalar")):
        with pytest.raises(BAD_ARGUMENT, match=cause):
            decoder.get(pmf)
    decoder.get(good[1])[1].finish()


@pytest.mark.parametrize("in_graph", [False, True])
def test_the_last_get_finds_other_probabilities_without_finish(in_graph):
    symbols, pmf = message((30,), 10)
    data = write(symbols, pmf)

    def read_without_finish(data, pmf):
        return te.StepDecoder(data).get(pmf[:-2])[1].get(pmf[-2:])[0]

    attempt = traced(read_without_finish, data, pmf) if in_graph else read_without_finish
    np.testing.assert_array_equal(attempt(data, pmf), symbols[-2:])
    with pytest.raises(tf.errors.DataLossError, match="other probabilities"):
        attempt(data, np.concatenate([pmf[:-1], pmf[:1]]))


def test_a_used_coder_is_refused():
    encoder = te.StepEncoder()
    decoder = te.StepDecoder(encoder.put([0, 1], [[1, 1], [1, 1]]).finish())
    decoder.get([1, 1])
    stale = [encoder.finish, decoder.finish, decoder.remaining]
    for call in [*stale, lambda: encoder.put(0, [1, 1]), lambda: decoder.get([1, 1])]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="already used"):
            call()

    @tf.function(autograph=False)
    def forgets_the_result():
        encoder = te.StepEncoder()
        encoder.put(0, [1, 1])
        return encoder.finish()

    with pytest.raises(tf.errors.InvalidArgumentError, match="already used"):
        forgets_the_result()


@pytest.mark.parametrize("in_graph", [False, True])
def test_every_mismatch_is_an_error(in_graph):
    symbols, pmf = message((30,), 10)
    data = write(symbols, pmf).numpy()
    attempt = traced(read, data, pmf) if in_graph else read
    nudged = pmf.copy()
    nudged[-1, symbols[-1]] *= 1.001
    newer = reference.envelope(0xE6, data[2:-9], int.from_bytes(data[-9:-5], "little"), version=2)
    for stream, model, cause in [
        (data, pmf[:-1], "holds 30 symbols, but only 29"),
        (data, np.concatenate([pmf, pmf[:1]]), "holds 30 symbols, but this step"),
        (data, pmf[::-1], "other probabilities"),
        (data, nudged, "other probabilities"),
        (data[:-1], pmf, "cut short"),
        (data + b"\0", pmf, "damaged"),
        (data[:5] + bytes([data[5] ^ 1]) + data[6:], pmf, "damaged"),
        (b"", pmf, "empty"),
        (b"a string of some other kind", pmf, "not written by StepEncoder"),
        (newer, pmf, "version 2"),
        ([data, data[1:]], np.stack([pmf, pmf]), r"data\[1\]"),
    ]:
        with pytest.raises(BAD_STREAM, match=cause):
            attempt(stream, model)


def test_the_optimizer_neither_merges_nor_folds_coders():
    @tf.function(autograph=False)
    def twins():
        data = [write([1, 0], [[1, 2], [3, 4]]) for _ in range(2)]
        return [read(data[0], [[1, 2], [3, 4]]) for _ in range(2)], data

    for _ in range(2):
        symbols, data = twins()
        np.testing.assert_array_equal(symbols, [[1, 0], [1, 0]])
        assert data[0] == data[1] == write([1, 0], [[1, 2], [3, 4]])


def test_static_shapes():
    @tf.function(input_signature=[tf.TensorSpec([None, 3, 7])], autograph=False)
    def shapes(pmf):
        encoder = te.StepEncoder([tf.shape(pmf)[0], 3])
        with pytest.raises(ValueError, match="one axis more"):
            encoder.put([[0, 0]], pmf)
        decoder = te.StepDecoder(encoder.finish())
        for tensor in (encoder.finish(), decoder.remaining(), decoder.get(pmf)[0]):
            assert tensor.shape.as_list() == [None, 3]

    shapes.get_concrete_function()


class Markov(tf.Module):
    """Codes rows of tokens, each with the PMF that the token before it picks."""

    def __init__(self):
        self.table = tf.Variable(np.float32(np.arange(36).reshape(6, 6) ** 2 % 11))

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
    def compress(self, tokens):
        encoder = te.StepEncoder(tf.shape(tokens)[:1])
        previous = tf.zeros(tf.shape(tokens)[:1], tf.int32)
        for token in tf.transpose(tokens):
            encoder, previous = encoder.put(token, tf.gather(self.table, previous)), token
        return encoder.finish()

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def decompress(self, data):
        def step(decoder, previous, tokens):
            token, decoder = decoder.get(tf.gather(self.table, previous))
            return decoder, token, tokens.write(tokens.size(), token)

        decoder, _, tokens = tf.while_loop(
            lambda decoder, *_: tf.reduce_any(decoder.remaining() > 0),
            step,
            (
                te.StepDecoder(data),
                tf.zeros_like(data, tf.int32),
                tf.TensorArray(tf.int32, 0, True),
            ),
        )
        decoder.finish()
        return tf.transpose(tokens.stack())

    @tf.function(autograph=False)
    def put_zero(self, encoder):
        return encoder.put(0, self.table[0])


TOKENS = np.arange(120, dtype=np.int32).reshape(3, 40) ** 2 % 7 % 6


def use_saved_models(*paths):
    results = []
    for model in map(tf.saved_model.load, paths):
        data = model.compress(TOKENS)
        np.testing.assert_array_equal(model.decompress(data), TOKENS)
        encoder = model.put_zero(model.put_zero(te.StepEncoder()))
        results.append([*data.numpy(), encoder.finish().numpy()])
        model.table.assign_add(tf.eye(6) * 1e-3)
        with pytest.raises(tf.errors.DataLossError, match="other probabilities"):
            model.decompress(data)
    return results


def test_loops_and_saved_models(tmp_path):
    model = Markov()
    pmf = model.table.numpy()[np.pad(TOKENS, [(0, 0), (1, 0)])[:, :-1]]
    expected = list(map(reference.step_stream, TOKENS, pmf))
    assert list(model.compress(TOKENS).numpy()) == expected
    expected.append(model.put_zero(model.put_zero(te.StepEncoder())).finish().numpy())
    tf.saved_model.save(model, tmp_path)
    paths = str(tmp_path), str(DATA / "stepwise_saved_model")
    assert in_fresh_process(use_saved_models, *paths, TF_ENTROPY_ISA="portable") == [expected] * 2


def test_coding_under_a_tape_leaves_other_gradients_alone():
    weights = tf.Variable([1.0, 3.0])

    @tf.function
    def coded_loss():
        encoder, loss = te.StepEncoder(), 0.0
        for _ in tf.range(3):
            encoder, loss = encoder.put(1, weights), loss + weights[1]
        return encoder.finish(), loss

    with tf.GradientTape() as tape:
        data, loss = coded_loss()
    np.testing.assert_array_equal(tape.gradient(loss, weights), [0, 3])
    assert data == write([1] * 3, [[1, 3]] * 3)


def test_in_a_keras_model_and_a_data_set():
    class RoundTrip(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.supports_jit = False

        def call(self, pmf):
            return read(write(tf.argmax(pmf, -1), pmf, tf.shape(pmf)[:1]), pmf)

    symbols, pmf = message((5, 4), 9)
    model = keras.Sequential([keras.Input((4, 9)), RoundTrip()])
    np.testing.assert_array_equal(model.predict(pmf, verbose=0), pmf.argmax(-1))
    rows = tf.data.Dataset.from_tensor_slices((symbols, pmf)).map(write, num_parallel_calls=2)
    assert list(rows.as_numpy_iterator()) == list(write(symbols, pmf, [5]).numpy())


def test_raw_ops_refuse_bad_handles_and_shapes():
    encoder = ops.tf_entropy_step_encoder_create(tf.zeros([0], tf.int64))
    decoder = ops.tf_entropy_step_decoder_create(write(0, [1, 1]))
    a_list = tf.raw_ops.EmptyTensorList(
        element_shape=-1, max_num_elements=1, element_dtype=tf.int32
    )
    uses = [
        (encoder, lambda handle: ops.tf_entropy_step_encoder_put(handle, 0, [1.0])),
        (encoder, ops.tf_entropy_step_encoder_finish),
        (decoder, lambda handle: ops.tf_entropy_step_decoder_get(handle, [1.0])),
        (decoder, ops.tf_entropy_step_decoder_remaining),
        (decoder, ops.tf_entropy_step_decoder_finish),
    ]
    for own, use in uses:
        for handle in (a_list, encoder if own is decoder else decoder, own[None], own[None][:0]):
            with pytest.raises(tf.errors.InvalidArgumentError, match="coder"):
                use(handle)
    for shape in (3, [[1]], [-1], [2**40], [2**62, 4], [1] * 300):
        with pytest.raises(tf.errors.InvalidArgumentError, match="batch_shape"):
            ops.tf_entropy_step_encoder_create(tf.constant(shape, tf.int64))
    with pytest.raises(tf.errors.InvalidArgumentError, match="must have 1 to 16777216"):
        ops.tf_entropy_step_decoder_get(decoder, tf.zeros([0, 2**24 + 1]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.io.parse_tensor(tf.io.serialize_tensor(encoder), tf.variant)
