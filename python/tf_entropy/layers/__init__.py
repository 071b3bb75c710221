"""Keras layers."""

from tf_entropy._base import _needs_keras

with _needs_keras.needing_keras(globals()):
    from tf_entropy.layers import _held_values  # noqa: F401
    from tf_entropy.layers._bottleneck import EntropyBottleneck
    from tf_entropy.layers._conditional import (
        Conditional,
        GaussianConditional,
        LaplaceConditional,
        LogisticConditional,
    )
    from tf_entropy.layers._embedding import CompressedEmbedding
    from tf_entropy.layers._foundation import QuantizedCdf, RaggedRange
    from tf_entropy.layers._gdn import GDN
    from tf_entropy.layers._mixture import GaussianMixtureConditional, LogisticMixtureConditional
    from tf_entropy.layers._signal_conv import SignalConv1D, SignalConv2D, SignalConv3D
    from tf_entropy.quant._layers import IntegerConv2D, IntegerConv2DTranspose

__all__ = [
    "GDN",
    "CompressedEmbedding",
    "Conditional",
    "EntropyBottleneck",
    "GaussianConditional",
    "GaussianMixtureConditional",
    "IntegerConv2D",
    "IntegerConv2DTranspose",
    "LaplaceConditional",
    "LogisticConditional",
    "LogisticMixtureConditional",
    "QuantizedCdf",
    "RaggedRange",
    "SignalConv1D",
    "SignalConv2D",
    "SignalConv3D",
]
