"""The uses of te.compat's rarer names, which join those of `public_uses`."""

import tempfile

import tensorflow as tf
from public_uses import use, with_gradient

from tf_entropy import compat

FLAT = {"num_filters": (), "init_scale": 1e6}  # Whatever its random bias.


@use
def compat_priors():
    unit = {"loc": 0.2, "scale": 1.0}
    normal, parts = compat.NoisyNormal(**unit).base, ([0.0, 2], 1.0, [0.4, 0.6])
    mixture = compat.NoisyNormalMixture(*parts)
    fixed = [
        compat.NoisyLogisticMixture(*parts),
        compat.NoisyMixtureSameFamily(
            mixture.mixture_distribution, mixture.base.components_distribution
        ),
        compat.NoisyRoundedNormal(**unit),
        compat.NoisySoftRoundedNormal(**unit),
        compat.NoisyRoundAdapter(normal),
        compat.NoisySoftRoundAdapter(normal, 2.0),
        compat.UniformNoiseAdapter(compat.SoftRoundAdapter(compat.RoundAdapter(normal), 1.0)),
    ]
    assert isinstance(fixed[2].base, compat.MonotonicAdapter)
    kinds = compat.NoisyRoundedDeepFactorized, compat.NoisySoftRoundedDeepFactorized
    learned = [kind(**{**FLAT, "init_scale": 1e4}) for kind in kinds]
    learned.append(compat.DeepFactorized(**FLAT))
    return lambda x: [
        [each.log_prob(x) for each in fixed],
        [tf.floor(each.log_prob(x)) for each in learned],
        [compat.lower_tail(normal, 0.1), compat.upper_tail(normal, 0.1)],
        [compat.quantization_offset(mixture), compat.estimate_tails(tf.asinh, x, [2, 3], x.dtype)],
    ]


@use
def compat_rarer_models():
    indexed = compat.NoisyNormal, [2], {"loc": lambda _: 0.0, "scale": lambda i: 1 + i[..., 0]}, 1
    models = [
        compat.ContinuousIndexedEntropyModel(*indexed, compression=True),
        compat.UniversalIndexedEntropyModel(*indexed, True, num_noise_levels=2),
    ]
    prior = compat.NoisyNormal(loc=0, scale=1)
    plain = [compat.UniversalBatchedEntropyModel(prior, 1, True), compat.LaplaceEntropyModel(1)]
    return lambda x: [
        [each.decompress(each.compress(x, x[..., None]), x[..., None]) for each in models],
        [each.decompress(each.compress(x), [3]) for each in plain],
    ]


@use
def compat_parameters():
    kernel = compat.RDFTParameter(compat.IdentityInitializer()((3, 1, 1)))
    root, layers = compat.GDNParameter([2.0]), (compat.SoftRound, compat.SoftRoundConditionalMean)
    layers = [kind() for kind in layers]
    assert isinstance(root, compat.Parameter)
    return lambda x: [
        [kernel(), root(), tf.constant(compat.same_padding_for_kernel([3], True))],
        [layer(x) for layer in layers],
        with_gradient(lambda x: compat.perturb_and_apply(tf.sin, x, u=0.25)[0], x),
    ]


@use(needs_eager_mode=True)
def compat_video():
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"YUV4MPEG2 W1 H1 C444\nFRAME\nabc")
        file.flush()
        frames = list(compat.Y4MDataset(file.name))
    return lambda x: [tf.identity(plane) for plane in frames[0]]
