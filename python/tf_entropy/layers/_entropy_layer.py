"""What the entropy layers share: argument checks, noise and rounding, and counting bits."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._convert import (
    TensorLike,
    as_exact_floats,
    as_exact_tensor,
    as_int,
    as_streams,
    as_tensor,
    is_plain_python,
)
from tf_entropy._base._loader import ops as custom_ops
from tf_entropy._base._private import tracing_for_xla
from tf_entropy._stepwise import StepDecoder, StepEncoder, get_pass, put_pass
from tf_entropy._stream import limit_input, shape_input
from tf_entropy.layers._keras_state import autocast_to
from tf_entropy.layers._lattice import Lattice, as_mask, is_unit_step, settled
from tf_entropy.layers._layer import BaseLayer

_SCALE_LIMITS = (1e-3, 1e6)
_ROUNDINGS = ("noise", "ste", "mixed")

for _op in ("CompressLatents", "DecompressLatents", "RoundLatents", "FactorizedPriorTables"):
    tf.no_gradient(f"TfEntropy>{_op}")


class Latents(NamedTuple):
    """The arguments of a call, in the form that all layers share."""

    y: tf.Tensor
    """In the shape of the result."""
    lattice: Lattice
    log_mass: Callable[[tf.Tensor], tf.Tensor]
    """The natural log of the prior's mass on the unit bin around each residual."""


class EntropyLayer(BaseLayer):
    """A layer whose call returns `(y_hat, bits)`. A subclass turns its arguments into `Latents`.

    Under mixed precision it still works in float32, and casts only `y_hat` to the compute dtype.
    """

    def __init__(self, *, rounding: str = "noise", seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        if not isinstance(rounding, str) or rounding not in _ROUNDINGS:
            raise ValueError(f'rounding must be "noise", "ste" or "mixed", not {rounding!r}')
        self.rounding = rounding
        self.seed = None if seed is None else as_int(seed, "seed")
        self._seed_generator = keras.random.SeedGenerator(self.seed)
        self.__dict__.pop("quantize", None)  # An older Keras wraps it, and would answer first.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Keras would refuse a number, and take a list for a structure of many inputs.
        def convert(value: Any, name: str = f"an input of {self.name}") -> Any:
            plain = isinstance(value, list | tuple | int | float | np.ndarray | np.generic)
            if not plain or isinstance(value, bool | np.bool_) or name == "training":
                return value
            if name == "step" and is_unit_step(value):
                return 1.0
            return as_mask(value) if name == "where" else self._floats(value, name)

        kwargs = {name: convert(value, name) for name, value in kwargs.items()}
        return super().__call__(*map(convert, args[:1], ["y"]), *map(convert, args[1:]), **kwargs)

    def quantize(self, mode: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Keras's quantizer of weights. To round values, call the layer."""
        if mode is not None and not isinstance(mode, str):
            raise TypeError(
                "quantize is Keras's method for weights, and takes a mode such as 'int8'. To round "
                "values, call the layer: `y_hat, bits = layer(y, ..., training=False)`."
            )
        return super().quantize(mode, *args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rounding": self.rounding, "seed": self.seed}

    @property
    def _working_dtype(self) -> tf.DType:
        return tf.float64 if self.compute_dtype == "float64" else tf.float32

    def _floats(self, value: TensorLike, name: str) -> tf.Tensor:
        """An argument in the working dtype. `call` and `compress` must both read theirs so."""
        dtype = self._working_dtype
        if isinstance(value, tf.Tensor) and value.dtype is dtype:
            return value
        if dtype == tf.float64 and is_plain_python(value):
            value = as_exact_tensor(value, name)
        with autocast_to(dtype):
            tensor = as_tensor(value, name)
        if name == "y" and tensor.dtype.is_integer:  # It must come back from `y_hat` too.
            tensor = as_exact_floats(tensor, name, tf.as_dtype(self.compute_dtype))
        if tensor.dtype in (tf.float16, tf.bfloat16) and tracing_for_xla():
            tensor = settled(tensor)
        return as_exact_floats(tensor, name, dtype)

    def _step(self, step: TensorLike) -> tf.Tensor | None:
        return None if is_unit_step(step) else self._floats(step, "step")

    def _options(self, step: TensorLike, where: TensorLike | None) -> dict[str, list[tf.Tensor]]:
        """The optional inputs `step` and `where` of the coding ops."""
        return {
            "step": [] if is_unit_step(step) else [self._floats(step, "step")],
            "where": [] if where is None else [as_mask(where)],
        }

    def _quantize(self, latents: Latents, training: bool | None) -> tuple[tf.Tensor, tf.Tensor]:
        """`y_hat`, and the bits of each batch item."""
        only_rounds = not training or self.rounding == "ste"
        exact = only_rounds or self.rounding == "mixed"
        residual = latents.lattice.residual(latents.y, exact)
        if only_rounds:
            counted = returned = _round_straight_through(residual)
        else:
            counted = residual + keras.random.uniform(
                keras.ops.shape(residual), -0.5, 0.5, residual.dtype.name, self._seed_generator
            )
            returned = counted if self.rounding == "noise" else _round_straight_through(residual)
        log_mass = latents.lattice.counted(latents.log_mass(counted))
        rank = log_mass.shape.rank
        item_axes = (
            tf.range(1, tf.rank(log_mass)) if rank is None else np.arange(1, rank, dtype=np.int32)
        )
        y_hat = tf.cast(latents.lattice.value(returned, exact), self.compute_dtype)
        return y_hat, _in_bits(tf.raw_ops.Sum(input=log_mass, axis=item_axes))

    def _bits_per_value(self, latents: Latents) -> tf.Tensor:
        """The cost of `latents.y` as it is, with no rounding or noise."""
        return _in_bits(
            latents.lattice.counted(latents.log_mass(latents.lattice.residual(latents.y)))
        )

    def _decompress(
        self,
        strings: TensorLike,
        arguments: dict[str, Any],
        shape: Sequence[int | None] | None,
        max_elements: int,
        bare: bool,
    ) -> tf.Tensor:
        """`arguments` are those that CompressLatents was given beside `y`."""
        y_hat = custom_ops.tf_entropy_decompress_latents(
            as_streams(strings, "strings"),
            limit_input(max_elements),
            shape_input(shape),
            dtype=self._working_dtype,
            bare=bool(bare),
            **arguments,
        )
        return self._in_compute_dtype(y_hat)

    def _put(
        self, encoder: StepEncoder, y: tf.Tensor, arguments: dict[str, Any]
    ) -> tuple[tf.Tensor, StepEncoder]:
        op = custom_ops.tf_entropy_step_encoder_put_latents
        y_hat, encoder = put_pass(op, encoder, y, arguments)
        return self._in_compute_dtype(y_hat), encoder

    def _get(
        self, decoder: StepDecoder, arguments: dict[str, Any], shape: TensorLike | None
    ) -> tuple[tf.Tensor, StepDecoder]:
        op = custom_ops.tf_entropy_step_decoder_get_latents
        y_hat, decoder = get_pass(op, decoder, shape, arguments | {"dtype": self._working_dtype})
        return self._in_compute_dtype(y_hat), decoder

    def _in_compute_dtype(self, y_hat: tf.Tensor) -> tf.Tensor:
        return (
            y_hat if y_hat.dtype.name == self.compute_dtype else tf.cast(y_hat, self.compute_dtype)
        )


class ScaledEntropyLayer(EntropyLayer):
    """An entropy layer whose calls give the scales."""

    def __init__(
        self,
        scale_range: Sequence[float] = (0.11, 256),
        *,
        rounding: str = "noise",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(rounding=rounding, seed=seed, **kwargs)
        self.scale_range = _checked_scale_range(scale_range)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale_range": self.scale_range}


def _round_straight_through(x: tf.Tensor) -> tf.Tensor:
    # In eager mode, the usual wrappers take as long again as these ops.
    fixed = tf.raw_ops.StopGradient(input=x)
    return tf.raw_ops.AddV2(x=tf.raw_ops.Round(x=fixed), y=tf.raw_ops.Sub(x=x, y=fixed))


def _in_bits(log_mass: tf.Tensor) -> tf.Tensor:
    return tf.realdiv(log_mass, -math.log(2))


def broadcast_latents(y: tf.Tensor, **parameters: tf.Tensor | None) -> tf.Tensor:
    """`y` in the shape that it and the parameters broadcast to, which must have a batch axis."""
    given = {name: value for name, value in parameters.items() if value is not None}
    try:
        known = functools.reduce(tf.broadcast_static_shape, [t.shape for t in (y, *given.values())])
    except ValueError:
        shapes = ", ".join(f"{name} {t.shape}" for name, t in {"y": y, **given}.items())
        raise ValueError(f"these shapes do not broadcast together: {shapes}") from None
    if known.rank == 0:
        raise ValueError("y is a scalar; its first axis must be the batch")
    if known == y.shape and all(each.shape.is_fully_defined() for each in (y, *given.values())):
        return y
    sizes = [tf.shape(each, tf.int64) for each in (y, *given.values())]
    shape = functools.reduce(tf.broadcast_dynamic_shape, sizes)
    y = tf.broadcast_to(y, shape)
    y.set_shape(known)
    return y


def _checked_scale_range(scale_range: Sequence[float]) -> tuple[float, float]:
    """The least and the greatest scale, as Python floats."""
    try:
        low, high = map(float, scale_range)
    except (TypeError, ValueError):
        raise ValueError(f"scale_range must be two numbers, not {scale_range!r}") from None
    if not _SCALE_LIMITS[0] <= low <= high <= _SCALE_LIMITS[1]:
        raise ValueError(
            f"scale_range is {scale_range!r}; it must be (low, high) with "
            f"{_SCALE_LIMITS[0]:g} <= low <= high <= {_SCALE_LIMITS[1]:g}"
        )
    return low, high
