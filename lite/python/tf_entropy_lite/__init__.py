"""tf-entropy without TensorFlow: NumPy arrays to the same bytes, and back."""

import importlib
import os
from typing import TYPE_CHECKING

from tf_entropy_lite import _native
from tf_entropy_lite._calls import DataLossError

# These load on first use, since the command line finishes a small file before NumPy has loaded.
_HOMES = {
    "Archive": "_archives.mapping",
    "Bottleneck": "_bottleneck",
    "CompressedTensor": "_compressed",
    "Conditional": "_conditional",
    "Mixture": "_mixture",
    "StepDecoder": "_stepwise",
    "StepEncoder": "_stepwise",
    "StreamInfo": "_stream",
    "Tables": "_tables",
    "decode": "_stream",
    "encode": "_stream",
    "load": "_archives.state",
    "open": "_archives.mapping",
    "pack": "_stream",
    "pmf_to_quantized_cdf": "_cdf",
    "save": "_archives.state",
    "stream_info": "_stream",
    "unpack": "_stream",
}

if TYPE_CHECKING:
    from tf_entropy_lite._archives.mapping import Archive, open
    from tf_entropy_lite._archives.state import load, save
    from tf_entropy_lite._bottleneck import Bottleneck
    from tf_entropy_lite._cdf import pmf_to_quantized_cdf
    from tf_entropy_lite._compressed import CompressedTensor
    from tf_entropy_lite._conditional import Conditional
    from tf_entropy_lite._mixture import Mixture
    from tf_entropy_lite._stepwise import StepDecoder, StepEncoder
    from tf_entropy_lite._stream import StreamInfo, decode, encode, pack, stream_info, unpack
    from tf_entropy_lite._tables import Tables
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Archive",
    "Bottleneck",
    "CompressedTensor",
    "Conditional",
    "DataLossError",
    "Mixture",
    "StepDecoder",
    "StepEncoder",
    "StreamInfo",
    "Tables",
    "decode",
    "encode",
    "load",
    "open",
    "pack",
    "pmf_to_quantized_cdf",
    "save",
    "stream_info",
    "unpack",
]
__version__ = _native.version()

if hasattr(os, "fork"):  # Python warns of forking a process that has threads.
    os.register_at_fork(before=_native.end_idle_threads)
