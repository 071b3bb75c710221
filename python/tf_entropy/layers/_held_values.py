"""Puts the `Tables` and `CompressedTensor`s that a layer holds into Keras's files.

Their own modules need TensorFlow alone, so the two classes get their Keras side here.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._private import variables_of
from tf_entropy._stream._compressed import CompressedTensor
from tf_entropy._tables import Tables
from tf_entropy.layers._keras import SavedByKeras, carry_in_weight_lists


class _SavedVariables(SavedByKeras):
    """Stores a string as its bytes, since HDF5 would end it at the first zero."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        carry_in_weight_lists()
        return super().__new__(cls)

    def _stored_arrays(self: Any) -> list[np.ndarray]:
        values = [each.numpy() for each in variables_of(self)]
        return [np.frombuffer(x, np.uint8) if isinstance(x, bytes) else x for x in values]

    def _restore_arrays(self: Any, arrays: list[np.ndarray]) -> None:
        if not arrays:  # A file of version 0.2, which kept tables in the layer's config alone.
            return
        variables = variables_of(self)
        if len(arrays) != len(variables):
            raise ValueError(f"only one of {self!r} and its saved counterpart has indexes or base")
        for variable, array in zip(variables, arrays, strict=True):
            value = array.tobytes() if variable.dtype == tf.string else array
            if hasattr(variable, "check_replaceable"):  # One from a SavedModel is plain.
                variable.check_replaceable(value)
            variable.assign(value)


for _class in (Tables, CompressedTensor):
    _class.__bases__ += (_SavedVariables,)
keras.saving.register_keras_serializable(package="tf_entropy")(Tables)
