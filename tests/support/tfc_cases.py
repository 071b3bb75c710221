"""Uses of tensorflow-compression's classes that run under that library and under ours.

A case takes either as `tfc`, and returns tensors by name. tests/peer/record.py stores the peer's.
"""

import functools
import inspect
import itertools
import random

import numpy as np
import tensorflow as tf

layers = tf.keras.layers


def numbers(shape, seed=0, dtype="float32"):
    """Gaussian values. NumPy has frozen this generator."""
    return tf.constant(np.random.RandomState(seed).standard_normal(tuple(shape)), dtype)


def positive(shape, dtype="float32"):
    return abs(numbers(shape, 3, dtype)) / 2 + 0.1


def with_gradients(function, **sources):
    """The results of `function()`, and the gradients of a random sum of them."""
    with tf.GradientTape() as tape:
        tape.watch([each for each in sources.values() if isinstance(each, tf.Tensor)])
        results = tf.nest.flatten(function())
        total = sum(tf.reduce_sum(tf.cast(y, "float32") * numbers(y.shape, 9)) for y in results)
    gradients = tape.gradient(total, list(sources.values()), unconnected_gradients="zero")
    named = {f"d {name}": each for name, each in zip(sources, gradients, strict=True)}
    return {**{f"result {i}": y for i, y in enumerate(results)}, **named}


def as_json(results):
    """Of a long float tensor, a few random projections stand for the values."""
    stored = {}
    for name, result in results.items():
        tensor = tf.convert_to_tensor(result)
        values = np.ravel(tensor)
        if tensor.dtype == tf.string:
            values = [each.hex() for each in values]
        elif tensor.dtype.is_floating:
            if values.size > 24:
                directions = np.random.RandomState(1).standard_normal((4, values.size))
                values = directions @ values / np.sqrt(values.size)
            values = [float(f"{each:.7g}") for each in values]
        stored[name] = [tensor.dtype.name, tensor.shape.as_list(), np.array(values).tolist()]
    return stored


def signal_conv(tfc, rank, channels_first, **options):
    layer = getattr(tfc, f"SignalConv{rank}D")(
        2,
        data_format="channels_first" if channels_first else "channels_last",
        kernel_initializer=lambda shape, dtype: numbers(shape, 1),
        bias_initializer=lambda shape, dtype: numbers(shape, 2),
        **options,
    )
    x = numbers((2, *(7, 6, 5)[:rank], 3))
    order = [0, rank + 1, *range(1, rank + 1)] if channels_first else list(range(rank + 2))
    layer.build(tf.transpose(x, order).shape)
    kernel = layer.kernel_parameter
    is_rdft = options["kernel_parameter"] == "rdft"
    weights = {"real": kernel.real, "imag": kernel.imag} if is_rdft else {"kernel": kernel}
    if options["use_bias"]:
        weights["bias"] = layer.bias_parameter

    def apply():
        return tf.transpose(layer(tf.transpose(x, order)), np.argsort(order))

    if is_rdft and rank == 3:  # The peer has no gradient for this transform.
        return {"y": apply(), **weights}
    return with_gradients(apply, x=x, **weights)


def signal_conv_options():
    """Every combination of what decides the alignment, with the other options drawn at random."""
    draw = random.Random(0)
    supports = {1: [1, 2, 3, 4, 5], 2: [(3, 5), (4, 2), (1, 4)], 3: [(3, 1, 3), (2, 3, 4)]}
    strides = {
        1: [(1, 1), (2, 1), (3, 1), (1, 2), (1, 3), (2, 3)],
        2: [(1, 1), (2, 1), ((3, 2), 1), (1, 2), (1, (2, 3)), ((1, 2), (3, 2))],
        3: [((2, 1, 2), 1), (1, (2, 3, 1)), (2, 2)],
    }
    for rank, padding in itertools.product(supports, ["valid", "same_zeros", "same_reflect"]):
        for support, (down, up), corr in itertools.product(supports[rank], strides[rank], [0, 1]):
            yield {
                "rank": rank,
                "padding": padding,
                "kernel_support": support,
                "strides_down": down,
                "strides_up": up,
                "corr": bool(corr),
                "extra_pad_end": draw.choice([None, False, True]),
                "channel_separable": rank < 3 and draw.random() < 0.2,
                "channels_first": draw.random() < 0.3,
                "use_bias": draw.random() < 0.3,
                "use_explicit": draw.random() < 0.7,
                "kernel_parameter": draw.choice(["rdft", "variable"]),
            }


def regularized_conv(tfc, kernel_parameter):
    layer = tfc.SignalConv2D(
        2,
        3,
        use_bias=True,
        activation="tanh",
        kernel_parameter=kernel_parameter,
        kernel_initializer=lambda shape, dtype: numbers(shape, 1),
        bias_initializer="ones",
        kernel_regularizer=tf.keras.regularizers.L1(0.1),
        bias_regularizer=tf.keras.regularizers.L2(0.5),
    )
    return {"y": layer(numbers((1, 4, 4, 2))), "loss": sum(layer.losses), "kernel": layer.kernel}


def given_kernel(tfc, form):
    kernel, bias = numbers((3, 2, 2), 1), numbers([2], 2)
    wrap = {"tensor": tf.identity, "variable": tf.Variable, "callable": lambda x: lambda: 2 * x}
    given = {"kernel_parameter": wrap[form](kernel), "bias_parameter": wrap[form](bias)}
    layer = tfc.SignalConv1D(2, 3, use_bias=True, **given)
    return {"y": layer(numbers((1, 6, 2))), "weights": len(layer.trainable_weights)}


def gdn(tfc, shape=(2, 3, 3), spread=True, **options):
    if spread:
        options = {"gamma_initializer": lambda shape, dtype: positive(shape), **options}
        for name, value in {"alpha": 1.5, "beta": 0.7, "epsilon": 0.8}.items():
            options[f"{name}_initializer"] = tf.keras.initializers.Constant(value)
    layer, x = tfc.GDN(**options), numbers(shape)
    layer.build(x.shape)
    parameters = {
        x: getattr(layer, f"{x}_parameter") for x in ("alpha", "beta", "gamma", "epsilon")
    }
    roots = {name: each.variable for name, each in parameters.items() if hasattr(each, "variable")}
    if spread and "gamma" in roots:  # Some fall below their bound.
        roots["gamma"].assign(roots["gamma"] - 0.6)
    values = {name: getattr(layer, name) for name in parameters}
    return {**with_gradients(lambda: layer(x), x=x, **roots), **values}


def prior_of(tfc, family, shape=(3,), dtype="float32", **options):
    if family != "DeepFactorized":
        loc, scale = tf.Variable(numbers(shape, 4, dtype)), tf.Variable(3 * positive(shape, dtype))
        return getattr(tfc, f"Noisy{family}")(loc=loc, scale=scale)
    prior = tfc.NoisyDeepFactorized(batch_shape=shape, dtype=tf.as_dtype(dtype), **options)
    for i, variable in enumerate(prior.trainable_variables):
        start = variable if "matrix" in variable.name else 0
        variable.assign(start + numbers(variable.shape, i, dtype) / 2)
    return prior


def by_number(variables):
    return {str(i): each for i, each in enumerate(variables)}


def density(tfc, family, shape=(3,), reach=3, dtype="float32", **options):
    prior = prior_of(tfc, family, shape, dtype, **options)
    x = reach * numbers((4, *shape), 5, dtype)
    weights = by_number(prior.trainable_variables)
    results = with_gradients(lambda: (prior.log_prob(x), prior.prob(x)), x=x, **weights)
    return {**results, "batch": prior.batch_shape_tensor()}


def batched(tfc, family, training, shape=(3,), coding_rank=2, **options):
    prior = prior_of(tfc, family, shape)
    model = tfc.ContinuousBatchedEntropyModel(prior, coding_rank, **options)
    y = 3 * numbers((2, 4, *shape), 5)
    tf.random.set_seed(1)
    return with_gradients(lambda: model(y, training), y=y, **by_number(prior.trainable_variables))


def batched_strings(tfc, family, shape=(3,), coding_rank=2, **options):
    model = tfc.ContinuousBatchedEntropyModel(
        prior_of(tfc, family, shape), coding_rank, compression=True, **options
    )
    y = 4 * numbers((2, 4, *shape), 5) ** 3
    strings = model.compress(y)
    decoded = model.decompress(strings, y.shape[y.shape.rank - coding_rank : 2])
    tables = {"cdf": model.cdf, "cdf_offset": model.cdf_offset, "count": len(model.get_weights())}
    return {"strings": strings, "decoded": decoded, "quantized": model.quantize(y), **tables}


def indexed_model(tfc, family, **options):
    return tfc.LocationScaleIndexedEntropyModel(
        getattr(tfc, f"Noisy{family}"), 6, lambda i: tf.exp(i / 2 - 1), 2, **options
    )


def indexed(tfc, family, training, with_loc, **options):
    model = indexed_model(tfc, family, **options)
    y, indexes, loc = 2 * numbers((2, 4, 3)), 3 + 3 * numbers((2, 4, 3), 1), numbers((2, 4, 3), 2)
    tf.random.set_seed(1)
    arguments = y, indexes, loc if with_loc else None, training
    return with_gradients(lambda: model(*arguments), y=y, indexes=indexes, loc=loc)


def indexed_strings(tfc, family, with_loc, **options):
    model = indexed_model(tfc, family, compression=True, **options)
    y, indexes = 4 * numbers((2, 4, 3)) ** 3, 3 + 3 * numbers((2, 4, 3), 1)
    loc = numbers((3,), 2) if with_loc else None
    strings = model.compress(y, indexes, loc)
    values = {"decoded": model.decompress(strings, indexes, loc), "rounded": model.quantize(y, loc)}
    return {"strings": strings, "cdf": model.cdf, "cdf_offset": model.cdf_offset, **values}


def power_law(tfc, coding_rank, **options):
    model, y = tfc.PowerLawEntropyModel(coding_rank, **options), numbers((2, 4, 3)) ** 3
    strings = model.compress(y)
    decoded = model.decompress(strings, y.shape[3 - coding_rank :])
    return {**with_gradients(lambda: model(y), y=y), "strings": strings, "decoded": decoded}


def function(tfc, name, second, **options):
    x = tf.concat([2 * numbers([16]), [-1.5, -1, 0, 0.25, 0.5, 2.5]], 0)
    if second is None:
        return with_gradients(lambda: getattr(tfc, name)(x), x=x)
    second = tf.constant(second, tf.float32)
    return with_gradients(lambda: getattr(tfc, name)(x, second, **options), x=x, second=second)


def signature(tfc, name):
    """Each parameter's name and default. Keras's initializers have no stable `repr`."""
    found = functools.reduce(getattr, name.split("."), tfc)
    parameters = inspect.signature(found.__init__ if inspect.isclass(found) else found).parameters
    listed = [
        key
        if key == "gamma_initializer" or each.default is each.empty
        else f"{key}={each.default!r}"
        for key, each in parameters.items()
    ]
    return {"parameters": ", ".join(listed)}


def each_of(case, **choices):
    for chosen in itertools.product(*choices.values()):
        yield case, dict(zip(choices, chosen, strict=True))


def all_cases():
    both, scaled = [False, True], ["Normal", "Logistic", "Laplace"]
    families = [*scaled, "DeepFactorized"]
    yield from ((signal_conv, options) for options in signal_conv_options())
    yield from each_of(regularized_conv, kernel_parameter=["rdft", "variable"])
    yield from each_of(given_kernel, form=["tensor", "variable", "callable"])
    exponents = {"alpha_parameter": [1, 2, 1.5, None], "epsilon_parameter": [1, 0.5, 0.7, None]}
    yield from each_of(gdn, inverse=both, rectify=[True], **exponents)
    yield from each_of(gdn, alpha_parameter=[1, 2, 3], epsilon_parameter=[1, 0.5])
    shapes = [(2, 3), (2, 3, 4), (1, 2, 3, 4)]
    yield from each_of(gdn, shape=shapes, data_format=["channels_last", "channels_first"])
    yield from each_of(gdn, spread=[False], alpha_parameter=[1, None], epsilon_parameter=[1, None])
    yield gdn, {"shape": (1, 2, 2, 3, 2), "data_format": "channels_first"}
    yield gdn, {"beta_parameter": [1.0, 2.0, 3.0], "gamma_parameter": [[0.1, 0.2, 0.3]] * 3}
    yield from each_of(density, family=families, shape=[(), (3,), (2, 2)], reach=[3, 20])
    yield from each_of(density, family=families, dtype=["float64"])
    yield from each_of(density, family=families[3:], num_filters=[(), (2, 4, 1)], init_scale=[2])
    yield from each_of(batched, family=families, training=both, expected_grads=both)
    for extra in [
        {"offset_heuristic": False},
        {"quantization_offset": [0.25, -0.5, 0.0]},
        {"laplace_tail_mass": 0.01},
        {"shape": (), "coding_rank": 0},
        {"shape": (2, 2), "coding_rank": 3},
    ]:
        choices = {name: [value] for name, value in extra.items()}
        yield from each_of(batched, family=families[::3], training=both, **choices)
        yield from each_of(batched_strings, family=["Logistic"], **choices)
    yield from each_of(batched_strings, family=scaled, stateless=both)
    yield batched_strings, {"family": "Normal", "tail_mass": 1e-4, "range_coder_precision": 16}
    yield batched_strings, {"family": "DeepFactorized", "offset_heuristic": False}
    yield from each_of(indexed, family=scaled, training=both, with_loc=both)
    options = {"expected_grads": both, "laplace_tail_mass": [0, 0.1], "with_loc": [True]}
    yield from each_of(indexed, family=["Normal"], training=[True], **options)
    yield from each_of(indexed_strings, family=scaled, with_loc=both)
    yield from each_of(power_law, coding_rank=[0, 1, 2, 3], alpha=[0.01, 2])
    gradients = ["identity_if_towards", "identity", "disconnected"]
    yield from each_of(
        function, name=["lower_bound", "upper_bound"], second=[0.25], gradient=gradients
    )
    yield from each_of(function, name=["round_st"], second=[None, 0.3])
    soft = ["soft_round", "soft_round_inverse", "soft_round_conditional_mean"]
    yield from each_of(function, name=soft, second=[0, 1e-4, 0.5, 4])
    methods = ["", ".__call__", ".quantize", ".compress", ".decompress"]
    models = ["ContinuousBatched", "LocationScaleIndexed", "PowerLaw"]
    names = [f"{model}EntropyModel{method}" for model in models for method in methods]
    names += ["SignalConv1D", "SignalConv2D", "SignalConv3D", "GDN", "lower_bound", "upper_bound"]
    yield from each_of(signature, name=[*names, "round_st", *soft])


CASES = {
    " ".join([case.__name__, *map(str, options.values())]): functools.partial(case, **options)
    for case, options in all_cases()
}


class Gain(layers.Layer):
    def build(self, input_shape):
        self.gain = self.add_weight(name="another_name", shape=input_shape[-1:])

    def call(self, x):
        return x * self.gain


class Medley(tf.keras.Model):
    """Holds weights in each way that models do."""

    def __init__(self, tfc, width=2):
        super().__init__()
        x = tf.keras.Input((None, None, width))
        left, right = layers.Conv2D(width, 1)(x), layers.Conv2D(width, 1)(x)
        joined = layers.BatchNormalization()(layers.Subtract()([left, layers.ReLU()(right)]))
        self.functional = tf.keras.Model(x, layers.DepthwiseConv2D(1)(joined))
        gdn = tfc.GDN(rectify=True, alpha_parameter=None, epsilon_parameter=None)
        first = tfc.SignalConv2D(width, (4, 3), padding="same_reflect", activation=gdn)
        self.listed = [first, layers.Conv2DTranspose(width, 1), layers.PReLU(shared_axes=[1, 2])]
        self.named = {"gain": Gain(), "dense": layers.Dense(width)}
        self.chain = tf.keras.Sequential([layers.Lambda(tf.tanh), layers.Dense(width), Gain()])
        self.again = first
        self.log_scale = tf.Variable(tf.zeros([width]))
        prior = tfc.NoisyLogistic(loc=tf.Variable(tf.zeros([width])), scale=2.0)
        self.entropy_model = tfc.ContinuousBatchedEntropyModel(prior, 3)
        self.rate = tf.keras.metrics.Mean()
        self(tf.ones((1, 4, 4, width)))

    def call(self, x):
        for layer in [self.functional, *self.listed, *self.named.values(), self.chain, self.again]:
            x = x + layer(x) / 4
        return x, self.entropy_model(x * tf.exp(self.log_scale), training=False)[1]


def photos(count, size, seed=0):
    """Smooth random images."""
    return tf.sigmoid(tf.image.resize(numbers((count, size // 8, size // 8, 3), seed), [size] * 2))


class Shift(layers.Layer):
    """Under Keras 2, the name of a weight that is made this early does not tell its layer."""

    def __init__(self):
        super().__init__()
        self.shift = self.add_weight(name="shift", shape=[1])

    def call(self, x):
        return tf.tanh(x + self.shift)


def functional_models(as_layer):
    """`as_layer` wraps each function of tensors. Keras 2 makes a layer of each op in it."""

    def heads(first, second):
        x = tf.keras.Input([1])
        shared = layers.Dense(1)(x)
        mean = as_layer(tf.tanh)(first(shared))
        scale = as_layer(lambda v: tf.nn.softplus(v) + 0.11)(second(shared))
        return tf.keras.Model(x, [mean, scale])

    def block():
        return tf.keras.Sequential([layers.Dense(1, "tanh"), layers.Dense(1)])

    x, late, early = tf.keras.Input([1]), Shift(), Shift()
    return {
        "counted": heads(layers.Dense(1), layers.Dense(1)),
        "named": heads(layers.Dense(1, name="mean"), layers.Dense(1, name="deviation")),
        "nested": heads(block(), block()),
        "chained": tf.keras.Model(x, late(early(x))),
        "normalized": tf.keras.Model(x, layers.Normalization()(x)),
        "nameless": heads(Shift(), Shift()),
    }
