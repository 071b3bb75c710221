"""tensorflow-compression's classes, ops and `.tfci` files, with its names, values and bytes.

These formats hold no checksum, so damage can decode to wrong values with no error. Use `te.encode`
for new data.
"""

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

with _needs_keras.needing_keras(globals()):
    from tf_entropy.compat._math import (
        lower_bound,
        round_st,
        soft_round,
        soft_round_conditional_mean,
        soft_round_inverse,
        upper_bound,
    )

with _needs_keras.needing_keras(globals()):
    from tf_entropy.compat._checkpoint import load_checkpoint
    from tf_entropy.compat._entropy_models import (
        ContinuousBatchedEntropyModel,
        LocationScaleIndexedEntropyModel,
    )
    from tf_entropy.compat._gdn import GDN
    from tf_entropy.compat._power_law import PowerLawEntropyModel
    from tf_entropy.compat._priors import (
        NoisyDeepFactorized,
        NoisyLaplace,
        NoisyLogistic,
        NoisyNormal,
    )
    from tf_entropy.layers._signal_conv import SignalConv1D, SignalConv2D, SignalConv3D

__all__ = [
    "GDN",
    "ContinuousBatchedEntropyModel",
    "LocationScaleIndexedEntropyModel",
    "NoisyDeepFactorized",
    "NoisyLaplace",
    "NoisyLogistic",
    "NoisyNormal",
    "PackedTensors",
    "PowerLawEntropyModel",
    "SignalConv1D",
    "SignalConv2D",
    "SignalConv3D",
    "create_range_decoder",
    "create_range_encoder",
    "entropy_decode_channel",
    "entropy_decode_finalize",
    "entropy_decode_index",
    "entropy_encode_channel",
    "entropy_encode_finalize",
    "entropy_encode_index",
    "load_checkpoint",
    "lower_bound",
    "pmf_to_quantized_cdf",
    "range_decode",
    "range_encode",
    "round_st",
    "run_length_decode",
    "run_length_encode",
    "run_length_gamma_decode",
    "run_length_gamma_encode",
    "soft_round",
    "soft_round_conditional_mean",
    "soft_round_inverse",
    "stochastic_round",
    "unbounded_index_range_decode",
    "unbounded_index_range_encode",
    "upper_bound",
]
