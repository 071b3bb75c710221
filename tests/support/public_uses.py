"""A use of each public name, to be run in every mode.

Each entry of `USES` makes its layers, and returns a function from `FLOATS` to nested tensors.
"""

import keras
import numpy as np
import tensorflow as tf
from priors import Lomax

import tf_entropy as te

VALUES = np.int32([[0, 1, 2], [2, 0, 1]])
FLOATS = np.float32(VALUES) + np.float32(0.25)
IMAGE = np.float32(np.arange(24).reshape(2, 2, 2, 3) % 7 - 2)
MASK = np.array([True, False, True])
CDF = np.int32([[[0, 4, 9, 16]]])
USES = {}


def use(make=None, *, needs_eager_mode=False):
    def register(make):
        make.needs_eager_mode = needs_eager_mode
        USES[make.__name__] = make
        return make

    return register(make) if make else register


def without_layers(function):
    def make():
        return function

    make.__name__ = function.__name__
    return use(make)


def results(function):
    outputs = tf.nest.flatten(function(tf.constant(FLOATS, tf.float32)), expand_composites=True)
    return [np.asarray(output.numpy()) for output in outputs]


def with_gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return y, tape.gradient(y, x)


def integers(x):
    return tf.cast(x, tf.int32)


def image(x):
    return tf.reshape(tf.tile(x, [2, 2]), IMAGE.shape)


@without_layers
def foundation(x):
    return [
        te.pmf_to_quantized_cdf(x, 4, normalize=True),
        with_gradient(lambda x: tf.square(te.quantize_pmf(x, 4, normalize=True)), x),
        with_gradient(lambda x: te.ragged_range(x[0], 4, 0.5).values, x),
        te.ragged_range(integers(x)[0], x[1]),
        with_gradient(lambda x: te.lower_bound(x, 1), x),
        te.range_decode(te.range_encode(integers(x), CDF, 4), [2, 3], CDF, 4),
    ]


@without_layers
def streams(x):
    values, rows = integers(x), tf.ragged.constant([[1], [0, 2]])
    kinds = te.Tables.gaussian, te.Tables.laplace, te.Tables.logistic, te.Tables.from_pmf
    tables = te.Tables.from_data(values, values)
    data = te.encode(values, tables, indexes=values, batch_dims=1, chunk_shape=[2])
    return [
        [kind(x).data for kind in kinds],
        data,
        te.decode(data, tables, indexes=values, shape=[3]),
        te.stream_info(data).shape,
        te.decode(te.encode(rows, batch_dims=1), dtype=rows.dtype, ragged=True),
    ]


@without_layers
def floats_and_bare_strings(x):
    tables = te.Tables.gaussian(2)
    data = te.pack(te.encode(integers(x), tables, batch_dims=1, bare=True), tag="model")
    return [
        te.decode(te.encode(x), dtype=x.dtype),
        te.decode(te.encode(x, tolerance=0.1), dtype=x.dtype),
        te.decode(te.unpack(data, tag="model"), tables, shape=[3], bare=True),
    ]


@without_layers
def slices(x):
    values = integers(x)
    packed = te.CompressedTensor(te.encode(values, chunk_shape=[1, 2]), dtype=values.dtype)
    return [
        packed.gather([1, 0]),
        te.at(te.at(packed)[..., 1:].set([1, 2]))[values[0, 1]].add(3)[...],
        with_gradient(lambda x: te.at(x)[1, None, ::-2].get(), x),
        with_gradient(lambda x: te.at(x)[..., 1:].set([1, 2.5]), x),
        with_gradient(lambda x: te.at(x)[values[0, 1]].add(x[0]), x),
        with_gradient(lambda x: te.at(x)[[1, 1], MASK].get(), x),
        with_gradient(lambda x: te.at(x)[:, values[0]].set(x), x),
        with_gradient(lambda x: te.at(x)[x > 1].add(x[0, 0]), x),
    ]


@without_layers
def stepwise(x):
    data = te.StepEncoder([2]).put([0, 2], x).finish()
    symbols, decoder = te.StepDecoder(data).get(x)
    return data, symbols, decoder.remaining()


@without_layers
def integer_arithmetic(x):
    affine = te.quant.Affine(0.5, 1, tf.int8)
    params = te.quant.conv_params(affine, te.quant.Affine([0.5, 1, 2], 0, tf.int8), affine)
    x, filters = affine.quantize(image(x)), np.ones((1, 1, 3, 3), np.int8)
    return [
        affine.dequantize(te.quant.conv2d(x, filters, None, params)),
        te.quant.conv2d_transpose(x, filters, [1, 2, 3], params, [2, 4, 4, 3], 2),
    ]


@use
def portable():
    weights = tf.Variable(FLOATS.T / 4)

    def network(x):
        y = tf.nn.avg_pool2d(tf.nn.conv2d(image(x), weights[None, None], 1, "SAME"), 2, 1, "SAME")
        return tf.nn.softmax(x @ weights), tf.image.resize(tf.nn.selu(y), [3, 3]), tf.sort(x)

    return te.portable(network)


@without_layers
def compat_ops(x):
    compat, values, lookup = te.compat, integers(x), [-4, 0, 4, 9, 16]
    model = VALUES * 0, CDF[0], [4], [0], 4, 2
    unbounded = compat.unbounded_index_range_encode(values, *model)
    handle = compat.entropy_encode_channel(compat.create_range_encoder([2], lookup), values)
    data = compat.entropy_encode_finalize(compat.entropy_encode_index(handle, VALUES * 0, values))
    handle = compat.create_range_decoder(data, lookup)
    handle, first = compat.entropy_decode_channel(handle, [3], tf.int32)
    handle, second = compat.entropy_decode_index(handle, VALUES * 0, [3], tf.int32)
    runs = compat.run_length_encode(values, 1, -1, True)
    return [
        compat.pmf_to_quantized_cdf(x / 4, 4),
        compat.range_decode(compat.range_encode(values, CDF, 4), [2, 3], CDF, 4),
        compat.stochastic_round(x, 0.5, [1, 2]),
        compat.run_length_decode(runs, [2, 3], 1, -1, True),
        compat.run_length_gamma_decode(compat.run_length_gamma_encode(values), [2, 3]),
        compat.unbounded_index_range_decode(unbounded, *model),
        [first, second, compat.entropy_decode_finalize(handle)],
    ]


@use(needs_eager_mode=True)
def compat_file():
    file = te.compat.PackedTensors()
    file.pack([FLOATS[0], VALUES[1]])
    unpacked = te.compat.PackedTensors(file.string).unpack([tf.float32, tf.int32])
    return lambda x: [x + unpacked[0], tf.identity(unpacked[1])]


def entropy_layer(layer, *parameters, **options):
    def run(x):
        strings = layer.compress(x, *parameters, **options)
        return [
            with_gradient(lambda x: layer(x, *parameters, training=True, **options), x),
            layer.bits_per_value(x, *parameters, **options),
            strings,
            layer.decompress(strings, *parameters, **options),
        ]

    return run


@use
def bottleneck():
    return entropy_layer(te.layers.EntropyBottleneck(rounding="ste", seed=0), where=MASK)


@use
def conditionals():
    kinds = te.layers.GaussianConditional, te.layers.LaplaceConditional
    runs = [entropy_layer(kind(rounding="ste"), FLOATS, 0.5) for kind in kinds]
    layer = te.layers.LogisticConditional(rounding="ste")
    runs.append(entropy_layer(layer, 2, step=0.3, where=MASK))
    return lambda x: [run(x) for run in runs]


@use
def own_prior():
    return entropy_layer(Lomax(rounding="ste"), 2, step=0.3, where=MASK)


@use
def mixtures():
    kinds = te.layers.GaussianMixtureConditional, te.layers.LogisticMixtureConditional
    parameters = [1, 2.0], [0, 1.0], [1, 0.0]
    runs = [entropy_layer(k(rounding="ste"), *parameters, step=0.3, where=MASK) for k in kinds]
    return lambda x: [run(x) for run in runs]


@use
def other_layers():
    gdn, cdf, ranges = te.layers.GDN(), te.layers.QuantizedCdf(8), te.layers.RaggedRange()
    return lambda x: [with_gradient(gdn, x), cdf(x / 4), ranges(x[0])]


@use(needs_eager_mode=True)
def embedding():
    original = keras.layers.Embedding(3, 2, weights=FLOATS.T)
    layer = te.layers.CompressedEmbedding.from_embedding(original, scale="row")
    return lambda x: layer(tf.floor(x))


def spread(shape, dtype):
    return tf.constant(np.sin(np.arange(np.prod(shape))).reshape(shape), dtype)


@use
def compat_layers():
    compat, options = te.compat, {"padding": "same_reflect", "kernel_initializer": spread}
    one = compat.SignalConv1D(2, 2, strides_up=2, activation=compat.GDN(), **options)
    two, three = compat.SignalConv2D(1, 2, **options), compat.SignalConv3D(1, 1, **options)
    return lambda x: [with_gradient(one, x[None]), two(image(x)), three(image(x)[None])]


@use
def compat_entropy_models():
    compat = te.compat
    learned = compat.NoisyDeepFactorized(num_filters=(), init_scale=1e6)  # Flat, whatever its bias.
    batched = compat.ContinuousBatchedEntropyModel(compat.NoisyLaplace(loc=0.3, scale=1), 1, True)
    indexed = compat.LocationScaleIndexedEntropyModel(compat.NoisyNormal, 2, tf.exp, 1, True)
    power_law = compat.PowerLawEntropyModel(1)
    return lambda x: [
        [batched(x, False), batched.decompress(batched.compress(x), [3])],
        [indexed(x, x, x / 3, False), indexed.decompress(indexed.compress(x, x), x)],
        [power_law(x), power_law.decompress(power_law.compress(x), [3])],
        [compat.NoisyLogistic(loc=0, scale=2).prob(x), tf.floor(learned.log_prob(x))],
    ]


@without_layers
def compat_functions(x):
    compat = te.compat
    return [
        with_gradient(lambda x: compat.round_st(compat.upper_bound(x, 2), 0.1), x),
        with_gradient(lambda x: compat.soft_round_conditional_mean(compat.soft_round(x, 3), 3), x),
        compat.soft_round_inverse(compat.lower_bound(x, 1, "identity"), 30),
    ]


@use
def integer_layers():
    first = te.layers.IntegerConv2DTranspose(2, 2, 2, kernel_initializer=spread, trainable=False)
    second = te.layers.IntegerConv2D(
        2, 1, kernel_initializer=spread, activation_dtype="int8", index_count=9, trainable=False
    )
    return lambda x: [
        second(first(image(x))),
        with_gradient(lambda x: second(first(x, training=True), training=True), image(x)),
    ]


@use(needs_eager_mode=True)
def converted():
    layers = [keras.layers.Conv2D(3, 1, activation="relu"), keras.layers.Conv2DTranspose(3, 1)]
    for layer in layers:
        layer.build(IMAGE.shape)
        layer.kernel.assign(spread(layer.kernel.shape, "float32"))
    model = te.quant.convert(keras.Sequential(layers), IMAGE)
    model(IMAGE, training=True)
    return lambda x: model(image(x))
