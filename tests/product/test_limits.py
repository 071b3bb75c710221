"""Input past each limit of docs/reference/limits.md is refused, with memory and CPU time capped."""

import resource
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
from forged_streams import ONE, claiming
from harness import BAD_ARGUMENT, cap_memory, in_fresh_process

import tf_entropy as te

AFFINE = te.quant.Affine(1.0, 0, tf.int8)
PIXEL = np.ones((1, 1, 1, 1), np.int8)


def conv(x=PIXEL, filters=PIXEL, **options):
    params = te.quant.conv_params(AFFINE, AFFINE, AFFINE)
    return te.quant.conv2d(x, filters, None, params, **options)


def transposed(shape, strides):
    params = te.quant.conv_params(AFFINE, AFFINE, AFFINE)
    return te.quant.conv2d_transpose(PIXEL, PIXEL, None, params, shape, strides)


def convert(**options):
    model = keras.Sequential([keras.Input([1, 1, 1]), keras.layers.Conv2D(1, 1)])
    return te.quant.convert(model, np.float32(PIXEL), **options)


def bottleneck(channels, **options):
    layer, y = te.layers.EntropyBottleneck(**options), tf.zeros([1, channels])
    layer.build(y.shape)
    return layer.compress(y)


def mixture(y, components):
    ones = tf.ones(components)
    return te.layers.GaussianMixtureConditional().compress(y, ones, ones, ones)


CASES = [
    (lambda: te.at(tf.zeros([1] * 200))[(None,) * 60].get(), "254"),
    (lambda: te.range_decode(b"", [2**30, 2**30], [[[0, 1, 2]]], 1), "memory"),
    (lambda: te.pmf_to_quantized_cdf([1.0], 25), "precision"),
    (lambda: te.pmf_to_quantized_cdf(tf.ones(2**20 + 1), 20), "symbols"),
    (lambda: te.ragged_range(np.int64(2**31), row_splits_dtype=tf.int32), "values"),
    (lambda: te.ragged_range(0.0, 1e15), "memory"),
    (lambda: te.range_encode([0], [[0, 1, 2]], 17), "precision"),
    (lambda: te.range_encode([32768], [[0, 1, 2]], 1), "int16"),
    (lambda: te.Tables.gaussian(tf.ones(32769)), "32768"),
    (lambda: te.Tables.gaussian(tf.fill([32768], 1e4)), "16777216"),
    (lambda: te.encode([1], indexes=32768), "32767"),
    (lambda: te.encode([2**31], ONE), "int32"),
    (lambda: te.encode(tf.zeros([2**40, 0], tf.int8), batch_dims=1), "memory"),
    (lambda: te.decode(claiming(2**30 + 1), ONE), "max_elements"),
    (lambda: te.CompressedTensor(claiming(2**30 + 1), ONE)[0], "max_elements"),
    (lambda: te.at([1])[(None,) * 65].get(), "64"),
    (lambda: conv(strides=2**20 + 1), "1048576"),
    (lambda: conv(dilations=2**20 + 1), "1048576"),
    (lambda: conv(tf.zeros([0, 2**40 + 1, 1, 1], tf.int8)), "height and width"),
    (lambda: transposed([1, 2**20, 2**20, 1], 2**20), "memory"),
    (lambda: conv(filters=np.full((400, 400, 1, 1), 127, np.int8)), "overflow"),
    (lambda: convert(activation_dtype="int8", index_count=257), "index_count"),
    (lambda: convert(index_count=32769), "index_count"),
    (lambda: te.layers.GaussianConditional((1e-4, 1)), "scale_range"),
    (lambda: te.layers.GaussianConditional().compress([[3e9]], 1.0), "int32"),
    (lambda: bottleneck(32768), "channels|tables"),
    (lambda: bottleneck(1, filters=[3] * 9), "filters"),
    (lambda: bottleneck(1, filters=[33]), "filters"),
    (lambda: mixture([[0.0]], 1025), "1024"),
    (lambda: mixture(tf.zeros([2**24 + 1, 0]), 1), "16777216"),
    (lambda: te.StepEncoder().put(0, tf.ones(2**24 + 1)), "16777216"),
    (lambda: te.StepEncoder().put(0, np.float64([1e301])), "sum"),
    (lambda: te.StepEncoder([2**24 + 1]), "16777216"),
    (lambda: te.compat.create_range_encoder([2**24 + 1], [1, 0, 1, 2]), "16777216"),
]


def refuse_all():
    cap_memory(2**30)
    for call, message in CASES:
        # The process ends if one case takes this much CPU time.
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 20, -1))
        with pytest.raises(BAD_ARGUMENT, match=message):
            call()
    with pytest.raises(tf.errors.ResourceExhaustedError):
        te.decode(claiming(2**29), ONE)
    return te.decode(te.encode([5])).numpy().tolist()


def test_input_past_each_limit_is_refused():
    assert in_fresh_process(refuse_all) == [5]
