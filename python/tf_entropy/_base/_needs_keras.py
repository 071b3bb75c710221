"""Keeps a Keras that we cannot use from breaking the features that need TensorFlow alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

OLDEST_KERAS = (3, 10)
"""pyproject.toml and the Makefile state the same."""


def _problem() -> str | None:
    try:
        import keras
    except Exception as error:  # It imports whichever back end is configured.
        return f"importing Keras failed with {error!r}"
    if tuple(map(int, keras.__version__.split(".")[:2])) < OLDEST_KERAS:
        return f"Keras {keras.__version__} is installed"
    if keras.config.backend() != "tensorflow":
        return f"Keras runs on {keras.config.backend()}"
    return None


_PROBLEM = _problem()


def require_keras(feature: str) -> None:
    """Raises unless the installed Keras is one that `feature` works with."""
    if _PROBLEM is not None:
        oldest = ".".join(map(str, OLDEST_KERAS))
        raise ImportError(
            f"{feature} needs Keras {oldest} or later on the TensorFlow back end, but {_PROBLEM}. "
            f"Use `pip install 'keras>={oldest}'`, and set KERAS_BACKEND=tensorflow."
        )


@contextmanager
def needing_keras(package: dict[str, Any]) -> Iterator[None]:
    """For imports into a package's `globals()`. Names that Keras spoils raise only when used."""

    def missing(name: str) -> Any:
        if name in package["__all__"]:
            require_keras(f"{package['__name__']}.{name}")
        raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")

    try:
        yield
    except Exception:
        if _PROBLEM is None:
            raise
        package["__getattr__"] = missing
