"""tensorflow-compression's classes, ops and `.tfci` files, with its names, values and bytes.

These formats hold no checksum, so damage can decode to wrong values with no error. Use `te.encode`
for new data.
"""

import sys as _sys

from tf_entropy._base import _needs_keras
from tf_entropy.compat._handle_ops import (
    create_range_decoder,
    create_range_encoder,
    entropy_decode_channel,
    entropy_decode_finalize,
    entropy_decode_index,
    entropy_encode_channel,
    entropy_encode_finalize,
    entropy_encode_index,
)
from tf_entropy.compat._packed_tensors import PackedTensors
from tf_entropy.compat._plain_ops import (
    pmf_to_quantized_cdf,
    range_decode,
    range_encode,
    run_length_decode,
    run_length_encode,
    run_length_gamma_decode,
    run_length_gamma_encode,
    stochastic_round,
    unbounded_index_range_decode,
    unbounded_index_range_encode,
)
from tf_entropy.compat._y4m import Y4MDataset

with _needs_keras.needing_keras(globals()):
    from tf_entropy.compat._math import (
        lower_bound,
        perturb_and_apply,
        round_st,
        soft_round,
        soft_round_conditional_mean,
        soft_round_inverse,
        upper_bound,
    )

with _needs_keras.needing_keras(globals()):
    from tf_entropy.compat._adapters import (
        MonotonicAdapter,
        RoundAdapter,
        SoftRoundAdapter,
        UniformNoiseAdapter,
    )
    from tf_entropy.compat._checkpoint import load_checkpoint
    from tf_entropy.compat._deep_factorized import DeepFactorized
    from tf_entropy.compat._distribution import (
        estimate_tails,
        lower_tail,
        quantization_offset,
        upper_tail,
    )
    from tf_entropy.compat._entropy_models import ContinuousBatchedEntropyModel
    from tf_entropy.compat._gdn import GDN
    from tf_entropy.compat._indexed_models import (
        ContinuousIndexedEntropyModel,
        LocationScaleIndexedEntropyModel,
    )
    from tf_entropy.compat._mixtures import (
        NoisyLogisticMixture,
        NoisyMixtureSameFamily,
        NoisyNormalMixture,
    )
    from tf_entropy.compat._priors import (
        NoisyDeepFactorized,
        NoisyLaplace,
        NoisyLogistic,
        NoisyNormal,
        NoisyRoundAdapter,
        NoisyRoundedDeepFactorized,
        NoisyRoundedNormal,
        NoisySoftRoundAdapter,
        NoisySoftRoundedDeepFactorized,
        NoisySoftRoundedNormal,
    )
    from tf_entropy.compat._run_length_models import LaplaceEntropyModel, PowerLawEntropyModel
    from tf_entropy.compat._small_layers import (
        IdentityInitializer,
        SoftRound,
        SoftRoundConditionalMean,
        same_padding_for_kernel,
    )
    from tf_entropy.compat._universal_models import (
        UniversalBatchedEntropyModel,
        UniversalIndexedEntropyModel,
    )
    from tf_entropy.layers._parameters import GDNParameter, Parameter, RDFTParameter
    from tf_entropy.layers._signal_conv import SignalConv1D, SignalConv2D, SignalConv3D

# That library also has its names in these four groups.
distributions = entropy_models = layers = ops = _sys.modules[__name__]

__all__ = [
    "GDN",
    "ContinuousBatchedEntropyModel",
    "ContinuousIndexedEntropyModel",
    "DeepFactorized",
    "GDNParameter",
    "IdentityInitializer",
    "LaplaceEntropyModel",
    "LocationScaleIndexedEntropyModel",
    "MonotonicAdapter",
    "NoisyDeepFactorized",
    "NoisyLaplace",
    "NoisyLogistic",
    "NoisyLogisticMixture",
    "NoisyMixtureSameFamily",
    "NoisyNormal",
    "NoisyNormalMixture",
    "NoisyRoundAdapter",
    "NoisyRoundedDeepFactorized",
    "NoisyRoundedNormal",
    "NoisySoftRoundAdapter",
    "NoisySoftRoundedDeepFactorized",
    "NoisySoftRoundedNormal",
    "PackedTensors",
    "Parameter",
    "PowerLawEntropyModel",
    "RDFTParameter",
    "RoundAdapter",
    "SignalConv1D",
    "SignalConv2D",
    "SignalConv3D",
    "SoftRound",
    "SoftRoundAdapter",
    "SoftRoundConditionalMean",
    "UniformNoiseAdapter",
    "UniversalBatchedEntropyModel",
    "UniversalIndexedEntropyModel",
    "Y4MDataset",
    "create_range_decoder",
    "create_range_encoder",
    "distributions",
    "entropy_decode_channel",
    "entropy_decode_finalize",
    "entropy_decode_index",
    "entropy_encode_channel",
    "entropy_encode_finalize",
    "entropy_encode_index",
    "entropy_models",
    "estimate_tails",
    "layers",
    "load_checkpoint",
    "lower_bound",
    "lower_tail",
    "ops",
    "perturb_and_apply",
    "pmf_to_quantized_cdf",
    "quantization_offset",
    "range_decode",
    "range_encode",
    "round_st",
    "run_length_decode",
    "run_length_encode",
    "run_length_gamma_decode",
    "run_length_gamma_encode",
    "same_padding_for_kernel",
    "soft_round",
    "soft_round_conditional_mean",
    "soft_round_inverse",
    "stochastic_round",
    "unbounded_index_range_decode",
    "unbounded_index_range_encode",
    "upper_bound",
    "upper_tail",
]
