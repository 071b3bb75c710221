"""Turns a trained stack of Keras convolutions into integer layers."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_floats
from tf_entropy.layers._keras_state import in_legacy_keras
from tf_entropy.layers._layer import NEEDS_KERAS_3
from tf_entropy.quant._layers import FUSED_ACTIVATIONS, IntegerConv2D, IntegerConv2DTranspose

_INACTIVE_AT_INFERENCE = (
    keras.layers.InputLayer,
    keras.layers.Identity,
    keras.layers.Dropout,
    keras.layers.SpatialDropout2D,
)

# From the weakest clamp to the strongest. Two in a row equal the stronger.
_CLAMPS = (None, "relu", "relu6")


@dataclasses.dataclass
class _Stage:
    """A convolution, with the activations after it."""

    conv: Any
    activation: str | None


def _operations(model: Any) -> Iterator[Any]:
    if not isinstance(model, keras.Model):
        yield model
        return
    # A functional model's `layers` leave out bare operations such as `x + 1`.
    for operation in getattr(model, "operations", model.layers):
        yield from _operations(operation)


def _activation_of(layer: Any) -> Any:
    if type(layer) is not keras.layers.ReLU:
        return layer.activation
    if layer.negative_slope or layer.threshold or layer.max_value not in (None, 6):
        return "a ReLU with a slope, a threshold or a maximum other than 6"
    return keras.activations.relu if layer.max_value is None else keras.activations.relu6


def _stages(model: Any) -> list[_Stage]:
    stages: list[_Stage] = []
    problems = []
    for layer in _operations(model):
        kind = type(layer)
        if kind in _INACTIVE_AT_INFERENCE:
            continue
        label = f"'{layer.name}' ({kind.__name__})"
        if kind in (keras.layers.Conv2D, keras.layers.Conv2DTranspose):
            stages.append(_Stage(layer, None))
        elif kind not in (keras.layers.ReLU, keras.layers.Activation):
            problems.append(f"{label} has no integer form")
            continue
        activation = _activation_of(layer)
        if activation not in FUSED_ACTIVATIONS:
            problems.append(f"{label} applies {getattr(activation, '__name__', activation)}")
        elif not stages:
            problems.append(f"{label} follows no convolution")
        else:
            both = stages[-1].activation, FUSED_ACTIVATIONS[activation]
            stages[-1].activation = max(both, key=_CLAMPS.index)
    if problems or not stages:
        raise ValueError(
            f"cannot convert '{model.name}': {'; '.join(problems) or 'it has no convolution'}. "
            "Only Conv2D and Conv2DTranspose convert, each with ReLU, ReLU6 or no activation."
        )
    return stages


def _batches(data: TensorLike | Iterable[TensorLike]) -> Iterator[tf.Tensor]:
    def is_numbers(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return bool(value) and is_numbers(value[0])
        return isinstance(value, int | float)

    if isinstance(data, tf.data.Dataset) and data.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("calibration_data never ends; use its take() method")
    whole = hasattr(data, "shape") or is_numbers(data) or not isinstance(data, Iterable)
    for item in [data] if whole else data:
        # As in `fit`, a tuple starts with the inputs.
        inputs = item[0] if isinstance(item, tuple) and not is_numbers(item) else item
        batch = tf.cast(as_floats(inputs, "calibration_data"), tf.float32)
        if batch.shape.rank not in (3, 4):
            raise ValueError(
                f"calibration_data must hold inputs of rank 3 or batches of rank 4, "
                f"not shape {batch.shape}"
            )
        batch = batch[None] if batch.shape.rank == 3 else batch
        if batch.shape.num_elements():
            # In pieces, so that the activations of a whole data set are never held at once.
            yield from (batch[start : start + 32] for start in range(0, len(batch), 32))


def _check_is_chain(model: Any, batch: tf.Tensor, chained: np.ndarray) -> None:
    """A model's list of layers shows neither a reused layer nor what a custom `call` does."""
    actual = tf.nest.flatten(model(batch, training=False))
    if len(actual) == 1 and actual[0].shape == chained.shape:
        error = np.max(np.abs(np.asarray(actual[0], np.float32) - chained))
        if error <= 1e-4 * np.max(np.abs(chained)):
            return
    raise ValueError(
        f"cannot convert '{model.name}': it does something other than apply its layers "
        f"({', '.join(layer.name for layer in _operations(model))}) once each, in that order"
    )


def _calibrate(model: Any, stages: list[_Stage], data: Any) -> tuple[Any, list[tf.TensorShape]]:
    """The range and a shape of the model's input and of each stage's output."""
    ranges = np.zeros([len(stages) + 1, 2], np.float32)
    shapes: list[tf.TensorShape] = []
    for batch in _batches(data):
        values = [batch]
        for stage in stages:
            y = keras.activations.get(stage.activation)(stage.conv(values[-1]))
            values.append(tf.cast(y, tf.float32))
        for i, value in enumerate(map(np.asarray, values)):
            low, high = np.min(value, initial=ranges[i, 0]), np.max(value, initial=ranges[i, 1])
            if not np.isfinite([low, high]).all():
                place = f"the output of '{stages[i - 1].conv.name}'" if i else "calibration_data"
                raise ValueError(f"{place} holds a NaN or an infinity")
            ranges[i] = low, high
        if not shapes:
            _check_is_chain(model, batch, np.asarray(values[-1]))
            shapes = [value.shape for value in values]
    if not shapes:
        raise ValueError("calibration_data is empty")
    return ranges, shapes


def convert(
    model: keras.Layer,
    calibration_data: TensorLike | Iterable[TensorLike],
    *,
    activation_dtype: Any = "int16",
    index_count: int | None = None,
) -> keras.Sequential:
    """A copy of a trained stack of convolutions that gives the same output on every machine.

    Convert once and save the result: calibration runs in floating point, so converting again on
    another machine may give another model.

    Args:
        model: One Keras `Conv2D` or `Conv2DTranspose`, or a model that chains them, each with ReLU,
            ReLU6 or no activation. Any other layer is named in a `ValueError`.
        calibration_data: Typical inputs, which set each layer's range: an array, or a finite
            iterable (a list, a `tf.data.Dataset`) of inputs, batches or `(batch, target)` pairs.
        activation_dtype: `"int16"`, or the coarser `"int8"`. Weights are int8 with both.
        index_count: If given, the model returns int32 table indexes: its output rounded, and
            clamped to 0 to `index_count - 1`.

    Returns:
        A `Sequential` of `te.layers.IntegerConv2D` and `IntegerConv2DTranspose` that takes any
        height and width. It can be trained further.
    """
    if not isinstance(model, keras.Layer):
        advice = f"; {NEEDS_KERAS_3}" if in_legacy_keras(model) else ""
        raise TypeError(f"model must be a Keras model or layer, not {type(model).__name__}{advice}")
    stages = _stages(model)
    layers: list[Any] = []
    for stage in stages:
        transposed = isinstance(stage.conv, keras.layers.Conv2DTranspose)
        kind = IntegerConv2DTranspose if transposed else IntegerConv2D
        config = {
            **stage.conv.get_config(),
            "activation": stage.activation,
            "activation_dtype": activation_dtype,
            "index_count": index_count if stage is stages[-1] else None,
            "lora_rank": None,  # `kernel` includes the adaptation.
        }
        if transposed:
            del config["lora_rank"]
        # Nested models may use a name twice.
        if any(layer.name == config["name"] for layer in layers):
            config["name"] += f"_{len(layers)}"
        layers.append(kind.from_config(config))
    ranges, shapes = _calibrate(model, stages, calibration_data)
    channels_first = layers[0].data_format == "channels_first"
    shape = (shapes[0][1], None, None) if channels_first else (None, None, shapes[0][3])
    converted = keras.Sequential([keras.Input(shape), *layers], name=f"{model.name}_integer")
    for i, (stage, layer) in enumerate(zip(stages, layers, strict=True)):
        layer.kernel.assign(tf.cast(stage.conv.kernel, tf.float32))
        if layer.use_bias:
            layer.bias.assign(tf.cast(stage.conv.bias, tf.float32))
        layer.input_range.assign(ranges[i])
        layer.output_range.assign(ranges[i + 1])
        layer._store_integers()
    return converted
