"""Each rule of te.portable against NumPy in float64."""

import functools
import math

import numpy as np
import pytest
import scipy.special
import tensorflow as tf

import tf_entropy as te
from tf_entropy._portable._rules import RULES

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
raw, special = tf.raw_ops, scipy.special
SPECIALS = [0, -0.0, 1, -1, 0.5, -0.5, 2, 3, -3, 2.5, np.inf, -np.inf, np.nan]


def zero_with(factor, result):
    return np.where(factor == 0, 0, result)


# The op, its reference, and the most error in units of the last place.
UNARY = {
    "Abs": (np.abs, 0),
    "Acos": (np.arccos, 4),
    "Acosh": (np.arccosh, 4),
    "Asin": (np.arcsin, 4),
    "Asinh": (np.arcsinh, 4),
    "Atan": (np.arctan, 4),
    "Atanh": (np.arctanh, 4),
    "Ceil": (np.ceil, 0),
    "Cos": (np.cos, 2),
    "Cosh": (np.cosh, 4),
    "Elu": (lambda x: np.where(x < 0, np.expm1(x), x), 2),
    "Erf": (special.erf, 4),
    "Exp": (np.exp, 1),
    "Expm1": (np.expm1, 2),
    "Floor": (np.floor, 0),
    "Inv": (lambda x: 1 / x, 0),
    "IsFinite": (np.isfinite, 0),
    "IsInf": (np.isinf, 0),
    "IsNan": (np.isnan, 0),
    "LeakyRelu": (lambda x: np.where(x > 0, x, x * np.float32(0.2)), 0),
    "Log": (np.log, 1),
    "Log1p": (np.log1p, 2),
    "Neg": (np.negative, 0),
    "Reciprocal": (lambda x: 1 / x, 0),
    "Relu": (lambda x: np.maximum(x, 0), 0),
    "Relu6": (lambda x: np.clip(x, 0, 6), 0),
    "Rint": (np.rint, 0),
    "Round": (np.rint, 0),
    "Rsqrt": (lambda x: 1 / np.sqrt(x), 1),
    "Selu": (
        lambda x: 1.0507009873554805 * np.where(x < 0, 1.6732632423543772 * np.expm1(x), x),
        4,
    ),
    "Sigmoid": (lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))), 4),
    "Sign": (np.sign, 0),
    "Sin": (np.sin, 2),
    "Sinh": (np.sinh, 4),
    "Softplus": (lambda x: np.logaddexp(x, 0), 4),
    "Softsign": (lambda x: x / (np.abs(x) + 1), 1),
    "Sqrt": (np.sqrt, 0),
    "Square": (np.square, 0),
    "Tan": (np.tan, 4),
    "Tanh": (np.tanh, 4),
    "Erfc": (np.vectorize(math.erfc), 8),
}
BINARY = {
    "Add": (np.add, 0),
    "AddV2": (np.add, 0),
    "Atan2": (np.arctan2, 4),
    "Div": (np.divide, 0),
    "DivNoNan": (lambda x, y: zero_with(y, x / y), 0),
    "Equal": (np.equal, 0),
    "FloorMod": (np.mod, 0),
    "Greater": (np.greater, 0),
    "GreaterEqual": (np.greater_equal, 0),
    "Less": (np.less, 0),
    "LessEqual": (np.less_equal, 0),
    "Maximum": (np.maximum, 0),
    "Minimum": (np.minimum, 0),
    "Mod": (np.fmod, 0),
    "Mul": (np.multiply, 0),
    "MulNoNan": (lambda x, y: zero_with(y, x * y), 0),
    "NotEqual": (np.not_equal, 0),
    "Pow": (np.power, 4),
    "RealDiv": (np.divide, 0),
    "SquaredDifference": (lambda x, y: (x - y) ** 2, 2),
    "Sub": (np.subtract, 0),
    "TruncateMod": (np.fmod, 0),
    "Xdivy": (lambda x, y: zero_with(x, x / y), 0),
}


def arguments(dtype, seed):
    """Every pair of special values for seeds 0 and 1, and then numbers of all sizes."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    specials = np.array([*SPECIALS, info.smallest_subnormal, -info.tiny, info.max], dtype)
    pairs = np.meshgrid(specials, specials)[seed].ravel()
    sizes = [rng.uniform(-size, size, 2000) for size in (1e-3, 1, 4, 30, 120, 800)]
    any_bits = np.frombuffer(rng.bytes(2000 * info.bits // 8), dtype)
    return np.concatenate([pairs, *sizes, any_bits]).astype(dtype)


def call(name, *inputs):
    op = getattr(raw, name)
    return op(**dict(zip(op.__wrapped__.__code__.co_varnames, inputs, strict=False)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16])
def test_elementwise_functions(dtype):
    x, y = arguments(dtype, 0), arguments(dtype, 1)
    cases = {**UNARY, **BINARY}
    count = {name: 1 + (name in BINARY) for name in cases}
    results = te.portable(lambda *xy: {name: call(name, *xy[: count[name]]) for name in cases})(
        x, y
    )
    for name, (reference, most) in cases.items():
        found = results[name].numpy()
        true = reference(*np.float64([x, y])[: count[name]]).astype(found.dtype)
        wrong = (found != true) & ~(np.isnan(found) & np.isnan(true))
        if most:
            limit = min(most, 1) if dtype == np.float16 else most
            wrong &= ~(np.abs(np.float64(found) - true) <= limit * np.spacing(np.abs(true)))
        assert not wrong.any(), (name, x[wrong], y[wrong], found[wrong], true[wrong])
        nans = found[np.isnan(found)]
        assert nans.tobytes() == np.full_like(nans, np.nan).tobytes(), name


def selection(size, taps, stride, dilation, padding):
    """[window, tap, pixel]: 1 where the tap lies on the pixel."""
    span = (taps - 1) * dilation + 1
    if padding == "SAME":
        total = max((-(-size // stride) - 1) * stride + span - size, 0)
        padding = total // 2, total - total // 2
    before, after = (0, 0) if padding == "VALID" else padding
    starts = np.arange(-before, size + after - span + 1, stride)
    return np.float64((starts[:, None] + dilation * np.arange(taps))[..., None] == np.arange(size))


def windows(x, taps, strides, dilations=(1, 1, 1), padding="SAME"):
    """[batch, window axes, channels, tap axes]"""
    for axis, size in enumerate(taps):
        pad = padding if isinstance(padding, str) else padding[axis]
        picks = selection(x.shape[axis + 1], size, strides[axis], dilations[axis], pad)
        x = np.moveaxis(np.tensordot(x, picks, (axis + 1, 2)), -2, axis + 1)
    return x


def conv(x, w, *options):
    rank, groups = x.ndim - 2, x.shape[-1] // w.shape[-2]
    parts = zip(np.split(x, groups, -1), np.split(np.moveaxis(w, -2, 0), groups, -1), strict=True)
    products = [np.tensordot(windows(a, w.shape[:rank], *options), b, rank + 1) for a, b in parts]
    return np.concatenate(products, -1)


def conv_transpose(y, w, shape, *options):
    """The adjoint, from the convolution of each unit image."""
    units = conv(np.eye(np.prod(shape)).reshape(-1, *shape), w, *options)
    return (y.reshape(len(y), -1) @ units.reshape(len(units), -1).T).reshape(-1, *shape)


def pool(function, x, taps, strides, padding):
    inside = windows(np.ones_like(x), taps, strides, padding=padding) > 0
    values = np.where(inside, windows(x, taps, strides, padding=padding), np.nan)
    return function(values, tuple(range(-len(taps), 0)))


def resize(x, size, places):
    for axis in (1, 2):
        pixels = np.arange(x.shape[axis])
        at = places(np.arange(size[axis - 1]), x.shape[axis], size[axis - 1])
        x = np.apply_along_axis(functools.partial(np.interp, at, pixels), axis, x)
    return x


def batch_norm(op, training):
    def run(x, scale, offset, mean):
        known = ([], []) if training else (mean, mean * mean)
        return op(x=x, scale=scale, offset=offset, mean=known[0], variance=known[1],
                  epsilon=0.25, is_training=training)[0]  # fmt: skip

    def reference(x, scale, offset, mean):
        mean, variance = (x.mean((0, 1, 2)), x.var((0, 1, 2))) if training else (mean, mean * mean)
        return (x - mean) / np.sqrt(variance + 0.25) * scale + offset

    return run, reference, IMAGE, [4], [4], [4]


def both(make, *shapes):
    """A case that is written the same for TensorFlow and NumPy."""
    return functools.partial(make, tf), functools.partial(make, np), *shapes


def reduction(ours, theirs, axes):
    return lambda x: ours(x, axes, keepdims=True), lambda x: theirs(x, axes, keepdims=True), CUBE


def einsum(equation, *shapes):
    return both(lambda module, *xs: module.einsum(equation, *xs), *shapes)


def first(x):
    return np.moveaxis(x, -1, 1) if isinstance(x, np.ndarray) else tf.transpose(x, [0, 3, 1, 2])


def gradient(function, derivative):
    """Weighted by a second argument."""
    return (
        lambda x, g: tf.gradients(function(x), x, g)[0],
        lambda x, g: g * derivative(x),
        CUBE,
        CUBE,
    )


def pad_gradient(mode, margins, shape):
    """Each value gets the sum over its copies."""
    sources = np.pad(np.arange(math.prod(shape)).reshape(shape), margins, mode)
    return (
        lambda x, g: tf.gradients(tf.pad(x, margins, mode.upper()), x, g)[0],
        lambda x, g: np.bincount(sources.ravel(), g.ravel()).reshape(shape),
        shape,
        sources.shape,
    )


IMAGE, VOLUME, CUBE = [2, 7, 9, 4], [1, 4, 5, 3, 2], [5, 19, 3]
PADS = [[0, 0], [2, 1], [0, 3], [0, 0]]
nn, v1 = tf.nn, tf.compat.v1
ELU = gradient(nn.elu, lambda x: np.exp(x.clip(None, 0)))
SELU = gradient(nn.selu, lambda x: 1.05070098736 * np.where(x < 0, 1.67326324235 * np.exp(x), 1))
SOFTPLUS = gradient(nn.softplus, special.expit)

# A function, its reference, and the shapes of their normally distributed arguments.
CASES = [
    (lambda *xs: tf.add_n(xs), lambda *xs: sum(xs), CUBE, CUBE, CUBE),
    both(lambda m, x: m.argmax(m.round(x), 1), CUBE),
    both(lambda m, x: m.argmin(m.round(x), -1), CUBE),
    both(lambda m, x: m.sort(x, 1), CUBE),
    both(lambda m, x, y: (x // y), CUBE, [3]),
    (lambda x: tf.argsort(tf.round(x)), lambda x: np.argsort(x.round(), kind="stable"), [40]),
    both(lambda m, x, y: m.searchsorted(m.sort(m.round(x)), m.round(y), "left"), [20], [9]),
    both(lambda m, x, y: m.searchsorted(m.sort(m.round(x)), m.round(y), "right"), [20], [9]),
    (lambda x: tf.where(tf.round(x)), lambda x: np.argwhere(x.round()), CUBE),
    (tf.truncatediv, lambda x, y: np.trunc(x / y), CUBE, [3]),
    (lambda x: tf.cast(99 * x, tf.int8), lambda x: np.clip(np.trunc(99 * x), -128, 127), CUBE),
    (lambda x: tf.range(x, 9, 0.7), lambda x: np.arange(x, 9, 0.7), []),
    (lambda x: raw.ClipByValue(t=x, clip_value_min=-1, clip_value_max=0.5),
     lambda x: x.clip(-1, 0.5), CUBE),
    (lambda x, y: tf.math.xlogy(nn.relu(x), y * y),
     lambda x, y: x.clip(0) * np.log(y * y), [9], [9]),
    (lambda x, y: tf.math.xlog1py(x, y * y), lambda x, y: x * np.log1p(y * y), [9], [9]),
    (lambda x: tf.math.lgamma(4 * x), lambda x: special.gammaln(4 * x), CUBE),
    (lambda a, x: tf.math.igamma(abs(8 * a), abs(8 * x)),
     lambda a, x: special.gammainc(abs(8 * a), abs(8 * x)), CUBE, CUBE),
    (lambda a, x: tf.math.igammac(abs(8 * a), abs(8 * x)),
     lambda a, x: special.gammaincc(abs(8 * a), abs(8 * x)), CUBE, CUBE),
    (lambda a, b, x: tf.math.betainc(abs(8 * a), abs(b), abs(x) / 8),
     lambda a, b, x: special.betainc(abs(8 * a), abs(b), abs(x) / 8), CUBE, CUBE, CUBE),
    (lambda x: tf.scatter_nd([[1], [1]], x, [2]), lambda x: np.array([0, x.sum()]), [2]),
    (lambda x, y: tf.tensor_scatter_nd_add(x, [[1], [0]], y), lambda x, y: x + y[::-1], [2], [2]),
    reduction(tf.reduce_sum, np.sum, (0, 2)),
    reduction(tf.reduce_mean, np.mean, 1),
    reduction(tf.reduce_prod, np.prod, -1),
    reduction(tf.reduce_max, np.max, None),
    reduction(tf.reduce_min, np.min, 0),
    (lambda x: tf.cumsum(x, 1, exclusive=True, reverse=True),
     lambda x: x.sum(1, keepdims=True) - x.cumsum(1), CUBE),
    (lambda x: tf.math.cumprod(x, -1), lambda x: x.cumprod(-1), CUBE),
    (nn.softmax, lambda x: special.softmax(x, -1), [3, 700]),
    (nn.log_softmax, lambda x: special.log_softmax(x, -1), [3, 700]),
    (lambda a, b: raw.MatMul(a=a, b=b, transpose_a=True), lambda a, b: a.T @ b, [300, 7], [300, 5]),
    (lambda a, b: raw.BatchMatMul(x=a, y=b), np.matmul, [2, 3, 4], [2, 4, 5]),
    (lambda a, b: raw.BatchMatMulV3(x=a, y=b, Tout=a.dtype), np.matmul, [2, 1, 3, 4], [3, 4, 5]),
    (lambda a, b: tf.matmul(a, b, adjoint_b=True), lambda a, b: a @ b.T, CUBE, [8, 3]),
    einsum("bqhd,bkhd->bhqk", [2, 5, 3, 8], [2, 21, 3, 8]),
    einsum("abcd,cde->abe", [2, 5, 3, 8], [3, 8, 17]),
    einsum("...i,...i->...", [2, 1, 3], [4, 3]),
    einsum("iij->ji", [3, 3, 2]),
    einsum("ij,kl->li", [3, 4], [5, 6]),
    einsum("ik,kj->ij", [3, 0], [0, 2]),
    (lambda x, b: nn.bias_add(x, b), np.add, IMAGE, [4]),
    (lambda x, b: nn.bias_add(first(x), b, "NCHW"), lambda x, b: first(x + b), IMAGE, [4]),
    batch_norm(raw.FusedBatchNorm, False),
    batch_norm(raw.FusedBatchNormV2, True),
    batch_norm(raw.FusedBatchNormV3, False),
    (lambda x, w: nn.conv2d(x, w, [2, 3], "SAME"),
     lambda x, w: conv(x, w, [2, 3]), IMAGE, [4, 3, 2, 6]),
    (lambda x, w: nn.conv2d(x, w, 1, "VALID", dilations=[2, 3]),
     lambda x, w: conv(x, w, [1, 1], [2, 3], "VALID"), IMAGE, [3, 2, 4, 5]),
    (lambda x, w: nn.conv2d(first(x), w, [1, 2], [PADS[i] for i in (0, 3, 1, 2)], "NCHW"),
     lambda x, w: first(conv(x, w, [1, 2], [1, 1], PADS[1:])), IMAGE, [3, 2, 4, 5]),
    (lambda x, w: nn.conv3d(x, w, [1, 2, 1, 2, 1], "SAME"),
     lambda x, w: conv(x, w, [2, 1, 2]), VOLUME, [3, 2, 2, 2, 3]),
    (lambda x, w: nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
     lambda x, w: conv(x, w.reshape(3, 3, 1, 8), [2, 2]), IMAGE, [3, 3, 4, 2]),
    (lambda y, w: nn.conv2d_transpose(y, w, [2, 7, 8, 3], [2, 3], "SAME"),
     lambda y, w: conv_transpose(y, w, [7, 8, 3], [2, 3]), [2, 4, 3, 2], [5, 2, 3, 2]),
    (lambda y, w: nn.conv2d_transpose(y, w, [1, 7, 6, 3], 1, "VALID", dilations=2),
     lambda y, w: conv_transpose(y, w, [7, 6, 3], [1, 1], [2, 2], "VALID"),
     [1, 3, 4, 2], [3, 2, 3, 2]),
    (lambda y, w: nn.conv3d_transpose(y, w, VOLUME, 2, "SAME"),
     lambda y, w: conv_transpose(y, w, VOLUME[1:], [2, 2, 2]), [1, 2, 3, 2, 3], [3, 3, 2, 2, 3]),
    (lambda x: nn.max_pool2d(x, [3, 2], 2, "SAME"),
     lambda x: pool(np.nanmax, x, [3, 2], [2, 2], "SAME"), IMAGE),
    (lambda x: nn.avg_pool2d(x, [3, 4], [2, 1], "SAME"),
     lambda x: pool(np.nanmean, x, [3, 4], [2, 1], "SAME"), IMAGE),
    (lambda x: nn.max_pool3d(x, 2, 1, "VALID"),
     lambda x: pool(np.nanmax, x, [2] * 3, [1] * 3, "VALID"), VOLUME),
    (lambda x: nn.avg_pool3d(x, 2, 2, "VALID"),
     lambda x: pool(np.nanmean, x, [2] * 3, [2] * 3, "VALID"), VOLUME),
    (lambda x: tf.image.resize(x, [10, 4]),
     lambda x: resize(x, [10, 4], lambda i, old, new: (i + 0.5) * old / new - 0.5), IMAGE),
    (lambda x: v1.image.resize_bilinear(x, [3, 20], align_corners=True),
     lambda x: resize(x, [3, 20], lambda i, old, new: i * (old - 1) / (new - 1)), IMAGE),
    (lambda x: tf.image.resize(x, [21, 4], "nearest"),
     lambda x: resize(x, [21, 4], lambda i, old, new: (i + 0.5) * old // new), IMAGE),
    (lambda x: v1.image.resize_nearest_neighbor(x, [5, 17], align_corners=True),
     lambda x: resize(x, [5, 17], lambda i, old, new: (i * (old - 1) / (new - 1) + 0.5) // 1),
     IMAGE),
    gradient(nn.relu, lambda x: x > 0),
    gradient(lambda x: nn.relu6(4 * x), lambda x: 4 * ((x > 0) & (x < 1.5))),
    gradient(nn.leaky_relu, lambda x: np.where(x > 0, 1, 0.2)),
    ELU,
    SELU,
    SOFTPLUS,
    # Only some TensorFlow versions use these ops for the last three.
    (lambda x, g: raw.EluGrad(gradients=g, outputs=nn.elu(x)), *ELU[1:]),
    (lambda x, g: raw.SeluGrad(gradients=g, outputs=nn.selu(x)), *SELU[1:]),
    (lambda x, g: raw.SoftplusGrad(gradients=g, features=x), *SOFTPLUS[1:]),
    gradient(nn.softsign, lambda x: (1 + abs(x)) ** -2),
    gradient(tf.sigmoid, lambda x: special.expit(x) * special.expit(-x)),
    gradient(tf.tanh, lambda x: np.cosh(x) ** -2),
    gradient(tf.math.reciprocal, lambda x: -(x**-2)),
    gradient(lambda x: tf.sqrt(abs(x)), lambda x: np.sign(x) * abs(x) ** -0.5 / 2),
    gradient(lambda x: tf.math.rsqrt(abs(x)), lambda x: -np.sign(x) * abs(x) ** -1.5 / 2),
    gradient(lambda x: tf.concat([x[:2], 3 * x[2:]], 0), lambda x: np.c_[[1, 1, 3, 3, 3]][:, None]),
    pad_gradient("symmetric", [[0, 0], [3, 2], [1, 2]], [2, 3, 4]),
    pad_gradient("reflect", [[0, 0], [2, 0], [3, 2]], [1, 3, 4]),
]  # fmt: skip


@tf.autograph.experimental.do_not_convert
def run_cases(inputs):
    return [case[0](*each) for case, each in zip(CASES, inputs, strict=True)]


def inputs_of_cases():
    rng = np.random.default_rng(0)
    return [[np.array(rng.normal(size=shape), np.float32) for shape in case[2:]] for case in CASES]


def traced_cases(function, shape_of):
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec(shape_of(x)), inputs_of_cases())
    return tf.function(function, autograph=False).get_concrete_function(specs)


def test_other_ops():
    inputs = inputs_of_cases()
    known = traced_cases(te.portable(run_cases), np.shape)
    unknown = traced_cases(te.portable(run_cases), lambda x: [None] * x.ndim)
    results = zip(known(inputs), unknown(inputs), known.structured_outputs, strict=True)
    for number, (found, again, traced) in enumerate(results):
        true = CASES[number][1](*(x.astype(np.float64) for x in inputs[number]))
        assert found.shape == true.shape and traced.shape.is_compatible_with(true.shape), number
        np.testing.assert_allclose(found, true, 2e-6, 3e-7 * abs(true).max(), err_msg=str(number))
        np.testing.assert_array_equal(found, again, str(number), strict=True)


def test_every_rule_is_compared():
    used = {op.type for op in traced_cases(run_cases, np.shape).graph.get_operations()}
    assert not RULES.keys() - used - UNARY.keys() - BINARY.keys()


def test_long_sums_are_as_accurate_as_tensorflows():
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-1, 2, shape).astype(np.float32) for shape in [(40, 6000), (6000, 50)])
    wide = a.astype(np.float64)
    for function, true in [
        (tf.matmul, wide @ b),
        (lambda a, _: tf.reduce_sum(a, 1), wide.sum(1)),
        (lambda a, _: nn.softmax(a), special.softmax(wide, 1)),
    ]:
        ours, theirs = (np.std(f(a, b).numpy() - true) for f in (te.portable(function), function))
        assert ours < 2 * theirs


def test_the_power_of_minus_one_half_is_that_of_float64_rounded():
    every_fraction = np.arange(127 << 23, 129 << 23, dtype=np.uint32)
    every_exponent = np.arange(1, 255 << 23, 4099, dtype=np.uint32)
    x = np.concatenate([every_fraction, every_exponent]).view(np.float32)
    power = te.portable(lambda x: x**-0.5)
    assert np.array_equal(power(x), np.float32(1 / np.sqrt(np.float64(x))))
    special = np.float32([0, -0.0, np.inf, -np.inf, -1, np.nan])
    np.testing.assert_array_equal(power(special), [np.inf, np.inf, 0, 0, np.nan, np.nan])
