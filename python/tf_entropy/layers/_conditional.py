"""Entropy layers whose distribution has a scale and a location for each value."""

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_entropy._base._bounds import clamp
from tf_entropy._base._convert import TensorLike, as_floats, as_tensor
from tf_entropy._base._loader import ops
from tf_entropy._stepwise import StepDecoder, StepEncoder
from tf_entropy.layers import _likelihood
from tf_entropy.layers._entropy_layer import Latents, ScaledEntropyLayer, broadcast_latents
from tf_entropy.layers._keras import LayerOfAnyVariables
from tf_entropy.layers._keras_state import autocast_to
from tf_entropy.layers._lattice import Lattice, broadcast_mask
from tf_entropy.layers._sampled_prior import SampledPrior

__all__ = ["Conditional", "GaussianConditional", "LaplaceConditional", "LogisticConditional"]


def _log_mass_within(
    distribution: str, low: float, high: float, residual: tf.Tensor, scale: tf.Tensor
) -> tf.Tensor:
    return _likelihood.LOG_MASSES[distribution](residual, clamp(scale, low, high))


class Conditional(ScaledEntropyLayer, LayerOfAnyVariables):
    """Codes each value with a distribution of your own, at the scale and location of that value.

    A subclass defines `log_cdf`, and then works as `GaussianConditional` does, with the same
    arguments. It may hold weights or `tf.Variable`s, which train. The coding tables follow from
    `log_cdf` as it is at each call, evaluated by `te.portable`, so they are the same on every
    machine.
    """

    _distribution: ClassVar[str | None] = None
    """The ops' name for a distribution that they know."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        owner = next(base for base in cls.__mro__ if "log_cdf" in vars(base))
        cls._distribution = vars(owner).get("_distribution")
        # Ours would lose the subclass's own arguments, and so load another distribution. That of
        # Keras saves whatever the constructor was given.
        inherits_config = cls.get_config is ScaledEntropyLayer.get_config
        if cls._distribution is None and "__init__" in vars(cls) and inherits_config:
            cls.get_config = keras.layers.Layer.get_config  # type: ignore[method-assign]

    def log_cdf(self, x: tf.Tensor) -> tf.Tensor:
        """The log of the distribution function at scale 1, for each value of the vector `x`.

        The distribution must be symmetric about 0, so only `x <= 0` is asked. `x` is float32, or
        float64 in a layer of that dtype. The result may be minus infinity.
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_cdf(self, x)")

    def call(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        training: bool | None = False,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `y_hat`, and the bits that each batch item costs.

        Args:
            y: The values. `y`, `scale`, `loc` and `step` broadcast together.
            scale: In the units of `y`.
            loc: The centre of each distribution; by default 0.
            training: If true, `y_hat` follows `rounding`. Otherwise it is
                `round((y - loc) / step) * step + loc`, ties to even, with a straight-through
                gradient.
            step: The width of a bin. In a tensor, one that is not positive makes the bits NaN.
            where: Bools that broadcast to the values. One outside them is 0 in `y_hat` and costs
                nothing, whatever it or its parameters hold.
        """
        return self._quantize(self._latents(y, scale, loc, step, where), training)

    def bits_per_value(
        self,
        y_hat: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
    ) -> tf.Tensor:
        """What each value of `y_hat` costs. Over a batch item this sums to `bits`."""
        latents = self._latents(y_hat, scale, loc, step, where)
        self._build_once(latents.y.shape)
        return self._bits_per_value(latents)

    def compress(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
        bare: bool = False,
    ) -> tf.Tensor:
        """One string per batch item. With `bare` it has no header and no check, as in `te.encode`.

        Inside `where`, a NaN or an infinity, or a `(y - loc) / step` past int32, is an error.
        """
        arguments = self._op_arguments(scale, loc, step, where)
        return ops.tf_entropy_compress_latents(self._floats(y, "y"), bare=bool(bare), **arguments)

    def decompress(
        self,
        strings: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        *,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
        shape: Sequence[int | None] | None = None,
        max_elements: int = 2**30,
        bare: bool = False,
    ) -> tf.Tensor:
        """Exactly the `y_hat` of a call with `training=False`.

        Args:
            strings: What `compress` returned. All items must have the same shape.
            scale: The scales given to `compress`, each within a relative 1e-5. Scales further off
                give the same integers or an error.
            loc: The locations given to `compress`. They are added to the decoded integers, and may
                have drifted by 0.01 steps. Half a step, as a root mean square, is an error.
            step: As given to `compress`, and checked as `loc` is.
            where: As given to `compress`.
            shape: Each item's shape, in part or whole. It is checked, and becomes the static shape.
            max_elements: Strings that hold more values than this are refused.
            bare: As given to `compress`. Bare strings need the whole `shape`, and check nothing.
        """
        arguments = self._op_arguments(scale, loc, step, where)
        return self._decompress(strings, arguments, shape, max_elements, bare)

    def put(
        self,
        encoder: StepEncoder,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
    ) -> tuple[tf.Tensor, StepEncoder]:
        """Appends a pass to the encoder's streams, and returns `y_hat` and the next encoder.

        The arguments are those of `compress`, and broadcast to a shape that starts with the
        encoder's `batch_shape`. `y_hat` is that of a call with `training=False`, with no gradient.
        """
        return self._put(encoder, self._floats(y, "y"), self._op_arguments(scale, loc, step, where))

    def get(
        self,
        decoder: StepDecoder,
        scale: TensorLike,
        loc: TensorLike | None = None,
        step: TensorLike = 1.0,
        where: TensorLike | None = None,
        shape: TensorLike | None = None,
    ) -> tuple[tf.Tensor, StepDecoder]:
        """Reads what `put` wrote, and returns its `y_hat` and the next decoder.

        The parameters are those of `decompress`. A mismatch is an error by the `get` that takes the
        last value. `shape` is each item's, and is needed only if the parameters do not broadcast to
        the whole pass.
        """
        return self._get(decoder, self._op_arguments(scale, loc, step, where), shape)

    def _log_mass(self, residual: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
        if self._distribution is None:
            scale = clamp(scale, *self.scale_range)
            return _likelihood.symmetric_log_mass(self._own_log_cdf, residual, scale)
        formula = _log_mass_within, self._distribution, *self.scale_range
        return _likelihood.as_one_call(formula, residual, scale)

    def _own_log_cdf(self, x: tf.Tensor) -> tf.Tensor:
        """`log_cdf` for any shape. Training too asks it for a vector, as making tables must."""
        vector = x if x.shape.rank == 1 else tf.reshape(x, [-1])
        with autocast_to(x.dtype):
            result = as_tensor(self.log_cdf(vector), "the result of log_cdf")
        if result.dtype != x.dtype or not result.shape.is_compatible_with(vector.shape):
            raise ValueError(
                f"log_cdf must return a value for each of x, which is {x.dtype.name} of shape "
                f"{vector.shape}, but returned {result.dtype.name} of shape {result.shape}"
            )
        return result if vector is x else tf.reshape(result, tf.shape(x))

    def _latents(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None,
        step: TensorLike,
        where: TensorLike | None,
    ) -> Latents:
        scale, step = self._floats(scale, "scale"), self._step(step)
        loc = None if loc is None else self._floats(loc, "loc")
        y = broadcast_latents(self._floats(y, "y"), scale=scale, loc=loc, step=step)
        lattice = Lattice(loc, step, broadcast_mask(where, y))
        scale = lattice.in_steps(scale)
        return Latents(y, lattice, lambda residual: self._log_mass(residual, scale))

    @functools.cached_property
    def _sampled_prior(self) -> SampledPrior:
        return SampledPrior()

    def _op_arguments(
        self,
        scale: TensorLike,
        loc: TensorLike | None,
        step: TensorLike,
        where: TensorLike | None,
    ) -> dict[str, Any]:
        """The arguments that all coding ops take."""
        scale = as_floats(scale, "scale")
        if scale.dtype is not tf.float64:  # The ops narrow those themselves, without overflow.
            scale = self._floats(scale, "scale")
        arguments = {
            "scale": [scale],
            "loc": [] if loc is None else [self._floats(loc, "loc")],
            **self._options(step, where),
            "tables": [],
            "indexes": [],
            "low": self.scale_range[0],
            "high": self.scale_range[1],
        }
        if self._distribution is not None:
            return arguments | {"distribution": self._distribution}
        self._build_once(scale.shape)
        prior = self._own_log_cdf, self._working_dtype, self.scale_range
        return arguments | {"tables": [self._sampled_prior.tables(*prior)]}


@keras.saving.register_keras_serializable(package="tf_entropy")
class GaussianConditional(Conditional):
    """Codes each value with a Gaussian of its own scale and location, as a hyperprior predicts.

    Args:
        scale_range: `scale / step` is clamped to this range, which must lie within 1e-3 to 1e6.
            The gradient leads a scale outside it back in.
        rounding: What training does. `"noise"` adds uniform noise. `"ste"` rounds, with a
            straight-through gradient. `"mixed"` counts `bits` with noise, and rounds `y_hat`.
        seed: Makes the training noise repeatable.
    """

    _distribution = "gaussian"

    def log_cdf(self, x: tf.Tensor) -> tf.Tensor:
        return _likelihood.gaussian_log_cdf(self._floats(x, "x"))


@keras.saving.register_keras_serializable(package="tf_entropy")
class LaplaceConditional(Conditional):
    """`GaussianConditional` with a density proportional to `exp(-abs(y - loc) / scale)`."""

    _distribution = "laplace"

    def log_cdf(self, x: tf.Tensor) -> tf.Tensor:
        return self._floats(x, "x") - math.log(2)


@keras.saving.register_keras_serializable(package="tf_entropy")
class LogisticConditional(Conditional):
    """`GaussianConditional` with the distribution function `sigmoid((y - loc) / scale)`."""

    _distribution = "logistic"

    def log_cdf(self, x: tf.Tensor) -> tf.Tensor:
        return tf.math.log_sigmoid(self._floats(x, "x"))
