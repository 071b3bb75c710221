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

from tf_entropy._base._convert import TensorLike, cast_to, one_of
from tf_entropy.layers._gdn import from_root
from tf_entropy.layers._keras import LayerOfAnyVariables, Module, as_keras_variable, is_variable
from tf_entropy.layers._keras_state import KERAS_2, refuse_keras_3, tf_keras
from tf_entropy.layers._layer import BaseLayer

MOST_RDFT_TAPS = 4096
"""The transform is a dense matrix, whose size is the square of this."""


class _Keras2Layer(tf_keras.layers.Layer):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        refuse_keras_3(f"'{self.name}'", (args, kwargs))
        return super().__call__(*args, **kwargs)


_Layer: Any = _Keras2Layer if KERAS_2 else BaseLayer
# Keras 3 trains and saves the weights of a layer alone, and Keras 2 those of any module.
_HolderOfWeights: Any = Module if KERAS_2 else LayerOfAnyVariables


class TfKerasLayer(_Layer):
    """A layer of whichever Keras `tf.keras` is."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        def revived(name: str, value: Any) -> Any:
            is_object = name.endswith(("_parameter", "activation")) and isinstance(value, dict)
            return tf_keras.utils.deserialize_keras_object(value) if is_object else value

        return super().from_config({name: revived(name, value) for name, value in config.items()})


class LayerWithOptions(TfKerasLayer):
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
            if KERAS_2 and name.endswith(("_parameter", "activation")):
                super().__setattr__(
                    f"_{name}", value
                )  # As in tensorflow-compression's checkpoints.
        super().__setattr__(name, value)


def as_data_format(given: str) -> str:
    """`given`, if it is one of Keras's two."""
    return one_of(given, "data_format", "channels_last", "channels_first")


def as_output_shape(shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
    """In the form that `compute_output_shape` has in this Keras."""
    return tf.TensorShape(shape) if KERAS_2 else shape


def as_parameter(given: Any) -> Any:
    """`given`, in a form that Keras trains if it is a variable, and does not wrap if a list."""
    if not KERAS_2 and isinstance(given, tf.Variable):
        return as_keras_variable(given)
    if not KERAS_2 and isinstance(given, Parameter) and not given.built:
        given.build(None)  # Finds the variables in its lists.
    return np.asarray(given) if isinstance(given, list | tuple) else given


def value_of(parameter: Any, dtype: str) -> tf.Tensor:
    """The parameter's current value."""
    if isinstance(parameter, Parameter):
        return parameter(compute_dtype=tf.as_dtype(dtype))
    return cast_to(parameter() if callable(parameter) else parameter, dtype)


def parameter_config(given: Any, name: str) -> Any:
    """A parameter argument for `get_config`."""
    if isinstance(given, Parameter):
        return tf_keras.utils.serialize_keras_object(given)
    if callable(given) or is_variable(given):
        # At the first error, Keras 2 saves the layer as its traces.
        raise (NotImplementedError if KERAS_2 else TypeError)(
            f"{name} is a variable or a callable, which a .keras file cannot describe. Make the "
            "layer in the __init__ of your own model, or use save_weights."
        )
    return given if given is None or isinstance(given, str) else np.asarray(given).tolist()


class Parameter(_HolderOfWeights):
    """Weights that stand for a value in another form. It converts to a tensor of that value.

    A subclass keeps its variables as attributes, and defines `__call__` and `get_config`.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)

    def __call__(self, compute_dtype: Any = None) -> tf.Tensor:
        """The value, in `compute_dtype` if that is given."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        """The arguments of a parameter like this one, which `set_weights` fills."""
        return {"name": self.name}

    def get_weights(self) -> list[np.ndarray]:
        """The values of its variables."""
        return [each.numpy() for each in self.variables]

    def set_weights(self, weights: list[TensorLike]) -> None:
        """Takes what `get_weights` returned."""
        if len(weights) != len(self.variables):
            raise ValueError(f"weights must hold {len(self.variables)} arrays, not {len(weights)}")
        for variable, value in zip(self.variables, weights, strict=True):
            variable.assign(value)

    def _hold(self, name: str, value: tf.Tensor) -> Any:
        self.built = True
        if KERAS_2:
            return tf.Variable(value, name=name)
        options = {"name": name.replace("/", "_"), "dtype": value.dtype.name, "autocast": False}
        return self.add_weight(value.shape, lambda shape, dtype: value, **options)


tf.register_tensor_conversion_function(
    Parameter, lambda value, dtype=None, **_: value(compute_dtype=dtype)
)


def _initial(value: TensorLike | None, shape: Any, dtype: Any) -> tf.Tensor:
    if value is None and shape is None:
        raise ValueError("give initial_value or shape")
    if value is None:
        return tf.zeros(shape, dtype or tf.float32)
    return tf.convert_to_tensor(value, dtype)


@tf_keras.utils.register_keras_serializable(package="tf_entropy.compat")
class GDNParameter(Parameter):
    """A value of at least `minimum`, whose `variable` is `sqrt(value + offset**2)`.

    Steps in the root shrink as the value nears zero, and `offset` keeps a gradient at zero itself.
    Without an `initial_value`, it is zeros of `shape`.
    """

    def __init__(
        self,
        initial_value: TensorLike | None,
        name: str | None = None,
        minimum: float = 0.0,
        offset: float = 2**-18,
        shape: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name)
        self.minimum, self.offset = float(minimum), float(offset)
        with tf.init_scope():
            root = tf.sqrt(tf.nn.relu(_initial(initial_value, shape, dtype)) + self.offset**2)
            self.variable = self._hold(f"reparam_{name or self.name}", root)

    def __call__(self, compute_dtype: Any = None) -> tf.Tensor:
        value = from_root(self.variable, self.minimum, self.offset**2)
        return tf.cast(value, compute_dtype or value.dtype)

    def get_config(self) -> dict[str, Any]:
        own = {"minimum": self.minimum, "offset": self.offset}
        return {**super().get_config(), **own, **_empty(self.variable.shape, self.variable.dtype)}


@tf_keras.utils.register_keras_serializable(package="tf_entropy.compat")
class RDFTParameter(Parameter):
    """A kernel that is trained as its orthonormal real Fourier transform over the spatial axes.

    `real` and `imag` have the shape `[inputs, filters, *frequencies]`. Without an `initial_value`,
    it is zeros of `shape`.
    """

    def __init__(
        self,
        initial_value: TensorLike | None,
        name: str | None = None,
        shape: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(name)
        with tf.init_scope():
            kernel = _initial(initial_value, shape, dtype)
            self.shape, support = kernel.shape, tuple(kernel.shape[:-2])
            if not 1 <= len(support) <= 3 or math.prod(support) > MOST_RDFT_TAPS:
                raise ValueError(
                    f"the kernel has shape {self.shape}; it must have one to three spatial axes, "
                    f"with at most {MOST_RDFT_TAPS} taps, and then two more"
                )
            spectrum_shape = (*self.shape[-2:], *support[:-1], support[-1] // 2 + 1)
            taps = tf.reshape(kernel, (math.prod(support), -1))
            real, imag = (
                tf.reshape(tf.matmul(taps, tf.constant(waves, taps.dtype), True), spectrum_shape)
                for waves in _fourier_basis(support, inverse=False)
            )
            self.real = self._hold(f"{name or self.name}_real", real)
            self.imag = self._hold(f"{name or self.name}_imag", imag)

    @property
    def dtype(self) -> tf.DType:
        """Of the variables."""
        return tf.as_dtype(self.real.dtype)

    def __call__(self, compute_dtype: Any = None) -> tf.Tensor:
        # At a kernel's size two products beat an FFT, and every device and compiler has them.
        bases = _fourier_basis(tuple(self.shape[:-2]), inverse=True)
        even, odd = (
            tf.matmul(
                tf.constant(waves, part.dtype),
                tf.reshape(part if KERAS_2 else part.value, (-1, waves.shape[1])),
                transpose_b=True,
            )
            for waves, part in zip(bases, (self.real, self.imag), strict=True)
        )
        return tf.cast(tf.reshape(even + odd, self.shape), compute_dtype or even.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **_empty(self.shape, self.dtype)}


def _empty(shape: Any, dtype: Any) -> dict[str, Any]:
    return {"initial_value": None, "shape": tuple(shape), "dtype": tf.as_dtype(dtype).name}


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
