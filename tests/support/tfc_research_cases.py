"""More cases in the manner of `tfc_cases`: the names that research code uses."""

import functools
import tempfile

import tensorflow as tf
from tfc_cases import by_number, each_of, numbers, positive, prior_of, signature, with_gradients


def settled(prior):
    for i, variable in enumerate(prior.trainable_variables):
        start = variable if "matrix" in variable.name else 0
        variable.assign(start + numbers(variable.shape, i) / 2)
    return prior


def distribution(tfc, name):
    if "DeepFactorized" in name:
        prior = settled(getattr(tfc, name)(batch_shape=[3]))
        return prior, by_number(prior.trainable_variables)
    shape = (3, 2) if "Mixture" in name else (3,)
    given = {"loc": numbers(shape, 4), "scale": 3 * positive(shape)}
    if "Mixture" in name:
        given["weight"] = tf.nn.softmax(numbers(shape, 6))
    given = {key: tf.Variable(value) for key, value in given.items()}
    return getattr(tfc, name)(**given), given


def members(tfc, name, of_base):
    prior, weights = distribution(tfc, name)
    prior, x = prior.base if of_base else prior, 2 * numbers((4, 3), 5)
    methods = ["log_prob", "prob"] * (not of_base or "Round" not in name)
    methods += ["cdf", "log_cdf", "survival_function", "log_survival_function"] * of_base
    results = with_gradients(lambda: [getattr(prior, m)(x) for m in methods], x=x, **weights)
    # The peer's searches stop some 1e-3 short.
    points = [tfc.lower_tail(prior, 0.01), tfc.upper_tail(prior, 0.01)]
    offset = tfc.quantization_offset(prior) + tf.zeros([3])
    return {**results, "tails": tf.round(points) + 0.0, "offset": tf.round(20 * offset) + 0.0}


def coded(model, y, given, needed):
    """`given` goes with the values, and `needed` with the strings."""
    strings = model.compress(y, *given)
    results = {"strings": strings, "decoded": model.decompress(strings, *needed)}
    results |= {"cdf": model.cdf, "cdf_offset": model.cdf_offset}
    y, indexes = tf.tanh(y) * 3, [x for x in given if x.dtype.is_floating]
    indexes = {"indexes": indexes[0]} if indexes else {}
    tf.random.set_seed(1)
    calls = with_gradients(lambda: (model(y, *given), model(y, *given, False)), y=y, **indexes)
    return results | calls


def universal_batched(tfc, shape, levels, expected_grads):
    model = tfc.UniversalBatchedEntropyModel(
        prior_of(tfc, "Logistic", shape),
        len(shape) + 1,
        True,
        expected_grads=expected_grads,
        num_noise_levels=levels,
    )
    return coded(model, 4 * numbers((2, 9, *shape), 5) ** 3, [], [[9]])


def with_channels(tfc, kind, axis, dtype, **options):
    def channel(i, number):
        return tf.gather(i, number, axis=axis)

    functions = {
        "loc": lambda i: channel(i, 0) * 0.37 + 0.11,
        "scale": lambda i: tf.exp(channel(i, 1) / 2 - 1),
    }
    if kind == "Continuous":
        options["channel_axis"] = axis
    model = getattr(tfc, f"{kind}IndexedEntropyModel")(
        tfc.NoisyLogistic, (2, 3), functions, 2, compression=True, **options
    )
    indexes = tf.cast(tf.stack([1 + 2 * numbers((2, 9, 3), i) for i in (1, 2)], axis), dtype)
    return coded(model, 4 * numbers((2, 9, 3)) ** 3, [indexes], [indexes])


def laplace_model(tfc, coding_rank, codes):
    model = tfc.entropy_models.LaplaceEntropyModel(coding_rank, 0.3, *codes)
    y = 2 * numbers((2, 4, 3)) ** 3
    strings = model.compress(y)
    decoded = model.decompress(strings, y.shape[3 - coding_rank :])
    return {**with_gradients(lambda: model(y), y=y), "strings": strings, "decoded": decoded}


def perturbed(tfc, noise, expected_grads):
    x, gain, u = numbers([8]), numbers([8], 1), tf.tanh(numbers([8], 2)) / 2

    def apply():
        given = {"u": {"u": u}, "sum": {"x_plus_u": x + u}, "drawn": {}}[noise]
        return tfc.perturb_and_apply(
            lambda x, a: a * tf.sin(3 * x), x, gain, expected_grads=expected_grads, **given
        )

    tf.random.set_seed(1)
    return with_gradients(apply, x=x, gain=gain)


def parameter(tfc, name, shape):
    options = {"minimum": 0.2, "offset": 0.1} if name == "GDN" else {}
    made = getattr(tfc, f"{name}Parameter")(numbers(shape), **options)
    weights = {x: getattr(made, x) for x in ("real", "imag", "variable") if hasattr(made, x)}
    return {**with_gradients(lambda: tf.convert_to_tensor(made), **weights), **weights}


def small_things(tfc):
    x = 2 * numbers([2, 4])
    layers = tfc.SoftRound(), tfc.SoftRound(3.0, True), tfc.SoftRoundConditionalMean(2.0)
    supports = range(1, 8)
    return {
        **with_gradients(lambda: [layer(x) for layer in layers], x=x),
        "kernel": tfc.IdentityInitializer(2)((2, 3, 2, 2), tf.float32),
        "padding": [
            tfc.same_padding_for_kernel(supports, corr, ups)
            for corr in (False, True)
            for ups in (None, [2] * 7, [3] * 7)
        ],
        "root": tf.round(
            10 * tfc.estimate_tails(lambda x: -tf.sinh(x), [-3.0, 2.0], [2], "float32")
        ),
    }


def video(tfc, header, size):
    with tempfile.NamedTemporaryFile() as file:
        frames = (b"FRAME\n" + bytes(range(i, i + size)) for i in (0, 100))
        file.write(f"YUV4MPEG2 {header}\n".encode() + b"".join(frames))
        file.flush()
        planes = tf.nest.flatten(list(tfc.Y4MDataset([file.name] * 2)))
    return by_number(planes)


def all_cases():
    both = [False, True]
    names = ["Normal", "Logistic", "Laplace", "DeepFactorized", "NormalMixture", "LogisticMixture"]
    names += [f"{a}Rounded{b}" for a in ("", "Soft") for b in ("Normal", "DeepFactorized")]
    for name in names:
        # The peer's upper tail of a mixture without noise cancels, so SciPy checks that one.
        of_base = [False] if "Mixture" in name else both
        yield from each_of(members, name=[f"Noisy{name}"], of_base=of_base)
    yield from each_of(universal_batched, shape=[(), (2, 2)], levels=[15], expected_grads=[False])
    yield universal_batched, {"shape": (3,), "levels": 4, "expected_grads": True}
    yield from each_of(with_channels, kind=["Continuous"], axis=[-1, 1], dtype=["float32"])
    options = {"axis": [-1], "dtype": ["float32", "int32"], "num_noise_levels": [4]}
    yield from each_of(with_channels, kind=["Universal"], **options)
    yield from each_of(laplace_model, coding_rank=[0, 2], codes=[(), (2, -1, True)])
    yield from each_of(perturbed, noise=["u", "sum", "drawn"], expected_grads=both)
    yield from each_of(parameter, name=["GDN", "RDFT"], shape=[(4, 2, 1), (3, 2, 1, 2)])
    yield small_things, {}
    yield video, {"header": "W4 H2 F30:1 Ip A1:1 C420jpeg XW=9", "size": 12}
    yield video, {"header": "C444 H1 W3", "size": 9}
    models = ["ContinuousIndexed", "UniversalBatched", "UniversalIndexed"]
    methods = ["", ".__call__", ".compress", ".decompress"]
    names = [f"Noisy{name}" for name in names]
    names += [f"{model}EntropyModel{method}" for model in models for method in methods]
    names += [f"{name}Adapter" for name in ("UniformNoise", "Monotonic", "Round", "SoftRound")]
    names += ["entropy_models.LaplaceEntropyModel", "DeepFactorized", "NoisyMixtureSameFamily"]
    names += ["GDNParameter", "RDFTParameter", "SoftRound", "SoftRoundConditionalMean"]
    names += ["IdentityInitializer", "perturb_and_apply", "same_padding_for_kernel", "Y4MDataset"]
    names += ["estimate_tails", "lower_tail", "upper_tail", "quantization_offset"]
    yield from each_of(signature, name=names)


RESEARCH_CASES = {
    " ".join([case.__name__, *map(str, options.values())]): functools.partial(case, **options)
    for case, options in all_cases()
}
