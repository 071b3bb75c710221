"""Passes streams between TensorFlow versions: `write FOLDER` under each, then `read FOLDER`."""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_entropy as te


class StudentT(te.layers.Conditional):
    def log_cdf(self, x):
        root = tf.sqrt(2 + x * x)
        return -tf.math.log(root * (root - x))


random = np.random.RandomState(0)
indexes = random.randint(0, 3, (700, 900))
values = random.randint(-9, 10, indexes.shape) * 5**indexes
tables = te.Tables.gaussian([5, 25, 125])
y, scale = np.float32(values[None]), np.float32(5.0 ** (indexes[None] + 1))
symbols, pmf = indexes[0], np.float32(random.randint(1, 99, (900, 3)))
cdf = te.pmf_to_quantized_cdf(pmf, 12, normalize=True)
floats = np.float32(random.normal(size=(300, 200)))
parts = scale[..., None] * np.float32([1, 2]), np.float32([0, 1]), np.float32([0.5, 0.5])


def of_layer(layer, *inputs):
    return y, lambda: layer.compress(y, *inputs)[0], lambda data: layer.decompress([data], *inputs)


# For each format: the values, the writer and the reader.
FORMATS = {
    "stream": (
        values,
        lambda: te.encode(values, tables, indexes=indexes),
        lambda data: te.decode(data, tables, indexes=indexes),
    ),
    "fitted": (values, lambda: te.encode(values), te.decode),
    "floats": (floats, lambda: te.encode(floats), te.decode),
    "packed_bare": (
        symbols,
        lambda: te.pack([te.encode(symbols, tables, indexes=symbols, bare=True)], tag="tag"),
        lambda data: te.decode(
            te.unpack(data, tag="tag")[0], tables, indexes=symbols, shape=[900], bare=True
        ),
    ),
    "range": (
        symbols,
        lambda: te.range_encode(symbols, cdf, 12),
        lambda data: te.range_decode(data, [900], cdf, 12),
    ),
    "stepwise": (
        symbols,
        lambda: te.StepEncoder().put(symbols, pmf).finish(),
        lambda data: te.StepDecoder(data).get(pmf)[0],
    ),
    "conditional": of_layer(te.layers.GaussianConditional(), scale),
    "own_prior": of_layer(StudentT(), scale),
    "mixture": of_layer(te.layers.GaussianMixtureConditional(), *parts),
    "logistic_mixture": of_layer(te.layers.LogisticMixtureConditional(), *parts),
}

step, folder = sys.argv[1], Path(sys.argv[2])
folder.mkdir(parents=True, exist_ok=True)
for name, (expected, write, read) in FORMATS.items():
    own = folder / f"{name}-{tf.__version__}"
    if step == "write":
        own.write_bytes(write().numpy())
        continue
    files = sorted(folder.glob(f"{name}-*"))
    for file in files:
        assert np.array_equal(read(file.read_bytes()), expected), file
        assert file.read_bytes() == own.read_bytes(), file
    print(f"TensorFlow {tf.__version__} reads", *(file.name for file in files))
