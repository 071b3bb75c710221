"""The options of `SignalConv` and of `compat.GDN`, above all their `*_parameter`s.

A parameter is a constant, a variable, or a callable that computes the value from other variables.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import cast_to, one_of
from tf_entropy.layers._keras import as_keras_variable
from tf_entropy.layers._layer import BaseLayer

MOST_RDFT_TAPS = 4096
"""The transform is a dense matrix, whose size is the square of this."""


class LayerWithOptions(BaseLayer):
    """Its options can be assigned until it is built, and are then read as the constructor's are."""

    def _reader(self, name: str) -> Callable[[Any], Any] | None:
        """What checks and converts the option `name`, or None for any other attribute."""
        raise NotImplementedError

    def __setattr__(self, name: str, value: Any) -> None:
        if (read := self._reader(name)) is not None:
            if self.built:
                raise RuntimeError(f"{name} cannot be changed, since {self.name} is built")
            value = read(value)
            if isinstance(getattr(self, name, None), keras.Variable):
                delattr(self, name)  # It would stay among the weights.
        super().__setattr__(name, value)


def as_data_format(given: str) -> str:
    """`given`, if it is one of Keras's two."""
    return one_of(given, "data_format", "channels_last", "channels_first")


def as_parameter(given: Any) -> Any:
    """`given`, in a form that Keras trains if it is a variable, and does not wrap if a list."""
    if isinstance(given, tf.Variable):
        return as_keras_variable(given)
    return np.asarray(given) if isinstance(given, list | tuple) else given


def value_of(parameter: Any, dtype: str) -> tf.Tensor:
    """The parameter's current value."""
    return cast_to(parameter() if callable(parameter) else parameter, dtype)


def parameter_config(given: Any, name: str) -> Any:
    """A parameter argument for `get_config`. Only a constant means the same after loading."""
    if callable(given) or isinstance(given, keras.Variable):
        raise TypeError(
            f"{name} is a variable or a callable, which a .keras file cannot describe. Make the "
            "layer in the __init__ of your own model, or use save_weights."
        )
    return given if given is None or isinstance(given, str) else np.asarray(given).tolist()


class Parameter(keras.layers.Layer):
    """Weights that stand for a value in another form. Calling it gives the value."""

    def __init__(self, name: str, dtype: str) -> None:
        super().__init__(name=name, dtype=dtype)
        self.built = True

    def _weight(self, name: str, value: tf.Tensor) -> keras.Variable:
        return self.add_weight(
            name=name,
            shape=value.shape,
            initializer=lambda shape, dtype: tf.cast(value, dtype),
            autocast=False,
        )


class RdftKernel(Parameter):
    """A kernel that is trained as its orthonormal real Fourier transform over the spatial axes.

    `real` and `imag` have the shape `[inputs, filters, *frequencies]`.
    """

    def __init__(self, initializer: Any, shape: tuple[int, ...], dtype: str) -> None:
        super().__init__("kernel", dtype)
        self.kernel_shape = shape
        support = shape[:-2]
        spectrum_shape = (*shape[-2:], *support[:-1], support[-1] // 2 + 1)
        with tf.init_scope():
            taps = tf.reshape(initializer(shape, dtype=dtype), (math.prod(support), -1))
            real, imag = (
                tf.reshape(tf.matmul(taps, tf.constant(waves, dtype), True), spectrum_shape)
                for waves in _fourier_basis(support, inverse=False)
            )
        self.real, self.imag = self._weight("real", real), self._weight("imag", imag)

    def __call__(self) -> tf.Tensor:
        # At a kernel's size two products beat an FFT, and every device and compiler has them.
        bases = _fourier_basis(self.kernel_shape[:-2], inverse=True)
        even, odd = (
            tf.matmul(
                tf.constant(waves, part.dtype),
                tf.reshape(part.value, (-1, waves.shape[1])),
                transpose_b=True,
            )
            for waves, part in zip(bases, (self.real, self.imag), strict=True)
        )
        return tf.reshape(even + odd, self.kernel_shape)


@functools.lru_cache(maxsize=16)
def _fourier_basis(support: tuple[int, ...], inverse: bool) -> np.ndarray:
    """The waves of the real and of the imaginary parts, as `[2, taps, frequencies]`."""
    taps = np.indices(support).reshape(len(support), -1)
    frequencies = taps[:, taps[-1] <= support[-1] // 2]
    angles = 2 * np.pi * ((taps.T / support) @ frequencies % 1)
    waves: np.ndarray = np.stack([np.cos(angles), -np.sin(angles)])
    waves[abs(waves) < 1e-9] = 0  # So that parts with no effect get no gradient either.
    if inverse:  # Most frequencies also stand for their mirror images, which are not stored.
        waves *= np.where(2 * frequencies[-1] % support[-1] == 0, 1, 2)
    waves /= math.sqrt(math.prod(support))
    return waves
