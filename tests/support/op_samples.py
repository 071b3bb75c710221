"""Small, valid uses of the public API that between them call every op."""

import keras
import numpy as np
import tensorflow as tf

import tf_entropy as te
from tf_entropy._base._loader import ops

VALUES = np.int32([[0, 1, 2], [2, 0, 1]])
FLOATS = np.float32(VALUES) + 0.25
CDF = np.int32([[[0, 4, 9, 16]]])


def foundation():
    te.build_info()
    te.pmf_to_quantized_cdf(FLOATS, 4, normalize=True)
    te.ragged_range([0, 1], [3, 4], [1, 2])
    te.ragged_range([0.0, 1.0], [3.0, 4.0], 0.5)
    te.range_decode(te.range_encode(VALUES, CDF, 4), [2, 3], CDF, 4)


def streams():
    te.Tables.from_pmf(FLOATS, [0, 1])
    te.Tables.from_pmf(tf.ragged.constant([[1.0], [2.0, 3.0]]))
    te.Tables.from_data(VALUES, VALUES)
    tables = te.Tables.gaussian([1, 2, 3])
    data = te.encode(VALUES, tables, indexes=VALUES, batch_dims=1, chunk_shape=[2])
    te.decode(data, tables, indexes=VALUES, shape=[3])
    te.stream_info(data)
    rows = tf.ragged.constant([[1], [0, 2]])
    te.decode(te.encode(rows, indexes=rows, batch_dims=1), indexes=rows, ragged=True)


def floats_and_bare_strings():
    te.decode(te.encode(FLOATS))
    te.decode(te.encode(FLOATS, tolerance=0.1), dtype=tf.float32)
    tables = te.Tables.gaussian(2)
    strings = te.encode(VALUES, tables, batch_dims=1, bare=True)
    te.decode(te.unpack(te.pack(strings, tag="a"), tag="a"), tables, shape=[3], bare=True)


def latents():
    given = {"scale": [FLOATS], "loc": [FLOATS], "step": [], "where": [VALUES > 0]}
    given |= {"tables": [], "indexes": [], "distribution": "gaussian", "low": 0.11, "high": 256.0}
    strings = ops.tf_entropy_compress_latents(FLOATS, **given)
    ops.tf_entropy_decompress_latents(strings, 100, shape=[], dtype=tf.float32, **given)


def slices():
    tables = te.Tables.gaussian([1, 2, 3])
    data = te.encode(VALUES, tables, indexes=VALUES, chunk_shape=[1, 2])
    packed = te.CompressedTensor(data, tables, indexes=VALUES)
    packed.gather([1, 0])
    for x in (VALUES, packed):
        te.at(x)[1, None, ::-2].get()
        te.at(x)[..., 1:].set([1, 2])
        te.at(x)[:1].add([1, 2, 3])


def slices_with_arrays():
    te.at(VALUES)[1, [2, 2]].get()
    te.at(VALUES)[:, [2, 0]].set([1, 2])
    te.at(VALUES)[VALUES > 0].add(3)


def step_encoder():
    return te.StepEncoder([2]).put([0, 2], FLOATS).finish()


def step_decoder():
    decoder = te.StepDecoder(step_encoder())
    decoder.remaining()
    decoder.get(FLOATS)[1].finish()


def passes():
    encoder, layer = te.StepEncoder([2]), te.layers.GaussianConditional()
    mixtures, mixture = te.layers.GaussianMixtureConditional(value_range=(0, 9)), [[1, 2.0]] * 3
    _, encoder = layer.put(encoder, FLOATS, FLOATS, FLOATS, where=VALUES > 0)
    _, encoder = mixtures.put(encoder, FLOATS, *mixture)
    _, decoder = layer.get(te.StepDecoder(encoder.finish()), FLOATS, FLOATS, where=VALUES > 0)
    mixtures.get(decoder, *mixture, shape=[3])


def entropy_layers():
    layer = te.layers.EntropyBottleneck()
    layer(FLOATS)
    layer.decompress(layer.compress(FLOATS))
    layer = te.layers.GaussianConditional()
    layer.decompress(layer.compress(FLOATS, FLOATS, FLOATS), FLOATS, FLOATS)
    layer, mixture = te.layers.GaussianMixtureConditional(), ([1, 2.0], [0, 1.0], [1, 1.0])
    layer.decompress(layer.compress(FLOATS, *mixture), *mixture)
    points = ops.tf_entropy_prior_sample_points()
    ops.tf_entropy_sampled_prior_tables(tf.math.log_sigmoid(points), low=0.5, high=2.0)


def latents_step_by_step():
    """As the SavedModels of the first release do."""
    ops.tf_entropy_scale_indexes(FLOATS, low=0.11, high=256.0)
    ops.tf_entropy_restore_latents(ops.tf_entropy_round_latents(FLOATS, FLOATS), FLOATS)


def mixtures():
    given = {
        "scale": [1, 2.0],
        "loc": [0, 1.0],
        "weights": [1, 1.0],
        "min_scale": 0.1,
        "max_scale": 9.0,
    }
    limits = {"max_elements": 100, "shape": []}
    ops.tf_entropy_mixture_decode(ops.tf_entropy_mixture_encode(FLOATS, **given), **given, **limits)
    given |= {"step": [FLOATS], "where": [VALUES > 0], "distribution": "logistic"}
    data = ops.tf_entropy_mixture_encode_v2(FLOATS, **given)
    ops.tf_entropy_mixture_decode_v2(data, **given, **limits)


def integer_arithmetic():
    affine = te.quant.Affine(0.5, 0, tf.int8)
    params = te.quant.conv_params(affine, te.quant.Affine([0.5, 1], 0, tf.int8), affine)
    x, filters = np.ones((1, 4, 4, 2), np.int8), np.ones((3, 3, 2, 2), np.int8)
    te.quant.conv2d(x, filters, np.int32([1, 2]), params)
    te.quant.conv2d_transpose(x, filters, np.int32([1, 2]), params, [1, 8, 8, 2], 2)
    model = keras.Sequential([keras.Input([4, 4, 2]), keras.layers.Conv2D(2, 3)])
    te.quant.convert(model, np.float32(x))(np.float32(x))


def portable_arithmetic():
    ops.tf_entropy_portable_map([FLOATS, FLOATS[0]], function="add")
    ops.tf_entropy_portable_compare(FLOATS, FLOATS[0], function="less")
    ops.tf_entropy_portable_cast(FLOATS, dtype=tf.int32)
    ops.tf_entropy_portable_einsum(FLOATS[None], FLOATS, equation="...mk,nk->...mn")
    ops.tf_entropy_portable_reduce(FLOATS, [1], function="mean", keep_dims=False)
    picks = np.int64([[0, 1], [-1, 1]])
    ops.tf_entropy_portable_resample(FLOATS, picks, [2.0, 1.0], function="quotient", axis=1)
    ops.tf_entropy_portable_scan(FLOATS, 1, function="sum", exclusive=False, reverse=False)
    ops.tf_entropy_portable_softmax(FLOATS, log=False)
    x, filters, shape = FLOATS[None], np.ones((2, 3, 3), np.float32), np.int64([1, 2, 3])
    for transposed in (False, True):
        options = {"strides": [2], "dilations": [1], "transposed": transposed}
        ops.tf_entropy_portable_conv(x, filters, np.int64([1]), shape, **options)


def compat_plain():
    compat = te.compat
    compat.pmf_to_quantized_cdf(FLOATS / 4, 4)
    compat.stochastic_round(FLOATS, 0.5, [1, 2])
    compat.run_length_decode(compat.run_length_encode(VALUES, 1, -1, True), [2, 3], 1, -1, True)
    compat.run_length_gamma_decode(compat.run_length_gamma_encode(VALUES), [2, 3])
    given = VALUES * 0, CDF[0], [4], [0], 4, 2
    compat.unbounded_index_range_decode(compat.unbounded_index_range_encode(VALUES, *given), *given)


def compat_handles():
    compat, lookup = te.compat, [-4, 0, 4, 9, 16]
    handle = compat.entropy_encode_channel(compat.create_range_encoder([2], lookup), VALUES)
    data = compat.entropy_encode_finalize(compat.entropy_encode_index(handle, VALUES * 0, VALUES))
    handle, _ = compat.entropy_decode_channel(
        compat.create_range_decoder(data, lookup), [3], tf.int32
    )
    handle, _ = compat.entropy_decode_index(handle, VALUES * 0, [3], tf.int32)
    compat.entropy_decode_finalize(handle)


def compat_models():
    index = ops.tf_entropy_table_numbers(tf.constant(FLOATS)[..., None], [1])
    model = tf.constant([-4, 0, 4, 9, 16]), tf.constant([0]), [index]
    strings = ops.tf_entropy_range_encode_units(VALUES, *model, 1)
    ops.tf_entropy_range_decode_units(strings, tf.constant([3]), *model, True)
    ops.tf_entropy_dither(tf.constant([2, 3]), VALUES, tf.constant([-0.25, 0.25]), 3)
    laplace = te.compat.LaplaceEntropyModel(1)
    laplace.decompress(laplace.compress(FLOATS), [3])


SAMPLES = [
    foundation,
    streams,
    floats_and_bare_strings,
    latents,
    slices,
    slices_with_arrays,
    step_encoder,
    step_decoder,
    passes,
    entropy_layers,
    latents_step_by_step,
    mixtures,
    integer_arithmetic,
    portable_arithmetic,
    compat_plain,
    compat_handles,
    compat_models,
]
