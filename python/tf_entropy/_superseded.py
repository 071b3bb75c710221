"""Names that nothing writes any more, but that users' stored files hold."""

import sys

import tensorflow as tf

from tf_entropy._stream import _compressed

# The ops of tf_ops/superseded_ops.cc.
for _op in ("ScaleIndexes", "RestoreLatents", "MixtureEncode", "MixtureDecode"):
    tf.no_gradient(f"TfEntropy>{_op}")

# Where the first release's pickles look for `CompressedTensor`.
sys.modules["tf_entropy._compressed"] = _compressed
