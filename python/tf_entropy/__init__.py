"""Entropy coding ops for TensorFlow: probability models to real bytes, and back."""
# ruff: noqa: F403

from tf_entropy import compat as compat
from tf_entropy import layers as layers
from tf_entropy import quant as quant
from tf_entropy._bounds import *
from tf_entropy._cdf import *
from tf_entropy._compressed import *
from tf_entropy._loader import build_info as build_info
from tf_entropy._ragged import *
from tf_entropy._range_coder import *
from tf_entropy._slices import *
from tf_entropy._stepwise import *
from tf_entropy._stream import *
from tf_entropy._tables import *
