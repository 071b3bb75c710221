"""Keras layers."""
# ruff: noqa: F403

from tf_entropy.layers._bottleneck import *
from tf_entropy.layers._conditional import *
from tf_entropy.layers._embedding import *
from tf_entropy.layers._foundation import *
from tf_entropy.layers._gdn import *
from tf_entropy.layers._integer_conv import *
from tf_entropy.layers._mixture import *
