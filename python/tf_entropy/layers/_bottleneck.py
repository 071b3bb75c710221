"""The learned factorized prior."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_int
from tf_entropy._base._loader import ops as custom_ops
from tf_entropy._base._private import read_unwatched
from tf_entropy._stepwise import StepDecoder, StepEncoder
from tf_entropy._tables import Tables
from tf_entropy.layers._entropy_layer import EntropyLayer, Latents
from tf_entropy.layers._lattice import Lattice, broadcast_mask
from tf_entropy.layers._likelihood import as_one_call, sigmoid_log_mass, within_reach

__all__ = ["EntropyBottleneck"]

_MOST_CHANNELS = 32767
_MOST_FILTERS = 32
_MOST_LAYERS = 8


@keras.saving.register_keras_serializable(package="tf_entropy")
class EntropyBottleneck(EntropyLayer):
    """Learns one distribution for each channel (the last axis) and codes values with it.

    This is the factorized prior of Ballé et al. 2018: a small increasing network per channel gives
    the logit of the distribution function. Here the median is a weight of its own, `median`, and
    values are rounded around it, so there is no auxiliary loss. The coding tables follow from the
    current weights, identically on every machine, so there is nothing to update or to save.

    Args:
        filters: The widths of the network's hidden layers.
        init_scale: The rough width of the distributions before training.
        rounding: What training does, as in `GaussianConditional`.
        seed: Makes the initial weights and the training noise repeatable.
    """

    def __init__(
        self,
        *,
        filters: Sequence[int] = (3, 3, 3),
        init_scale: float = 10.0,
        rounding: str = "noise",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(rounding=rounding, seed=seed, **kwargs)
        if not isinstance(filters, Iterable):
            raise TypeError(f"filters must list a width for each hidden layer, not {filters!r}")
        self.filters = tuple(as_int(width, "each of filters") for width in filters)
        if len(self.filters) > _MOST_LAYERS or not all(
            1 <= width <= _MOST_FILTERS for width in self.filters
        ):
            raise ValueError(
                f"filters is {filters!r}; it must hold at most {_MOST_LAYERS} widths, "
                f"each from 1 to {_MOST_FILTERS}"
            )
        self.init_scale = float(init_scale)
        if not 1e-2 <= self.init_scale <= 1e6:
            raise ValueError(f"init_scale is {init_scale!r}; it must be from 0.01 to 1e6")

    def build(self, y_shape: tuple[int | None, ...] | None) -> None:
        channels = y_shape[-1] if y_shape and len(y_shape) >= 2 else None
        if not channels:
            raise ValueError(
                f"y has shape {y_shape}; it needs a batch axis, and a last axis with a known, "
                "positive number of channels"
            )
        if channels > _MOST_CHANNELS:
            raise ValueError(f"y has {channels} channels; the limit is {_MOST_CHANNELS}")
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: channels})

        def weight(name: str, shape: tuple[int, ...], initializer: Any) -> keras.Variable:
            variable = self.add_weight(
                name=name, shape=(channels, *shape), initializer=initializer, autocast=False
            )
            setattr(self, name, variable)  # tf.train.Checkpoint skips what is only in a list.
            return variable

        self.median = weight("median", (), "zeros")
        self.matrices, self.biases, self.factors = [], [], []
        slope = self.init_scale ** (-1 / (len(self.filters) + 1))
        for i, (fan_in, fan_out) in enumerate(itertools.pairwise((1, *self.filters, 1))):
            entry = keras.initializers.Constant(math.log(math.expm1(slope / fan_in)))
            self.matrices.append(weight(f"matrix_{i}", (fan_out, fan_in), entry))
            if i < len(self.filters):
                seed = None if self.seed is None else self.seed + i + 1
                spread = keras.initializers.RandomUniform(-0.5, 0.5, seed)
                self.biases.append(weight(f"bias_{i}", (fan_out, 1), spread))
                self.factors.append(weight(f"factor_{i}", (fan_out, 1), "zeros"))

    def call(
        self, y: TensorLike, training: bool | None = False, *, where: TensorLike | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `y_hat`, and the bits that each batch item costs.

        In training `y_hat` follows `rounding`. Otherwise it is `round(y - median) + median`, with a
        straight-through gradient. A value outside the bool `where` is 0 and costs nothing.
        """
        return self._quantize(self._latents(y, where), training)

    def bits_per_value(self, y_hat: TensorLike, *, where: TensorLike | None = None) -> tf.Tensor:
        """What each value of `y_hat` costs. Over a batch item this sums to `bits`."""
        return self._bits_per_value(self._latents(y_hat, where))

    def compress(
        self, y: TensorLike, *, where: TensorLike | None = None, bare: bool = False
    ) -> tf.Tensor:
        """One string per batch item, coded with the current weights.

        With `bare` it has no header and no check, as in `te.encode`. Inside `where`, a NaN or an
        infinity, or a value that does not fit int32, is an error.
        """
        y = self._checked(y)
        return custom_ops.tf_entropy_compress_latents(
            y, bare=bool(bare), **self._op_arguments(where)
        )

    def decompress(
        self,
        strings: TensorLike,
        *,
        where: TensorLike | None = None,
        shape: Sequence[int | None] | None = None,
        max_elements: int = 2**30,
        bare: bool = False,
    ) -> tf.Tensor:
        """Exactly the `y_hat` of a call with `training=False`.

        Args:
            strings: What `compress` returned, with the same weights. All items must have the same
                shape.
            where: As given to `compress`.
            shape: Each item's shape, in part or whole. It is checked, and becomes the static shape.
            max_elements: Strings that hold more values than this are refused.
            bare: As given to `compress`. Bare strings need the whole `shape`, and check nothing.
        """
        return self._decompress(strings, self._op_arguments(where), shape, max_elements, bare)

    def put(
        self, encoder: StepEncoder, y: TensorLike, where: TensorLike | None = None
    ) -> tuple[tf.Tensor, StepEncoder]:
        """Appends a pass to the encoder's streams, and returns `y_hat` and the next encoder."""
        return self._put(encoder, self._checked(y), self._op_arguments(where))

    def get(
        self,
        decoder: StepDecoder,
        where: TensorLike | None = None,
        shape: TensorLike | None = None,
    ) -> tuple[tf.Tensor, StepDecoder]:
        """Reads what `put` wrote, and returns its `y_hat` and the next decoder.

        `shape` is each item's, channels included. It is needed unless `where` gives it.
        """
        if shape is None and where is None:
            raise ValueError("shape is missing; a pass does not store each item's shape")
        return self._get(decoder, self._op_arguments(where), shape)

    def tables(self) -> Tables:
        """The coding tables of the current weights, for a decoder that does not have the layer.

        With each value's channel as its index, a string decodes to `y_hat - median`. One more
        table, which no value uses, ties the strings to the medians.
        """
        return Tables(_make_tables(self._weights(read_unwatched), self.filters)[0])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "filters": self.filters, "init_scale": self.init_scale}

    def _checked(self, y: TensorLike) -> tf.Tensor:
        """`y` as a tensor that fits the weights, which are made first if there are none."""
        y = self._floats(y, "y")
        self._build_once(y.shape)
        channels = self.median.shape[0]
        if y.shape.rank is not None and (y.shape.rank < 2 or y.shape[-1] not in (None, channels)):
            raise ValueError(
                f"y has shape {y.shape}; it needs a batch axis, and {channels} channels on its last"
            )
        return y

    def _latents(self, y: TensorLike, where: TensorLike | None) -> Latents:
        y = self._checked(y)
        median, *weights = self._weights(lambda values: tf.raw_ops.IdentityN(input=values))
        return Latents(
            y,
            Lattice(median, None, broadcast_mask(where, y)),
            lambda residual: as_one_call((_factorized_log_mass,), residual, *weights),
        )

    def _op_arguments(self, where: TensorLike | None) -> dict[str, Any]:
        """The arguments that all coding ops take."""
        weights = self._weights(read_unwatched)
        tables, indexes = self._channel_tables.of(weights, self.filters)
        return {
            "tables": [tables],
            "indexes": [indexes],
            "scale": [],
            "loc": weights[:1],
            "high": 256.0,  # Unused, but the wrapper's default is an int, which takes a slow path.
            **self._options(1.0, where),
        }

    @functools.cached_property
    def _channel_tables(self) -> "_ChannelTables":
        return _ChannelTables()

    def _weights(self, read: Callable[[list[Any]], list[Any]]) -> list[tf.Tensor]:
        """The median, each hidden layer's matrix, bias and factor, and the last matrix.

        In eager mode `read` takes them all at once, which is many times as quick as one by one.
        """
        if not self.built:
            raise ValueError(f"{self.name} has no weights yet; build it and load the trained ones")
        hidden = zip(self.matrices, self.biases, self.factors, strict=False)
        values = [x.value for x in (self.median, *itertools.chain(*hidden), self.matrices[-1])]
        values = read(values) if tf.executing_eagerly() else values
        dtype = self._working_dtype
        return [
            x if isinstance(x, tf.Tensor) and x.dtype is dtype else self._floats(x, "weights")
            for x in values
        ]


class _ChannelTables:
    """In eager mode, it keeps the last tables for as long as the weights have the same bytes."""

    def __init__(self) -> None:
        self._last: tuple[list[bytes], tuple[tf.Tensor, tf.Tensor]] = [], (None, None)

    def of(self, weights: list[tf.Tensor], filters: Sequence[int]) -> tuple[tf.Tensor, tf.Tensor]:
        if not tf.executing_eagerly():
            return _make_tables(weights, filters)
        last, state = self._last, [bytes(memoryview(each)) for each in weights]
        if last[0] != state:
            last = self._last = state, _make_tables(weights, filters)
        return last[1]


def _make_tables(weights: list[tf.Tensor], filters: Sequence[int]) -> tuple[tf.Tensor, tf.Tensor]:
    """The serialized tables, and each channel's index into them."""
    channels = weights[0].shape[0]
    joined = tf.concat([tf.reshape(each, [channels, -1]) for each in weights], 1)
    return custom_ops.tf_entropy_factorized_prior_tables(joined, filters), tf.range(channels)


def _factorized_log_mass(residual: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
    channels = (weights[0].shape.rank and weights[0].shape[0]) or tf.shape(weights[0])[0]
    start = tf.transpose(tf.reshape(within_reach(residual) - 0.5, (-1, channels)))
    # The first column is the median, whose logit is subtracted from the others.
    start = tf.pad(start, ((0, 0), (1, 0)))[:, None, :]
    # Carrying each bin's width, not its end, keeps the width exact where the start is large.
    width = tf.ones_like(start)
    for i in range(0, len(weights), 3):
        matrix = tf.nn.softplus(weights[i])
        start, width = tf.matmul(matrix, start), tf.matmul(matrix, width)
        if i + 1 < len(weights):
            start += weights[i + 1]
            factor, bend = tf.tanh(weights[i + 2]), tf.tanh(start)
            width += factor * (tf.tanh(start + width) - bend)
            start += factor * bend
    log_mass = sigmoid_log_mass(
        start[:, 0, 1:] - start[:, 0, :1], tf.maximum(width[:, 0, 1:], 1e-12)
    )
    return tf.reshape(tf.transpose(log_mass), tf.shape(residual))
