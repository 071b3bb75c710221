"""The base of all our Keras layers."""

from typing import Any

from tf_entropy.layers._keras import LayerBuiltOnce
from tf_entropy.layers._keras_state import in_legacy_keras

NEEDS_KERAS_3 = (
    "tf-entropy's layers need Keras 3. Build the model with `import keras`, not with tf_keras, "
    "which is also what `tf.keras` means under TF_USE_LEGACY_KERAS=1."
)


class BaseLayer(LayerBuiltOnce):
    """Refuses a Keras 2 model, which would not train or save its weights, nor pass `training`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if in_legacy_keras((args, kwargs)):
            raise TypeError(f"'{self.name}' is used in a Keras 2 model, but {NEEDS_KERAS_3}")
        return super().__call__(*args, **kwargs)
