"""Convolutions with up- and downsampling whose alignment does not depend on the input's size."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_entropy._base._convert import as_int, cast_to, one_of
from tf_entropy.layers._keras_state import KERAS_2, tf_keras
from tf_entropy.layers._parameters import (
    MOST_RDFT_TAPS,
    LayerWithOptions,
    RDFTParameter,
    as_data_format,
    as_output_shape,
    as_parameter,
    parameter_config,
    value_of,
)

__all__ = ["SignalConv1D", "SignalConv2D", "SignalConv3D"]

Shape = tuple[int | None, ...]
Margins = list[tuple[int, int]]
"""For each spatial axis, a number of samples at its start and at its end."""

_PADDINGS = ("valid", "same_zeros", "same_reflect")
_FORMS = {"kernel_parameter": ("rdft", "variable"), "bias_parameter": ("variable",)}
_READERS: dict[str, Callable[[Any], Any]] = {
    "data_format": as_data_format,
    "activation": tf_keras.activations.get,
    "kernel_initializer": tf_keras.initializers.get,
    "bias_initializer": tf_keras.initializers.get,
    "kernel_regularizer": tf_keras.regularizers.get,
    "bias_regularizer": tf_keras.regularizers.get,
}


class _SignalConv(LayerWithOptions):
    _spatial_rank: ClassVar[int]
    kernel_support: Any
    strides_down: Any
    strides_up: Any

    def __init__(
        self,
        filters: int,
        kernel_support: int | Iterable[int],
        corr: bool = False,
        strides_down: int | Iterable[int] = 1,
        strides_up: int | Iterable[int] = 1,
        padding: str = "valid",
        extra_pad_end: bool | None = None,
        channel_separable: bool = False,
        data_format: str = "channels_last",
        activation: Any = None,
        use_bias: bool = False,
        use_explicit: bool = True,
        kernel_parameter: Any = "rdft",
        bias_parameter: Any = "variable",
        kernel_initializer: Any = "variance_scaling",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kernel_form: str | None = None
        self._bias_form: str | None = None
        self.filters, self.kernel_support, self.corr = filters, kernel_support, corr
        self.strides_down, self.strides_up, self.padding = strides_down, strides_up, padding
        self.extra_pad_end = self.padding != "valid" if extra_pad_end is None else extra_pad_end
        self.channel_separable, self.data_format = channel_separable, data_format
        self.activation, self.use_bias, self.use_explicit = activation, use_bias, use_explicit
        self.kernel_parameter, self.bias_parameter = kernel_parameter, bias_parameter
        self.kernel_initializer, self.bias_initializer = kernel_initializer, bias_initializer
        self.kernel_regularizer, self.bias_regularizer = kernel_regularizer, bias_regularizer
        self._check_options()
        self.input_spec = tf_keras.layers.InputSpec(ndim=self._spatial_rank + 2)

    def _reader(self, name: str) -> Callable[[Any], Any] | None:
        match name:
            case "filters":
                return lambda given: _sizes(given, 1, name)[0]
            case "kernel_support" | "strides_down" | "strides_up":
                return lambda given: _sizes(given, self._spatial_rank, name)
            case "corr" | "extra_pad_end" | "channel_separable" | "use_bias" | "use_explicit":
                return bool
            case "padding":
                return lambda given: one_of(str(given).lower(), name, *_PADDINGS)
            case "kernel_parameter" | "bias_parameter":
                return lambda given: _as_parameter_or_form(given, name)
        return _READERS.get(name)

    def _check_options(self) -> None:
        """Those that limit one another."""
        if self._forms()[0] == "rdft" and math.prod(self.kernel_support) > MOST_RDFT_TAPS:
            raise ValueError(
                f"kernel_support {self.kernel_support} has more than {MOST_RDFT_TAPS} taps, the "
                'limit of kernel_parameter="rdft"; use "variable"'
            )
        if self.channel_separable and self._spatial_rank == 3:
            raise NotImplementedError("channel_separable is for one or two spatial axes, not three")

    def _forms(self) -> tuple[str | None, str | None]:
        """How the layer makes its kernel and its bias, with None for one that was given."""
        kernel, bias = self.kernel_parameter, self.bias_parameter
        return (
            kernel if isinstance(kernel, str) else self._kernel_form,
            bias if isinstance(bias, str) else self._bias_form,
        )

    @property
    def kernel(self) -> tf.Tensor:
        """The current kernel, of shape `[*kernel_support, input channels, filters]`."""
        return self._current(self.kernel_parameter, "kernel")

    @property
    def bias(self) -> tf.Tensor:
        """The current bias, with one value for each output channel."""
        return self._current(self.bias_parameter, "bias")

    def build(self, input_shape: Shape) -> None:
        rank, axis = self._spatial_rank, self._channel_axis
        input_shape = tuple(input_shape)
        channels = input_shape[axis] if len(input_shape) == rank + 2 else None
        if channels is None:
            raise ValueError(
                f"{self.name} needs {rank + 2} axes and a known number of channels; "
                f"got shape {input_shape}"
            )
        self._check_options()
        self.input_spec = tf_keras.layers.InputSpec(ndim=rank + 2, axes={axis: channels})
        output_shape = self.compute_output_shape(input_shape)
        self._kernel_form, self._bias_form = self._forms()  # Weights now replace these strings.
        shape = (*self.kernel_support, channels, self.filters)
        if self._kernel_form == "rdft":
            with tf.init_scope():
                initial = self.kernel_initializer(shape, dtype=self.variable_dtype)
                self.kernel_parameter = RDFTParameter(
                    cast_to(initial, self.variable_dtype), "kernel"
                )
            if self.kernel_regularizer is not None and KERAS_2:
                self.add_loss(lambda: self.kernel_regularizer(self.kernel_parameter()))
            elif self.kernel_regularizer is not None:
                penalty = _Penalty(self.kernel_regularizer, self.kernel_parameter)
                self.kernel_parameter.real.regularizer = penalty
        elif self._kernel_form == "variable":
            self.kernel_parameter = self.add_weight(
                name="kernel",
                shape=shape,
                initializer=self.kernel_initializer,
                regularizer=self.kernel_regularizer,
            )
        elif not self.kernel.shape.is_compatible_with(shape):
            raise ValueError(f"kernel_parameter has shape {self.kernel.shape}; it must be {shape}")
        if self.use_bias and self._bias_form:
            self.bias_parameter = self.add_weight(
                name="bias",
                shape=(output_shape[axis],),
                initializer=self.bias_initializer,
                regularizer=self.bias_regularizer,
            )
        if isinstance(self.activation, tf_keras.layers.Layer) and not self.activation.built:
            with tf.name_scope(self.activation.name):
                self.activation.build(output_shape)
        super().build(input_shape)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        rank, kernel = self._spatial_rank, self.kernel
        self.compute_output_shape(tuple(inputs.shape))  # Refuses an input that is too small.
        if self.kernel_regularizer is not None and not self._kernel_form:
            self.add_loss(self.kernel_regularizer(kernel))
        x = tf.cast(inputs, self.compute_dtype)
        # Not every CPU build of TensorFlow convolves with the channels first.
        if self.data_format == "channels_first":
            x = tf.transpose(x, [0, *range(2, rank + 2), 1])
        batch, *sizes, _ = keras.ops.shape(x)
        x = self._upsample(x, kernel) if max(self.strides_up) > 1 else self._downsample(x, kernel)
        # oneDNN gives an empty batch the wrong shape.
        x = tf.reshape(x, [batch, *self._output_sizes(sizes, kernel.shape[-2])])
        if self.use_bias:
            if self.bias_regularizer is not None and not self._bias_form:
                self.add_loss(self.bias_regularizer(self.bias))
            x = tf.nn.bias_add(x, self.bias)
        if self.data_format == "channels_first":
            x = tf.transpose(x, [0, rank + 1, *range(1, rank + 1)])
        return self.activation(x)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch, *sizes = input_shape
        channels = sizes.pop(0 if self.data_format == "channels_first" else -1)
        *sizes, filters = self._output_sizes(sizes, channels)
        if any(size is not None and size < 1 for size in sizes):
            raise ValueError(
                f"{self.name} has no output for an input of shape {input_shape}, with "
                f'kernel_support={self.kernel_support} and padding="{self.padding}"'
            )
        if self.data_format == "channels_first":
            return as_output_shape((batch, filters, *sizes))
        return as_output_shape((batch, *sizes, filters))

    def get_config(self) -> dict[str, Any]:
        plain = (
            "filters kernel_support corr strides_down strides_up padding extra_pad_end "
            "channel_separable data_format use_bias use_explicit"
        )
        objects = "kernel_initializer bias_initializer kernel_regularizer bias_regularizer"
        serialize = tf_keras.utils.serialize_keras_object
        is_layer = isinstance(self.activation, tf_keras.layers.Layer)
        kernel_form, bias_form = self._forms()
        kernel = kernel_form or parameter_config(self.kernel_parameter, "kernel_parameter")
        bias = bias_form or parameter_config(self.bias_parameter, "bias_parameter")
        return {
            **super().get_config(),
            **{name: getattr(self, name) for name in plain.split()},
            **{name: serialize(getattr(self, name)) for name in objects.split()},
            "activation": (serialize if is_layer else tf_keras.activations.serialize)(
                self.activation
            ),
            "kernel_parameter": kernel,
            "bias_parameter": bias,
        }

    @property
    def _channel_axis(self) -> int:
        return 1 if self.data_format == "channels_first" else -1

    def _current(self, parameter: Any, name: str) -> tf.Tensor:
        if isinstance(parameter, str):
            raise RuntimeError(f"{self.name} has no {name}: it is not built, or does not use one")
        return value_of(parameter, self.compute_dtype)

    def _margins(self) -> Margins:
        """How far the kernel reaches past each end of the upsampled input."""
        if self.padding == "valid":
            return [(0, 0)] * self._spatial_rank
        return same_margins(self.kernel_support, self.corr)

    def _output_sizes(self, sizes: list[Any], channels: Any) -> list[Any]:
        """Of the spatial axes and then the channels. A size is an integer, a tensor or None."""
        outputs = []
        for axis, size in enumerate(sizes):
            up, down = self.strides_up[axis], self.strides_down[axis]
            lost = self.kernel_support[axis] - 1 - sum(self._margins()[axis])
            lost += 0 if self.extra_pad_end else up - 1
            outputs.append(None if size is None else (size * up - lost + down - 1) // down)
        filters = channels and channels * self.filters if self.channel_separable else self.filters
        return [*outputs, filters]

    def _flipped(self, kernel: tf.Tensor) -> tf.Tensor:
        return tf.reverse(kernel, list(range(self._spatial_rank)))

    def _has_explicit_padding(self) -> bool:
        """Whether the op can take the margins itself, which saves a copy of the image."""
        plain_2d = self._spatial_rank == 2 and not self.channel_separable
        return self.use_explicit and plain_2d and self.padding == "same_zeros"

    def _downsample(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        kernel, margins = kernel if self.corr else self._flipped(kernel), self._margins()
        if self._has_explicit_padding():
            return tf.nn.conv2d(x, kernel, self.strides_down, _on_all_axes(margins))
        if self.padding != "valid":
            mode = "REFLECT" if self.padding == "same_reflect" else "CONSTANT"
            x = tf.pad(x, _on_all_axes(margins), mode)
        if self.channel_separable:
            return _correlate_channels(x, kernel, self.strides_down)
        # Without a data_format, the op for three axes has no eager gradient.
        layout = ("NWC", "NHWC", "NDHWC")[self._spatial_rank - 1]
        return tf.nn.convolution(x, kernel, self.strides_down, data_format=layout)

    def _upsample(self, x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        """Crops the full convolution, which has an output wherever the kernel meets the input."""
        rank, ups, support = self._spatial_rank, self.strides_up, self.kernel_support
        kernel = self._flipped(kernel) if self.corr else kernel
        extras = [up - 1 if self.extra_pad_end else 0 for up in ups]
        mirrored, crops = [], []
        for (before, after), size, up, extra in zip(
            self._margins(), support, ups, extras, strict=True
        ):
            first, last = (before // up, (after + extra) // up)
            if self.padding != "same_reflect":
                first = last = 0
            mirrored.append((first, last))
            crops.append((size - 1 - before + first * up, size - 1 - after + last * up))
        if self.padding == "same_reflect":
            x = tf.pad(x, _on_all_axes(mirrored), "REFLECT")

        if self.channel_separable:
            reach = [
                (size - 1, size - 1 + extra) for size, extra in zip(support, extras, strict=True)
            ]
            x = tf.pad(_with_zeros_between(x, ups), _on_all_axes(reach))
            x = _correlate_channels(x, self._flipped(kernel), (1,) * rank)
        else:
            batch, *sizes, _ = keras.ops.shape(x)
            sizes = [(sizes[i] - 1) * ups[i] + support[i] + extras[i] for i in range(rank)]
            kernel = tf.linalg.matrix_transpose(kernel)
            if self._has_explicit_padding():
                shape = [batch, sizes[0] - sum(crops[0]), sizes[1] - sum(crops[1]), self.filters]
                x = tf.nn.conv2d_transpose(x, kernel, tf.stack(shape), ups, _on_all_axes(crops))
                crops = [(0, 0)] * rank
            else:
                transpose = (tf.nn.conv1d_transpose, tf.nn.conv2d_transpose, tf.nn.conv3d_transpose)
                shape = [batch, *sizes, self.filters]
                x = transpose[rank - 1](x, kernel, tf.stack(shape), ups, "VALID")
        return _cropped(x, crops, self.strides_down)


class _Penalty(tf_keras.regularizers.Regularizer):
    """Stands on one of a parameter's weights, and regularizes the value of the whole."""

    def __init__(self, regularizer: Any, parameter: Callable[[], tf.Tensor]) -> None:
        self.regularizer, self.parameter = regularizer, parameter

    def __call__(self, weight: Any) -> tf.Tensor:
        return self.regularizer(self.parameter())


def same_margins(support: Iterable[int], corr: bool) -> Margins:
    """How far a kernel reaches past its centre."""
    margins = [(size // 2, (size - 1) // 2) for size in support]
    return margins if corr else [(after, before) for before, after in margins]


def _as_parameter_or_form(given: Any, name: str) -> Any:
    return one_of(given, name, *_FORMS[name]) if isinstance(given, str) else as_parameter(given)


def _sizes(value: int | Iterable[int], rank: int, name: str) -> tuple[int, ...]:
    given: Iterable[Any] = value if isinstance(value, Iterable) else [value] * rank
    # Programs compute sizes such as `192 * 3 / 2`.
    whole = (int(size) if isinstance(size, float) and size.is_integer() else size for size in given)
    sizes = tuple(as_int(size, name) for size in whole)
    if len(sizes) != rank or min(sizes) < 1:
        raise ValueError(f"{name} must be a positive integer, or {rank} of them, not {value!r}")
    return sizes


def _on_all_axes(margins: Margins) -> list[list[int]]:
    return [[0, 0], *map(list, margins), [0, 0]]


def _cropped(x: tf.Tensor, crops: Margins, strides: tuple[int, ...]) -> tf.Tensor:
    if not any(map(sum, crops)) and max(strides) == 1:
        return x
    pairs = zip(crops, strides, strict=True)
    return x[(slice(None), *(slice(start, -end or None, step) for (start, end), step in pairs))]


def _with_zeros_between(x: tf.Tensor, ups: tuple[int, ...]) -> tf.Tensor:
    for axis, up in enumerate(ups, 1):
        shape = list(keras.ops.shape(x))
        shape[axis] *= up
        x = tf.reshape(tf.stack([x, *[tf.zeros_like(x)] * (up - 1)], axis + 1), shape)
    return _cropped(x, [(0, up - 1) for up in ups], (1,) * len(ups))


def _correlate_channels(x: tf.Tensor, kernel: tf.Tensor, strides: tuple[int, ...]) -> tf.Tensor:
    """Each channel on its own. TensorFlow's op takes two spatial axes, with equal strides."""
    if len(strides) == 1:
        return _correlate_channels(x[:, None], kernel[None], strides * 2)[:, 0]
    common = math.gcd(*strides)
    x = tf.nn.depthwise_conv2d(x, kernel, [1, common, common, 1], "VALID")
    return _cropped(x, [(0, 0)] * 2, tuple(stride // common for stride in strides))


@tf_keras.utils.register_keras_serializable(package="tf_entropy")
class SignalConv1D(_SignalConv):
    """`SignalConv2D` for one spatial axis."""

    _spatial_rank = 1


@tf_keras.utils.register_keras_serializable(package="tf_entropy")
class SignalConv2D(_SignalConv):
    """Upsamples, convolves, downsamples, adds a bias and applies an activation, in that order.

    The kernel's centre is its tap `kernel_support // 2`. Under the two `same` paddings the first
    output lies on the first input, whatever the input's size, which Keras's `"same"` does not do.
    The arguments, their defaults and the results are tensorflow-compression's. Each is also an
    attribute, which can be assigned until the layer is built.

    Args:
        filters: The number of output channels; with `channel_separable`, for each input channel.
        kernel_support: The kernel's size: one integer, or one for each spatial axis.
        corr: Cross-correlate, as Keras's layers do, and so do not mirror the kernel.
        strides_down: Keeps every so-manyth output.
        strides_up: Spreads the inputs this far apart, with zeros between them.
        padding: `"valid"` gives only the outputs that need nothing outside the input.
            `"same_zeros"` continues the input with zeros, `"same_reflect"` with its mirror image.
        extra_pad_end: Whether upsampling also puts zeros after the last input. By default it does,
            unless `padding` is `"valid"`.
        channel_separable: Filters each input channel on its own. Not for three spatial axes.
        data_format: `"channels_last"` or `"channels_first"`.
        activation: A name, a function or a layer.
        use_bias: Whether to add a bias.
        use_explicit: Lets the convolution op do the padding. The results are the same.
        kernel_parameter: `"rdft"` trains the kernel's Fourier coefficients, and `"variable"` the
            kernel itself. Or give the kernel: a constant, a variable, a callable that returns it,
            or a `Parameter`, such as the `kernel_parameter` of another built layer.
        bias_parameter: `"variable"`, or the bias in any of those forms.
    """

    _spatial_rank = 2


@tf_keras.utils.register_keras_serializable(package="tf_entropy")
class SignalConv3D(_SignalConv):
    """`SignalConv2D` for three spatial axes."""

    _spatial_rank = 3
