"""Entropy layers whose distribution has a scale and a location for each value."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import keras
import tensorflow as tf

from tf_entropy._bounds import clamp
from tf_entropy._convert import TensorLike
from tf_entropy.layers import _likelihood
from tf_entropy.layers._entropy_layer import (
    EntropyLayer,
    bits_per_item,
    broadcast_latents,
    checked_scale_range,
)

__all__ = ["GaussianConditional", "LaplaceConditional", "LogisticConditional"]


class _Conditional(EntropyLayer):
    _log_mass: ClassVar[Callable[[tf.Tensor, tf.Tensor], tf.Tensor]]

    def __init__(
        self, scale_range: Sequence[float] = (0.11, 256), *, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed=seed, **kwargs)
        self.scale_range = checked_scale_range(scale_range)

    def call(
        self,
        y: TensorLike,
        scale: TensorLike,
        loc: TensorLike | None = None,
        training: bool | None = False,
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns `y_hat`, and the bits that each batch item costs.

        In training `y_hat` is `y` plus uniform noise. Otherwise it is `round(y - loc) + loc`, ties
        to even, with a straight-through gradient. `y`, `scale` and `loc` broadcast together.
        """
        y, scale = self._floats(y, "y"), self._floats(scale, "scale")
        loc = None if loc is None else self._floats(loc, "loc")
        y = broadcast_latents(y, scale=scale, loc=loc)
        residual = self._noisy_or_rounded(y if loc is None else y - loc, training)
        log_mass = type(self)._log_mass(residual, clamp(scale, *self.scale_range))
        return self._y_hat(residual, loc), bits_per_item(log_mass)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale_range": self.scale_range}


@keras.saving.register_keras_serializable(package="tf_entropy")
class GaussianConditional(_Conditional):
    """Codes each value with a Gaussian of its own scale and location, as a hyperprior predicts.

    Args:
        scale_range: Scales are clamped to this range, which must lie within 1e-3 to 1e6. The
            gradient leads a scale outside it back in.
        seed: Makes the training noise repeatable.
    """

    _log_mass = _likelihood.gaussian_log_mass


@keras.saving.register_keras_serializable(package="tf_entropy")
class LaplaceConditional(_Conditional):
    """`GaussianConditional` with a density proportional to `exp(-abs(y - loc) / scale)`."""

    _log_mass = _likelihood.laplace_log_mass


@keras.saving.register_keras_serializable(package="tf_entropy")
class LogisticConditional(_Conditional):
    """`GaussianConditional` with the distribution function `sigmoid((y - loc) / scale)`."""

    _log_mass = _likelihood.logistic_log_mass
