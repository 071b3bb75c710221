"""Entropy coding ops for TensorFlow: probability models to real bytes, and back."""

from tf_entropy import _loader, compat, layers, quant
from tf_entropy._cdf import pmf_to_quantized_cdf, quantize_pmf
from tf_entropy._compressed import CompressedTensor
from tf_entropy._loader import build_info
from tf_entropy._needs_keras import needing_keras
from tf_entropy._pack import pack, unpack
from tf_entropy._ragged import ragged_range
from tf_entropy._range_coder import range_decode, range_encode
from tf_entropy._slices import at
from tf_entropy._stepwise import StepDecoder, StepEncoder
from tf_entropy._stream import StreamInfo, decode, encode, stream_info
from tf_entropy._tables import Tables

with needing_keras(globals()):
    from tf_entropy._bounds import lower_bound
    from tf_entropy._portable import portable

__version__ = _loader.version()

__all__ = [
    "CompressedTensor",
    "StepDecoder",
    "StepEncoder",
    "StreamInfo",
    "Tables",
    "at",
    "build_info",
    "compat",
    "decode",
    "encode",
    "layers",
    "lower_bound",
    "pack",
    "pmf_to_quantized_cdf",
    "portable",
    "quant",
    "quantize_pmf",
    "ragged_range",
    "range_decode",
    "range_encode",
    "stream_info",
    "unpack",
]
