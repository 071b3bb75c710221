"""Entropy coding ops for TensorFlow: probability models to real bytes, and back."""

from tf_entropy import _superseded, compat, layers, quant  # noqa: F401
from tf_entropy._base import _loader, _needs_keras
from tf_entropy._base._loader import build_info
from tf_entropy._coders import range_decode, range_encode
from tf_entropy._indexing._at import at
from tf_entropy._ragged import ragged_range
from tf_entropy._stepwise import StepDecoder, StepEncoder
from tf_entropy._stream import StreamInfo, decode, encode, stream_info
from tf_entropy._stream._compressed import CompressedTensor
from tf_entropy._stream._pack import pack, unpack
from tf_entropy._tables import Tables
from tf_entropy._tables._cdf import pmf_to_quantized_cdf, quantize_pmf

with _needs_keras.needing_keras(globals()):
    from tf_entropy._base._bounds import lower_bound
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
