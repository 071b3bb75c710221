"""tensorflow-compression's ops and `.tfci` files, with its names, argument orders and bytes.

These formats hold no checksum, so damage can decode to wrong values with no error. Use `te.encode`
for new data.
"""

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

__all__ = [
    "PackedTensors",
    "create_range_decoder",
    "create_range_encoder",
    "entropy_decode_channel",
    "entropy_decode_finalize",
    "entropy_decode_index",
    "entropy_encode_channel",
    "entropy_encode_finalize",
    "entropy_encode_index",
    "pmf_to_quantized_cdf",
    "range_decode",
    "range_encode",
    "run_length_decode",
    "run_length_encode",
    "run_length_gamma_decode",
    "run_length_gamma_encode",
    "stochastic_round",
    "unbounded_index_range_decode",
    "unbounded_index_range_encode",
]
