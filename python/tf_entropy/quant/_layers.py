"""Convolutions that train in floating point and run in integers."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_entropy._base._bounds import clamp
from tf_entropy._base._convert import TensorLike, as_floats, as_int
from tf_entropy._base._loader import ops
from tf_entropy.layers._keras import LayerWithSaveHook, allow_more_weights, kernel_without_lora
from tf_entropy.layers._layer import BaseLayer
from tf_entropy.quant._conv import conv2d, conv2d_transpose
from tf_entropy.quant._params import Affine, ConvParams, conv_params

__all__ = ["IntegerConv2D", "IntegerConv2DTranspose"]

FUSED_ACTIVATIONS = {
    keras.activations.linear: None,
    keras.activations.relu: "relu",
    keras.activations.relu6: "relu6",
    tf.nn.relu: "relu",
    tf.nn.relu6: "relu6",
}

# In training a range grows at once to cover a batch, and shrinks by this share of the gap.
_RANGE_DECAY = 0.01


class _Integers(NamedTuple):
    """All that inference reads. The names, types and order are a stored format."""

    integer_kernel: Any
    integer_bias: Any
    multiplier: Any
    shift: Any
    scales: Any  # Of the input and the output.
    zero_points: Any  # Likewise.
    output_bounds: Any


def _straight_through(gradient_path: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """Exactly `value`, with the gradient of `gradient_path`."""
    return tf.stop_gradient(value) + (gradient_path - tf.stop_gradient(gradient_path))


def _simulate(x: tf.Tensor, affine: Affine, least: TensorLike, most: TensorLike) -> tf.Tensor:
    """`x` quantized to the integers from `least` to `most`, and back."""
    low, high = (tf.cast(bound - affine.zero_point, tf.float32) for bound in (least, most))
    steps = x / affine.scale
    rounded = tf.sign(steps) * tf.floor(tf.abs(steps) + 0.5)
    clamped = tf.clip_by_value(rounded, low, high)
    inside = tf.cast(tf.equal(clamped, rounded), x.dtype)
    return _straight_through(x * inside, clamped * affine.scale)


class _IntegerConv(BaseLayer, LayerWithSaveHook):
    """What the two layers share. It comes before the Keras convolution among their bases."""

    _transposed: bool
    activation: Any

    def __init__(
        self,
        *args: Any,
        activation_dtype: Any = "int16",
        index_count: int | None = None,
        **kwargs: Any,
    ) -> None:
        # A narrower float type would round the input before it is quantized.
        super().__init__(*args, **{**kwargs, "dtype": "float32"})
        self.supports_jit = False
        self.activation_dtype = tf.as_dtype(activation_dtype).name
        if self.activation_dtype not in ("int8", "int16"):
            raise ValueError(f"activation_dtype must be int8 or int16, not {self.activation_dtype}")
        self.index_count = None if index_count is None else as_int(index_count, "index_count")
        most = 256 if self.activation_dtype == "int8" else 32768
        if self.index_count is not None and not 1 <= self.index_count <= most:
            raise ValueError(
                f"index_count must be from 1 to {most} with {self.activation_dtype} activations, "
                f"not {index_count}"
            )
        if self.activation not in FUSED_ACTIVATIONS:
            name = getattr(self.activation, "__name__", self.activation)
            raise ValueError(f'activation must be None, "relu" or "relu6", not {name}')
        # Keras can save tf.nn's functions, but not load them.
        self.activation = keras.activations.get(FUSED_ACTIVATIONS[self.activation])

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        super().build(input_shape)
        allow_more_weights(self)

        def state(name: str, shape: Any, dtype: str) -> keras.Variable:
            return self.add_weight(
                name=name,
                shape=shape,
                dtype=dtype,
                initializer="zeros",
                trainable=False,
                autocast=False,
            )

        self.input_range = state("input_range", [2], "float32")
        self.output_range = state("output_range", [2], "float32")
        self.integer_kernel = state("integer_kernel", self.kernel.shape, "int8")
        self.integer_bias = state("integer_bias", [self.filters], "int64")
        self.multiplier = state("multiplier", [self.filters], "int32")
        self.shift = state("shift", [self.filters], "int32")
        self.scales = state("scales", [2], "float32")
        self.zero_points = state("zero_points", [2], "int32")
        self.output_bounds = state("output_bounds", [2], "int32")
        self.fingerprint = state("fingerprint", [2, 8], "uint8")

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        x = tf.cast(as_floats(inputs, "inputs"), tf.float32)
        channels_first = self.data_format == "channels_first"
        if channels_first:
            x = tf.transpose(x, [0, 2, 3, 1])
        y = self._simulated(x) if training else self._exact(x)
        return tf.transpose(y, [0, 3, 1, 2]) if channels_first else y

    def compute_output_spec(self, inputs: Any, training: bool | None = None) -> keras.KerasTensor:
        dtype = "float32" if self.index_count is None or training else "int32"
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), dtype)

    def get_config(self) -> dict[str, Any]:
        own = {"activation_dtype": self.activation_dtype, "index_count": self.index_count}
        return {**super().get_config(), **own}

    def save_own_variables(self, store: Any) -> None:
        if self.built:
            self._store_integers()
        # Keras's Conv2D would save the kernel and the bias alone.
        for i, weight in enumerate(self.weights):
            store[str(i)] = weight

    def load_own_variables(self, store: Any) -> None:
        if len(store.keys()) != len(self.weights):
            raise ValueError(
                f"layer '{self.name}' has {len(self.weights)} weights, but the file holds "
                f"{len(store.keys())}. To start from a float model, use te.quant.convert."
            )
        for i, weight in enumerate(self.weights):
            weight.assign(store[str(i)])

    def _before_saving(self) -> None:
        self._store_integers()

    def _float_conv(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def _integer_conv(self, x: tf.Tensor, integers: _Integers, params: ConvParams) -> tf.Tensor:
        raise NotImplementedError

    def _exact(self, x: tf.Tensor) -> tf.Tensor:
        integers = self._integers()
        dtype = tf.as_dtype(self.activation_dtype)
        input_scale, output_scale = tf.unstack(integers.scales, 2)
        input_zero, output_zero = tf.unstack(integers.zero_points, 2)
        least, most = tf.unstack(integers.output_bounds, 2)
        params = ConvParams(
            integers.multiplier, integers.shift, input_zero, 0, output_zero, least, most, dtype
        )
        x = ops.tf_entropy_quantize(x, input_scale, input_zero, dtype)
        y = self._integer_conv(x, integers, params)
        if self.index_count is not None:
            return tf.cast(y, tf.int32) - output_zero
        return ops.tf_entropy_dequantize(y, output_scale, output_zero)

    def _simulated(self, x: tf.Tensor) -> tf.Tensor:
        source = self._affine(self._track(self.input_range, x))
        kernel, bias = self._float_weights()
        integer_kernel, integer_bias, scales = self._quantize_weights(source)
        kernel_scales = scales[:, None] if self._transposed else scales
        kernel = _straight_through(kernel, tf.cast(integer_kernel, tf.float32) * kernel_scales)
        bias = _straight_through(bias, tf.cast(integer_bias, tf.float32) * source.scale * scales)
        x = _simulate(x, source, source.dtype.min, source.dtype.max)
        y = self.activation(self._float_conv(x, kernel) + bias)
        target = self._output_affine(self._track(self.output_range, y))
        params = self._params(source, scales, target)
        if self.index_count is not None:
            y = clamp(y, 0, self.index_count - 1)  # So that a stray index can find its way back.
        return _simulate(y, target, params.activation_min, params.activation_max)

    def _track(self, variable: keras.Variable, x: tf.Tensor) -> tf.Tensor:
        """Updates a range with a batch, and returns it."""
        old = tf.convert_to_tensor(variable)
        if not self.trainable:
            return old
        x = tf.stop_gradient(x)
        outward = tf.constant([-1.0, 1.0])
        seen = tf.maximum(tf.stack([-tf.reduce_min(x), tf.reduce_max(x)]), 0.0)
        replica = tf.distribute.get_replica_context()
        if replica is not None and replica.num_replicas_in_sync > 1:
            # Replicas with different ranges would have different integers.
            seen = tf.reduce_max(replica.all_gather(seen[None], axis=0), axis=0)
        extent = tf.maximum(seen, (1 - _RANGE_DECAY) * outward * old + _RANGE_DECAY * seen)
        # One overflowing batch must not spoil the range for good.
        new = tf.where(tf.math.is_finite(seen), outward * extent, old)
        variable.assign(new)
        return new

    def _float_weights(self) -> tuple[tf.Tensor, tf.Tensor]:
        bias = self.bias if self.use_bias else tf.zeros([self.filters])
        return tf.convert_to_tensor(self.kernel), tf.convert_to_tensor(bias)

    def _affine(self, extremes: TensorLike) -> Affine:
        low, high = tf.unstack(tf.convert_to_tensor(extremes), 2)
        scale, zero_point = ops.tf_entropy_choose_affine(low, high, self.activation_dtype)
        return Affine(scale, zero_point, self.activation_dtype)

    def _output_affine(self, extremes: TensorLike) -> Affine:
        if self.index_count is None:
            return self._affine(extremes)
        return Affine(1.0, -128 if self.activation_dtype == "int8" else 0, self.activation_dtype)

    def _quantize_weights(self, source: Affine) -> Any:
        return ops.tf_entropy_quantize_conv_weights(
            *map(tf.stop_gradient, self._float_weights()),
            source.scale,
            dtype=source.dtype,
            transposed=self._transposed,
        )

    def _params(self, source: Affine, filter_scales: tf.Tensor, target: Affine) -> ConvParams:
        activation = FUSED_ACTIVATIONS[self.activation]
        p = conv_params(source, Affine(filter_scales, 0, tf.int8), target, activation=activation)
        if self.index_count is None:
            return p
        zero = target.zero_point
        most = tf.minimum(p.activation_max, zero + self.index_count - 1)
        return ConvParams(p.multiplier, p.shift, source.zero_point, 0, zero, zero, most, p.dtype)

    def _derive(self) -> _Integers:
        source, target = self._affine(self.input_range), self._output_affine(self.output_range)
        kernel, bias, filter_scales = self._quantize_weights(source)
        params = self._params(source, filter_scales, target)
        return _Integers(
            kernel,
            bias,
            params.multiplier,
            params.shift,
            tf.stack([source.scale, target.scale]),
            tf.stack([source.zero_point, target.zero_point]),
            tf.stack([params.activation_min, params.activation_max]),
        )

    def _current_fingerprint(self) -> tf.Tensor:
        """Of all that the integers are made from, as stored: no float arithmetic may come first."""
        settings = [
            tf.as_dtype(self.activation_dtype).size,
            self.index_count or 0,
            (None, "relu", "relu6").index(FUSED_ACTIVATIONS[self.activation]),
        ]
        adapted = getattr(self, "lora_enabled", False)
        kernel = kernel_without_lora(self) if adapted else self.kernel
        rest = [self.input_range, self.output_range, tf.cast(settings, tf.float32)]
        rest += [self.bias] if self.use_bias else []
        rest += [self.lora_kernel_a, self.lora_kernel_b] if adapted else []
        first, *others = (tf.reshape(tf.convert_to_tensor(x), [1, -1]) for x in (kernel, *rest))
        return tf.concat([tf.fingerprint(first), tf.fingerprint(tf.concat(others, 1))], 0)

    def _stored_are_current(self) -> tf.Tensor:
        return tf.reduce_all(tf.equal(self._current_fingerprint(), self.fingerprint.value))

    def _integers(self) -> _Integers:
        """The stored integers, or fresh ones if what they were made from has changed.

        It writes nothing, so that inference can be frozen, and traced before the weights exist.
        """
        variables = [getattr(self, name).value for name in _Integers._fields]
        integers: _Integers = tf.cond(
            self._stored_are_current(),
            lambda: _Integers(*map(tf.identity, variables)),
            self._derive,
        )
        return integers

    def _store_integers(self) -> None:
        """Brings the stored integers up to date. Eager mode only."""
        if not self._stored_are_current():
            for name, fresh in self._derive()._asdict().items():
                getattr(self, name).assign(fresh)
            # Last, so that a call on another thread never trusts half-written integers.
            self.fingerprint.assign(self._current_fingerprint())


@keras.saving.register_keras_serializable(package="tf_entropy")
class IntegerConv2D(_IntegerConv, keras.layers.Conv2D):
    """A `keras.layers.Conv2D` whose output at inference is the same on every machine.

    It takes and returns float32. With `training=True` it computes in floating point with simulated
    quantization and straight-through gradients, and follows the ranges of its input and output.
    Otherwise it quantizes its input, runs `te.quant.conv2d` with int8 weights, and scales the
    result back. Values outside the ranges are clamped; int16 leaves room for four times as much.
    Until the layer is trained or made by `te.quant.convert`, both ranges count as [-8, 8].

    The integer weights are stored with the layer. Once the float weights or the ranges have
    changed, each call derives them afresh, until saving the layer stores the new ones.

    Args:
        *args: Those of `keras.layers.Conv2D`. `activation` is `None`, `"relu"` or `"relu6"`.
        activation_dtype: `"int16"` or `"int8"`, the type of the quantized input and output.
        index_count: If given, the output is rounded to whole numbers from 0 to `index_count - 1`.
            At inference it is int32, ready to be the `indexes` of `te.encode` and `te.decode`.
        **kwargs: Those of `keras.layers.Conv2D`. The layer is float32 whatever `dtype` says.
    """

    _transposed = False

    def _float_conv(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return keras.ops.conv(
            x, kernel, list(self.strides), self.padding, "channels_last", self.dilation_rate
        )

    def _integer_conv(self, x: tf.Tensor, integers: _Integers, params: ConvParams) -> tf.Tensor:
        weights = integers.integer_kernel, integers.integer_bias
        return conv2d(x, *weights, params, self.strides, self.padding, self.dilation_rate)


@keras.saving.register_keras_serializable(package="tf_entropy")
class IntegerConv2DTranspose(_IntegerConv, keras.layers.Conv2DTranspose):
    """A `keras.layers.Conv2DTranspose` whose output at inference is the same on every machine.

    It takes the arguments of that layer, and otherwise works as `IntegerConv2D` does.
    """

    _transposed = True

    def _float_conv(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        # Without oneDNN, TensorFlow's CPU kernel cannot dilate, so the zeros are written out.
        for axis, rate in enumerate(self.dilation_rate):
            if rate > 1:
                places = tf.range((kernel.shape[axis] - 1) * rate + 1)
                is_tap = tf.reshape(tf.equal(places % rate, 0), [-1] + [1] * (3 - axis))
                kernel = tf.where(is_tap, tf.gather(kernel, places // rate, axis=axis), 0.0)
        return keras.ops.conv_transpose(
            x,
            kernel,
            strides=list(self.strides),
            padding=self.padding,
            output_padding=self.output_padding,
            data_format="channels_last",
        )

    def _integer_conv(self, x: tf.Tensor, integers: _Integers, params: ConvParams) -> tf.Tensor:
        # Keras says what two pixels become, and each further one adds a stride.
        from_two = self.compute_output_shape((2, 2, 2, 2))
        from_two = from_two[2:] if self.data_format == "channels_first" else from_two[1:3]
        batch, *sizes, _ = keras.ops.shape(x)
        height, width = (
            first + (size - 2) * stride
            for first, size, stride in zip(from_two, sizes, self.strides, strict=True)
        )
        weights = integers.integer_kernel, integers.integer_bias
        shape = [batch, height, width, self.filters]
        return conv2d_transpose(
            x, *weights, params, shape, self.strides, self.padding, self.dilation_rate
        )
