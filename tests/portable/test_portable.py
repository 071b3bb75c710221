"""te.portable on Keras layers, control flow and variables: its promises and its refusals."""

import copy
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import in_fresh_process
from keras import layers

import tf_entropy as te

plainly = tf.autograph.experimental.do_not_convert  # Saves the time of converting a test.


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def bits(values):
    return [np.asarray(each).tobytes() for each in tf.nest.flatten(values)]


def with_signature(function, *shapes):
    return tf.function(function, input_signature=[*map(tf.TensorSpec, shapes)], autograph=False)


def image_layers(x):
    kinds = [
        layers.Conv2D(4, 3, 2, "same"),
        layers.Conv2D(6, 3, groups=2, dilation_rate=2),
        layers.DepthwiseConv2D(3, depth_multiplier=2, dilation_rate=2, padding="same"),
        layers.SeparableConv2D(3, 3, 2),
        layers.Conv2DTranspose(3, 5, 2, "same"),
        layers.BatchNormalization(),
        layers.LayerNormalization(),
        layers.GroupNormalization(2),
        layers.UnitNormalization(),
        te.layers.GDN(),
        te.layers.GDN(inverse=True),
        layers.MaxPooling2D(),
        layers.AveragePooling2D(3, 2, "same"),
        layers.GlobalAveragePooling2D(),
        layers.UpSampling2D(),
        layers.UpSampling2D(3, interpolation="bilinear"),
        layers.Resizing(5, 4, "nearest"),
        layers.PReLU(shared_axes=[1, 2]),
        layers.ReLU(2, 0.1, 0.5),
        layers.Dropout(0.5),
        *([layers.RMSNormalization()] if hasattr(layers, "RMSNormalization") else []),
    ]
    return [layer(x) for layer in kinds]


def sequence_layers(x):
    tokens = keras.ops.argmax(x, -1)
    words = layers.Embedding(4, 4, mask_zero=True)(tokens)
    return [
        layers.Dense(3)(x),
        layers.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="de")(x),
        layers.Conv1D(3, 3, padding="causal", dilation_rate=2)(x),
        layers.SeparableConv1D(3, 3, 2)(x),
        layers.Conv1DTranspose(3, 3, 2)(x),
        layers.AveragePooling1D(2)(x),
        layers.GlobalAveragePooling1D()(words),
        layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True),
        *layers.MultiHeadAttention(2, 3)(x, words, return_attention_scores=True),
        layers.GroupQueryAttention(2, 4, 2)(x, x),
        layers.Attention(use_scale=True)([x, x]),
        layers.LSTM(3, return_sequences=True)(words),
        layers.Bidirectional(layers.GRU(3))(x),
    ]


def activations(x):
    names = [name for name in dir(keras.activations) if name[0] != "_"]
    others = {"deserialize", "get", "serialize", "threshold"}
    functions = [getattr(keras.activations, name) for name in names if name not in others]
    functions.append(lambda x: keras.activations.gelu(x, approximate=True))
    return [layers.Lambda(function)(x) for function in functions]


@pytest.mark.parametrize(
    ("make", "shape"),
    [(image_layers, (3, 7, 8, 4)), (sequence_layers, (3, 9, 4)), (activations, (3, 6))],
)
def test_keras_layers_with_unknown_shapes(make, shape):
    unknown = [None] * (len(shape) - 1) + [shape[-1]]
    inputs = keras.Input(batch_shape=unknown)
    model = keras.Model(inputs, make(inputs))
    for seed, weight in enumerate(model.weights):
        weight.assign_add(noise(*weight.shape, seed=seed) / 8)
    # Beside Resizing, Keras 3.10 would put BatchNormalization into training mode.
    x, infer = noise(*shape), plainly(lambda x: model(x, training=False))
    predict = with_signature(te.portable(infer), unknown)
    for output, ours, theirs, alone in zip(
        model.outputs, predict(x), model(x, training=False), predict(x[1:2]), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, 2e-5, 2e-6, err_msg=output.name, strict=True)
        assert bits(ours[1:2]) == bits(alone), output.name


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "float64"])
def test_other_precisions(policy):
    model = keras.Sequential(
        [layers.Conv1D(4, 3, activation="gelu", dtype=policy), layers.Dense(3, dtype=policy)]
    )
    ours, theirs = te.portable(model)(noise(2, 9, 4)), model(noise(2, 9, 4))  # Ours builds it.
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(
        np.float64(ours), np.float64(theirs), atol=1e-14 if policy == "float64" else 0.04
    )


def test_a_half_precision_op_rounds_once():
    a, b = np.float16(noise(5, 300)), np.float16(noise(300, 7))
    product = te.portable(tf.matmul)
    assert bits(product(a, b)) == bits(np.float16(product(np.float32(a), np.float32(b))))


def test_the_image_around_a_pixel_changes_nothing():
    model = keras.Sequential(
        [
            layers.Conv2DTranspose(24, 5, 2, "same", activation="gelu"),
            te.layers.GDN(),
            layers.UpSampling2D(3, interpolation="bilinear"),
            layers.AveragePooling2D(3, 1, "same"),
            layers.Conv2D(3, 3, padding="same"),
        ]
    )
    x, predict = noise(2, 40, 30, 20), with_signature(te.portable(model), [None, None, None, 20])
    whole, part = predict(x)[1:, 6 * 31 : 6 * 37, 6 * 11 : 6 * 19], predict(x[1:, 31:37, 11:19])
    assert bits(whole[:, 14:-14, 14:-14]) == bits(part[:, 14:-14, 14:-14])


def test_a_masked_pass_equals_steps_with_a_cache():
    attention, x = layers.MultiHeadAttention(2, 8), noise(1, 300, 16)
    whole = te.portable(lambda x: attention(x, x, use_causal_mask=True))(x)
    step = with_signature(te.portable(lambda past: attention(past[:, -1:], past)), [1, None, 16])
    assert bits(whole) == bits(tf.concat([step(x[:, : i + 1]) for i in range(300)], 1))


class Recurrence(tf.Module):
    """Has its float arithmetic inside a call, a loop, a conditional and a switch."""

    def __init__(self):
        self.weights, self.calls = tf.Variable(noise(4, 4)), tf.Variable(0)

    @tf.function(jit_compile=True)
    def step(self, state):
        return tf.tanh(state @ self.weights)

    def __call__(self, inputs, *, scale=1.0):
        self.calls.assign_add(1)
        state, states = inputs["state"], tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for i in tf.range(inputs["steps"]):
            state = self.step(state) if tf.reduce_sum(state) > 0 else tf.exp(state)
            states = states.write(i, tf.switch_case(i % 2, [lambda: scale * state, lambda: -state]))  # noqa: B023
        return {"states": states.stack(), "more": (self.calls + 0, None)}


def float_ops(graph):
    definition = graph.as_graph_def()
    nodes = [*definition.node, *(n for each in definition.library.function for n in each.node_def)]
    return {node.op for node in nodes} & {"MatMul", "Tanh", "Exp", "Sum", "Mul"}


def test_control_flow_structures_and_variables():
    module, inputs = Recurrence(), {"state": tf.constant(noise(2, 4)), "steps": tf.constant(6)}
    predict = te.portable(module)
    for calls in (1, 3):
        ours, theirs = predict(inputs, scale=2.0), module(inputs, scale=2.0)
        np.testing.assert_allclose(ours["states"], theirs["states"], atol=1e-4)
        assert ours["more"] == (calls, None)
        module.weights.assign(-module.weights)
    graph = tf.function(lambda: te.portable(predict)(inputs)).get_concrete_function().graph
    assert not float_ops(graph)
    assert len(float_ops(tf.function(lambda: module(inputs)).get_concrete_function().graph)) == 5


@pytest.mark.parametrize("mode", ["eager", "function", "tape in a function", "saved"])
def test_a_gradient_through_it_is_an_error(mode, tmp_path, caplog):
    module, x = tf.Module(), tf.constant(noise(3))
    weight = module.weight = tf.Variable(2.0)
    predict = te.portable(lambda x: (tf.exp(x) * module.weight, x[::-1], tf.argmax(x)))
    if mode in ("function", "saved"):
        predict = module.predict = with_signature(predict, [None])
    if mode == "saved":
        tf.saved_model.save(module, tmp_path)
        loaded = tf.saved_model.load(tmp_path)
        predict, weight = loaded.predict, loaded.weight
        assert "custom gradients" not in caplog.text

    def slope(loss, of_x):
        def run(x):
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(x if of_x else weight)
                total = loss(predict(x)) + weight * x
            return tape.gradient(total, x if of_x else weight)

        return (tf.function(run, autograph=False) if mode == "tape in a function" else run)(x)

    for loss, of_x in (lambda y: y[0], True), (lambda y: y[1], True), (lambda y: y[0], False):
        with pytest.raises(tf.errors.InvalidArgumentError, match="stop_gradient"):
            slope(loss, of_x)
    np.testing.assert_array_equal(slope(lambda y: tf.stop_gradient(y[0]), True), [2, 2, 2])
    np.testing.assert_array_equal(slope(lambda y: tf.cast(y[2], tf.float32), True), [2, 2, 2])


def test_forward_mode_is_refused_too():
    x = tf.constant(noise(3))
    with (
        pytest.raises(tf.errors.InvalidArgumentError, match="stop_gradient"),
        tf.autodiff.ForwardAccumulator(x, x),
    ):
        te.portable(tf.exp)(x)


def test_the_other_results_of_a_caller_keep_their_gradients():
    x, predict = tf.constant(noise(3)), te.portable(tf.exp)
    with tf.GradientTape() as tape:
        tape.watch(x)
        _, square = with_signature(lambda x: (predict(x), x * x), [None])(x)
    np.testing.assert_array_equal(tape.gradient(square, x), 2 * x)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_keras_masks_cross_its_border(wrap):
    embed, pool = layers.Embedding(4, 3, mask_zero=True), layers.GlobalAveragePooling1D()
    tokens, portable_pool = tf.constant([[1, 2, 0, 0]]), te.portable(pool)
    words = embed(tokens).numpy()
    for run in (
        lambda tokens: portable_pool(embed(tokens)),
        lambda tokens: portable_pool(inputs=embed(tokens)),
        lambda tokens: pool(te.portable(embed)(tokens)),
        lambda tokens: pool(te.portable(layers.Activation("linear"))(embed(tokens))),
    ):
        np.testing.assert_allclose(wrap(plainly(run))(tokens), words[:, :2].mean(1), atol=1e-7)
    np.testing.assert_allclose(portable_pool(tf.constant(words)), words.mean(1), atol=1e-7)


def spoilt_by_grappler(x):
    zeros = tf.constant(np.full(64, -0.0, np.float32))
    return [tf.reduce_max(-x), 1 / zeros, tf.concat([zeros, zeros], 0)]


@pytest.mark.parametrize("place", ["top", "call", "calls", "branch", "loop"])
def test_grappler_changes_nothing(place, tmp_path):
    inner = tf.function(spoilt_by_grappler, autograph=False)

    def loop(x):
        start = [0, [x[0], tf.ones(64), tf.ones(128)]]
        return tf.while_loop(lambda i, _: i < 2, lambda i, _: [i + 1, inner(x)], start)[1]

    function = {
        "top": spoilt_by_grappler,
        "call": inner,
        "calls": lambda x: inner(x + 0 * inner(x)[0]),
        "branch": lambda x: tf.cond(x[1] > 0, lambda: spoilt_by_grappler(x), lambda: inner(-x)),
        "loop": loop,
    }[place]
    module, x, predict = tf.Module(), np.int8([-128, 5]), te.portable(plainly(function))
    module.run = tf.function(predict, [tf.TensorSpec([None], tf.int8)], autograph=False)
    tf.saved_model.save(module, tmp_path)
    expected = np.int8(-5), np.full(64, -np.inf, np.float32), np.full(128, -0.0, np.float32)
    for run in predict, module.run, tf.saved_model.load(tmp_path).run:
        assert bits(run(x)) == bits(expected)


def test_scatters_add_in_order():
    x, places = np.float32([1e8, 1, -1e8, 1]), [[1]] * 4
    assert bits(te.portable(lambda x: tf.scatter_nd(places, x, [2]))(x)) == bits(np.float32([0, 1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="out of range"):
        te.portable(lambda x, i: tf.tensor_scatter_nd_add(x, i, x[:1]))(x, np.int32([[-1]]))


def test_a_gradient_may_be_taken_inside():
    network = keras.Sequential([keras.Input((None, None, 2)), keras.layers.Conv2D(3, 3, 2, "same")])
    coder = te.layers.GaussianConditional()

    def slope(y):
        with tf.GradientTape() as tape:
            tape.watch(y)
            features = network(y)
            cost = coder.bits_per_value(features, tf.nn.softplus(features[..., :1]) + 1, step=0.5)
        return tape.gradient(cost, y)

    y = tf.constant(noise(2, 5, 6, 2))
    found = with_signature(te.portable(slope), [None, None, None, 2])(y)
    np.testing.assert_allclose(found, slope(y), atol=1e-4)


def test_a_function_called_many_times_is_stored_once():
    inner = tf.function(lambda x: tf.tanh(x))
    portable = te.portable(lambda x: inner(inner(inner(x))))
    library = with_signature(portable, [None]).get_concrete_function().graph.as_graph_def().library
    nodes = [node for function in library.function for node in function.node_def]
    assert sum(node.op == "TfEntropy>PortableMap" for node in nodes) == 1
    np.testing.assert_allclose(portable(noise(3)), np.tanh(np.tanh(np.tanh(noise(3)))), 1e-6)


def test_it_stays_portable_when_functions_run_eagerly():
    x = noise(1000)
    expected = te.portable(tf.math.erf)(x)
    tf.config.run_functions_eagerly(True)
    try:
        assert bits(te.portable(tf.math.erf)(x)) == bits(expected) != bits(tf.math.erf(x))
    finally:
        tf.config.run_functions_eagerly(False)


class Codec(keras.Model):
    """The coders may stand inside the portable function, or outside it."""

    def __init__(self):
        super().__init__()
        self.scales, self.coder = layers.Dense(4, "softplus"), te.layers.GaussianConditional()
        self.portable_scales = te.portable(self.scales)

    def call(self, y):
        return self.portable_scales(y)

    def compress(self, y):
        return self.coder.compress(y, self.scales(tf.ones_like(y)))


def load_and_run(folder, y):
    codec, alone = tf.saved_model.load(folder / "codec"), tf.saved_model.load(folder / "alone")
    return codec.serve(y).numpy(), codec.compress(y).numpy(), alone(y).numpy()


def test_in_a_keras_model_and_a_saved_model(tmp_path):
    codec, y = Codec(), noise(2, 5, 4)
    expected = codec(y)
    assert bits(codec.predict(y, verbose=0)) == bits(expected)
    archive, spec = keras.export.ExportArchive(), [tf.TensorSpec([None, None, 4])]
    archive.track(codec)
    archive.add_endpoint("serve", codec.call, spec)
    archive.add_endpoint("compress", te.portable(codec.compress), spec)
    archive.write_out(tmp_path / "codec", verbose=False)
    tf.saved_model.save(codec.portable_scales, tmp_path / "alone")
    served, strings, alone = in_fresh_process(load_and_run, tmp_path, y)
    assert bits(served) == bits(alone) == bits(expected)
    y_hat = codec.coder.decompress(strings, codec(np.ones_like(y)))
    np.testing.assert_array_equal(y_hat, np.round(y))


def test_as_a_layer_of_a_functional_model():
    predict, x = te.portable(tf.math.erf), keras.Input([9])
    model = keras.Model(x, layers.Lambda(predict)(x))
    assert bits(model(noise(2, 9))) == bits(predict(noise(2, 9)))


class Caller(layers.Layer):
    def __init__(self, predict, **kwargs):
        super().__init__(**kwargs)
        self.predict = predict

    def call(self, x, training=False):
        return self.predict(x)


def test_the_first_caller_leaves_no_mark():
    x, norm = tf.constant(noise(6, 3)), layers.BatchNormalization()
    predict = te.portable(norm)
    Caller(predict)(x, training=True)
    assert not np.any(norm.moving_mean)
    np.testing.assert_allclose(predict(x), norm(x), rtol=1e-6)

    weight = keras.Variable(np.float32(0.1))
    predict = te.portable(lambda _: tf.cast(weight.value, tf.float32))
    assert Caller(predict, dtype="mixed_float16", autocast=False)(x) == np.float32(np.float16(0.1))
    assert predict(x) == np.float32(0.1)


def test_stateless_calls_read_their_own_values():
    codec, y = Codec(), noise(2, 4)
    expected = codec(y)
    zeros = [np.zeros(each.shape, np.float32) for each in codec.trainable_variables]
    for batch in y, y[:1]:
        result, _ = codec.stateless_call(zeros, codec.non_trainable_variables, batch)
        np.testing.assert_allclose(result, np.log(2), rtol=1e-6)
        assert bits(codec(batch)) == bits(expected[: len(batch)])


@pytest.mark.parametrize("initializer", ["ones", "glorot_uniform"])
def test_keras_may_build_a_layer_through_it(initializer):
    dense, x, y = layers.Dense(2, kernel_initializer=initializer), keras.Input([3], 2), noise(2, 3)
    model = keras.Model(x, Caller(te.portable(dense))(x))
    dense.kernel.assign(noise(3, 2))
    np.testing.assert_allclose(model(y), dense(y), rtol=1e-5)


def test_a_copy_reads_its_own_variables():
    dense, x = layers.Dense(2), noise(2, 3)
    predict = te.portable(dense)
    expected = predict(x)
    twin, twin_predict = copy.deepcopy((dense, predict))
    dense.bias.assign([1, 1])
    assert bits(twin_predict(x)) == bits(expected)
    twin.bias.assign([1, 1])
    assert bits(twin_predict(x)) == bits(predict(x))


def test_dropout_that_nothing_reads_is_no_refusal():
    lstm, x = layers.LSTM(2, dropout=0.1, recurrent_dropout=0.1), noise(1, 3, 2)
    np.testing.assert_allclose(te.portable(lstm)(x), lstm(x), atol=1e-6)


def test_integer_layers_pass_through():
    x = noise(1, 4, 4, 2)
    for layer in (te.layers.IntegerConv2D(2, 3), te.layers.IntegerConv2DTranspose(2, 3, 2)):
        assert bits(layer(x)) == bits(te.portable(plainly(layer))(x))


def test_separate_functions_are_no_retracing(caplog):
    for _ in range(6):
        te.portable(tf.exp)(1.0)
    assert "retracing" not in caplog.text


def test_old_traces_are_freed_and_still_saved(monkeypatch, tmp_path):
    monkeypatch.setattr("tf_entropy._portable._MOST_TRACES", 1)
    predict = te.portable(tf.exp)
    first = predict(np.ones(1, np.float32))
    trace = predict._predict().get_concrete_function([None], (np.ones(1, np.float32),), {})
    graph = weakref.ref(trace.graph)
    del trace
    for size in (2, 3):
        predict(tf.ones(size))
    assert graph() is None
    tf.saved_model.save(predict, tmp_path)
    assert bits(tf.saved_model.load(tmp_path)(tf.ones(1))) == bits(first)


@pytest.mark.parametrize("y", [0.5, -0.5, 1.0, -1.0, 2.0])
def test_the_usual_powers_of_float32_are_those_of_float64_rounded(y):
    x = np.random.default_rng(0).integers(0, 2**32, 50_000, np.uint32).view(np.float32)
    x[:5] = 0, -0.0, np.inf, -np.inf, 1
    both = te.portable(lambda x: (x**y, tf.cast(tf.cast(x, tf.float64) ** y, tf.float32)))(x)
    assert bits(both[0]) == bits(both[1])


@pytest.mark.parametrize("length", [1, 3, 9, 32])
def test_short_rows_have_the_same_bits_together_as_alone(length):
    x = np.random.default_rng(0).normal(0, 9, (83, length)).astype(np.float32)
    x[0], x[1, 0], x[2, 0] = -0.0, np.nan, -np.inf
    predict = te.portable(lambda x: tf.concat([tf.nn.softmax(x), tf.nn.log_softmax(x)], -1))
    assert bits(predict(x)) == bits(tf.stack([predict(row) for row in x]))
    sums = te.portable(lambda x: (tf.reduce_sum(x, 1), tf.reduce_sum(tf.transpose(x), 0)))(x)
    assert bits(sums[0]) == bits(sums[1])


def test_denormals_count_in_comparisons():
    tiny = np.full(10**5, 1e-45, np.float32)
    function = te.portable(lambda x: [x > 0, tf.cast(x, tf.bool), tf.nn.relu(x), tf.reduce_max(x)])
    assert bits(function(tiny)) == bits([tiny > 0, tiny > 0, tiny, tiny[0]])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + tf.random.normal([4]), r"RandomStandardNormal .*test_portable.py, line \d+"),
        (lambda x: tf.py_function(abs, [x], tf.float32), "EagerPyFunc"),
        (tf.signal.rfft, "RFFT"),
        (lambda x: tf.exp(tf.bitcast(tf.reshape(x, [2, 2]), tf.complex64)), "Exp .* complex64"),
        (lambda x: tf.math.segment_sum(x, [0] * 4), "SegmentSum"),
        (lambda x: keras.random.dropout(x, 0.5, seed=1), "Stateless"),
        (lambda x: tf.cond(x[0] > 0, lambda: x, lambda: tf.math.digamma(x)), "Digamma at cond > "),
    ],
)
def test_refusals_name_the_op_and_its_place(function, message):
    with pytest.raises(ValueError, match=f"cannot take the op {message}"):
        te.portable(plainly(function))(noise(4))


def test_bad_arguments():
    with pytest.raises(TypeError, match="function must be"):
        te.portable(noise(2))
    for function, message in [
        (tf.matmul, "do not suit the product"),
        (tf.add, "do not broadcast"),
        (lambda x, w: tf.nn.conv1d(x, w, 1, "SAME"), "filters of shape"),
    ]:
        predict = with_signature(te.portable(function), [None] * 3, [None] * 3)
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            predict(noise(1, 2, 3), noise(1, 2, 4))
