"""Keras layers."""

from tf_entropy.layers._bottleneck import EntropyBottleneck
from tf_entropy.layers._conditional import (
    GaussianConditional,
    LaplaceConditional,
    LogisticConditional,
)
from tf_entropy.layers._embedding import CompressedEmbedding
from tf_entropy.layers._foundation import QuantizedCdf, RaggedRange
from tf_entropy.layers._gdn import GDN
from tf_entropy.layers._mixture import GaussianMixtureConditional
from tf_entropy.quant._layers import IntegerConv2D, IntegerConv2DTranspose

__all__ = [
    "GDN",
    "CompressedEmbedding",
    "EntropyBottleneck",
    "GaussianConditional",
    "GaussianMixtureConditional",
    "IntegerConv2D",
    "IntegerConv2DTranspose",
    "LaplaceConditional",
    "LogisticConditional",
    "QuantizedCdf",
    "RaggedRange",
]
