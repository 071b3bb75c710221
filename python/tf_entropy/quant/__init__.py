"""Integer-exact networks, whose outputs are the same on every machine."""

from tf_entropy._base import _needs_keras
from tf_entropy.quant._conv import conv2d, conv2d_transpose
from tf_entropy.quant._params import Affine, ConvParams, conv_params

with _needs_keras.needing_keras(globals()):
    from tf_entropy.quant._model import convert

__all__ = ["Affine", "ConvParams", "conv2d", "conv2d_transpose", "conv_params", "convert"]
