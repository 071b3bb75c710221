"""The ready-made priors: each a distribution inside one or two adapters."""

from typing import Any

from tf_entropy._base._convert import TensorLike
from tf_entropy.compat._adapters import RoundAdapter, SoftRoundAdapter, UniformNoiseAdapter
from tf_entropy.compat._deep_factorized import DeepFactorized
from tf_entropy.compat._distribution import Prior
from tf_entropy.compat._location_scale import Laplace, LocationScale, Logistic, Normal


class _NoisyLocationScale(UniformNoiseAdapter):
    def __init__(self, base: LocationScale, name: str) -> None:
        super().__init__(base, name)
        self.loc, self.scale = base.loc, base.scale


class NoisyNormal(_NoisyLocationScale):
    """A Gaussian of mean `loc` and deviation `scale`, plus uniform noise. Both may be trained."""

    def __init__(self, name: str = "NoisyNormal", **kwargs: Any) -> None:
        super().__init__(Normal(**kwargs), name)


class NoisyLogistic(_NoisyLocationScale):
    """As `NoisyNormal`, with the distribution function `sigmoid((x - loc) / scale)`."""

    def __init__(self, name: str = "NoisyLogistic", **kwargs: Any) -> None:
        super().__init__(Logistic(**kwargs), name)


class NoisyLaplace(_NoisyLocationScale):
    """As `NoisyNormal`, with a density proportional to `exp(-abs(x - loc) / scale)`."""

    def __init__(self, name: str = "NoisyLaplace", **kwargs: Any) -> None:
        super().__init__(Laplace(**kwargs), name)


class NoisyDeepFactorized(UniformNoiseAdapter):
    """`DeepFactorized`, whose keywords it takes, plus uniform noise."""

    def __init__(self, name: str = "NoisyDeepFactorized", **kwargs: Any) -> None:
        base = DeepFactorized(**kwargs)
        super().__init__(base, name)
        # Checkpoints of tf-entropy 0.2 have the weights here.
        self._matrices, self._biases, self._factors = base._matrices, base._biases, base._factors


class NoisyRoundAdapter(UniformNoiseAdapter):
    """`RoundAdapter` plus uniform noise."""

    def __init__(self, base: Prior, name: str = "NoisyRoundAdapter") -> None:
        super().__init__(RoundAdapter(base), name)


class NoisyRoundedNormal(NoisyRoundAdapter):
    """A rounded Gaussian plus uniform noise, with the keywords of `NoisyNormal`."""

    def __init__(self, name: str = "NoisyRoundedNormal", **kwargs: Any) -> None:
        super().__init__(Normal(**kwargs), name)


class NoisyRoundedDeepFactorized(NoisyRoundAdapter):
    """A rounded `DeepFactorized`, whose keywords it takes, plus uniform noise."""

    def __init__(self, name: str = "NoisyRoundedDeepFactorized", **kwargs: Any) -> None:
        super().__init__(DeepFactorized(**kwargs), name)


class NoisySoftRoundAdapter(UniformNoiseAdapter):
    """`SoftRoundAdapter` plus uniform noise."""

    def __init__(self, base: Prior, alpha: TensorLike, name: str = "NoisySoftRoundAdapter") -> None:
        super().__init__(SoftRoundAdapter(base, alpha), name)


class NoisySoftRoundedNormal(NoisySoftRoundAdapter):
    """A softly rounded Gaussian plus uniform noise, with the keywords of `NoisyNormal`."""

    def __init__(
        self, alpha: TensorLike = 5.0, name: str = "NoisySoftRoundedNormal", **kwargs: Any
    ) -> None:
        super().__init__(Normal(**kwargs), alpha, name)


class NoisySoftRoundedDeepFactorized(NoisySoftRoundAdapter):
    """A softly rounded `DeepFactorized`, whose keywords it takes, plus uniform noise."""

    def __init__(
        self, alpha: TensorLike = 5.0, name: str = "NoisySoftRoundedDeepFactorized", **kwargs: Any
    ) -> None:
        super().__init__(DeepFactorized(**kwargs), alpha, name)
