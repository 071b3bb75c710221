from tf_entropy.layers._layer import BaseLayer  # noqa: F401
