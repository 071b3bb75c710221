"""tensorflow-compression's GDN, which has more options than `te.layers.GDN`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import cast_to
from tf_entropy.layers._gdn import LEAST_BETA
from tf_entropy.layers._keras_state import tf_keras
from tf_entropy.layers._parameters import (
    GDNParameter,
    LayerWithOptions,
    as_data_format,
    as_output_shape,
    as_parameter,
    parameter_config,
    value_of,
)
from tf_entropy.layers._signal_conv import Shape

_LEAST = {"alpha": 1.0, "beta": LEAST_BETA, "gamma": 0.0, "epsilon": 1e-6}
_READERS: dict[str, Callable[[Any], Any]] = {
    "inverse": bool,
    "rectify": bool,
    "data_format": as_data_format,
    **{f"{name}_initializer": tf_keras.initializers.get for name in _LEAST},
}


@tf_keras.utils.register_keras_serializable(package="tf_entropy.compat")
class GDN(LayerWithOptions):
    """`y[i] = x[i] / (beta[i] + sum(gamma[j, i] * abs(x[j])**alpha for j))**epsilon`.

    As in tensorflow-compression, a whole `alpha` takes no `abs`, unless it is given as a constant
    or a variable that is 1.

    Each `*_parameter` is a constant, a variable, a callable that returns the value, or None for a
    weight that starts from its `*_initializer`. By default `gamma` starts at 0.1 times `eye`.

    Args:
        inverse: Multiply by the norm instead.
        rectify: Apply `relu` to the input first.
        data_format: `"channels_last"` or `"channels_first"`.
    """

    def __init__(
        self,
        inverse: bool = False,
        rectify: bool = False,
        data_format: str = "channels_last",
        alpha_parameter: Any = 1,
        beta_parameter: Any = None,
        gamma_parameter: Any = None,
        epsilon_parameter: Any = 1,
        alpha_initializer: Any = "ones",
        beta_initializer: Any = "ones",
        gamma_initializer: Any = None,
        epsilon_initializer: Any = "ones",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.inverse, self.rectify, self.data_format = inverse, rectify, data_format
        if gamma_initializer is None:
            gamma_initializer = tf_keras.initializers.Identity(0.1)
        parameters = alpha_parameter, beta_parameter, gamma_parameter, epsilon_parameter
        initializers = alpha_initializer, beta_initializer, gamma_initializer, epsilon_initializer
        for name, parameter, initializer in zip(_LEAST, parameters, initializers, strict=True):
            setattr(self, f"{name}_parameter", parameter)
            setattr(self, f"{name}_initializer", initializer)
        self._trained: tuple[str, ...] = ()

    @property
    def alpha(self) -> tf.Tensor:
        """The exponent of the inputs."""
        return self._current("alpha")

    @property
    def beta(self) -> tf.Tensor:
        """The offsets, of shape `[channels]`."""
        return self._current("beta")

    @property
    def gamma(self) -> tf.Tensor:
        """The weights of the inputs, of shape `[channels, channels]`."""
        return self._current("gamma")

    @property
    def epsilon(self) -> tf.Tensor:
        """The exponent of the norm."""
        return self._current("epsilon")

    def build(self, input_shape: Shape) -> None:
        axis = 1 if self.data_format == "channels_first" else -1
        channels = input_shape[axis] if len(input_shape) >= 2 else None
        if channels is None:
            raise ValueError(
                f"GDN needs a batch axis and a known number of channels; got shape {input_shape}"
            )
        self.input_spec = tf_keras.layers.InputSpec(min_ndim=2, axes={axis: channels})
        shapes = {"beta": (channels,), "gamma": (channels, channels)}
        self._trained = tuple(name for name in _LEAST if self._parameter(name) is None)
        for name in self._trained:
            initializer = getattr(self, f"{name}_initializer")
            with tf.init_scope():
                initial = initializer(shapes.get(name, ()), dtype=self.variable_dtype)
                root = GDNParameter(cast_to(initial, self.variable_dtype), name, _LEAST[name])
            setattr(self, f"{name}_parameter", root)
        for name, shape in shapes.items():
            given = self._current(name).shape
            if not given.is_compatible_with(shape):
                raise ValueError(f"{name}_parameter has shape {given}; it must be {shape}")
        super().build(input_shape)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        x = tf.cast(inputs, self.compute_dtype)
        if self.data_format == "channels_first":
            x = keras.ops.moveaxis(x, 1, -1)
        if self.rectify:
            x = tf.nn.relu(x)
        pooled = self._pooled(x)
        norm = tf.nn.bias_add(
            tf.matmul(tf.reshape(pooled, (-1, x.shape[-1])), self.gamma), self.beta
        )
        norm = self._to_epsilon(tf.reshape(norm, keras.ops.shape(x)))
        y = x * norm if self.inverse else x / norm
        return keras.ops.moveaxis(y, -1, 1) if self.data_format == "channels_first" else y

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return as_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        config = {"inverse": self.inverse, "rectify": self.rectify, "data_format": self.data_format}
        for name in _LEAST:
            given = None if name in self._trained else self._parameter(name)
            config[f"{name}_parameter"] = parameter_config(given, f"{name}_parameter")
            initializer = getattr(self, f"{name}_initializer")
            config[f"{name}_initializer"] = tf_keras.initializers.serialize(initializer)
        return {**super().get_config(), **config}

    def _reader(self, name: str) -> Callable[[Any], Any] | None:
        is_parameter = name.endswith("_parameter") and name.partition("_")[0] in _LEAST
        return self._as_parameter if is_parameter else _READERS.get(name)

    def _as_parameter(self, given: Any) -> Any:
        if not isinstance(given, int | float | np.number):
            return as_parameter(given)
        with tf.init_scope():
            return tf.constant(float(given), self.variable_dtype)

    def _parameter(self, name: str) -> Any:
        return getattr(self, f"{name}_parameter")

    def _current(self, name: str) -> tf.Tensor:
        if self._parameter(name) is None:
            raise RuntimeError(f"{self.name} has no {name} until it is built")
        return value_of(self._parameter(name), self.compute_dtype)

    def _fixed(self, name: str) -> float | None:
        """An exponent that is a constant number."""
        parameter = self._parameter(name)
        is_number = isinstance(parameter, tf.Tensor) and parameter.shape.rank == 0
        value = tf.get_static_value(parameter) if is_number else None
        return None if value is None else float(value)

    def _pooled(self, x: tf.Tensor) -> tf.Tensor:
        if self._fixed("alpha") in (1, 2):
            return tf.abs(x) if self._fixed("alpha") == 1 else tf.square(x)
        # tensorflow-compression keeps the sign here, which gives NaN unless the power is whole.
        alpha = self.alpha
        signed = tf.equal(alpha, tf.round(alpha))
        if not callable(self._parameter("alpha")):
            signed &= tf.not_equal(alpha, 1)
        return tf.pow(tf.where(signed, x, tf.abs(x)), alpha)

    def _to_epsilon(self, norm: tf.Tensor) -> tf.Tensor:
        if self._fixed("epsilon") == 1:
            return norm
        return tf.sqrt(norm) if self._fixed("epsilon") == 0.5 else tf.pow(norm, self.epsilon)
