"""The inputs on which speed and size are measured. Needs NumPy only."""

import math
from typing import Any, NamedTuple

import numpy as np

SCALES = np.geomspace(0.11, 256.0, 64)
"""The scale ladder of the hyperprior literature: one Gaussian table per entry."""

_erf = np.vectorize(math.erf)


class Latents(NamedTuple):
    """Integer symbols, and for each the entry of SCALES that it was drawn from."""

    values: np.ndarray
    indexes: np.ndarray


def gaussian_mass(values: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Mass of a zero-mean Gaussian on the unit bins around `values`."""
    width = scale * math.sqrt(2)
    return np.asarray(0.5 * (_erf((values + 0.5) / width) - _erf((values - 0.5) / width)))


def pmfs(name: str, seed: int = 0) -> tuple[np.ndarray, int]:
    """Rows of probabilities, and the precision to quantize them to."""
    rng = np.random.default_rng(seed)
    if name == "pixels":  # An autoregressive image model's output.
        centre, width = rng.uniform(0, 255, (4096, 1)), rng.uniform(1, 30, (4096, 1))
        mass = np.exp(-np.abs(np.arange(256) - centre) / width)
    elif name == "tokens":  # A language model's output.
        mass = np.exp(3 * rng.standard_normal((16, 32000)))
    else:
        raise KeyError(name)
    return (mass / mass.sum(-1, keepdims=True)).astype(np.float32), 16


def row_limits(name: str, seed: int = 0) -> np.ndarray:
    """Limits for a ragged range that starts at 0; about 4 million values in all."""
    rows, longest = {"short": (500_000, 16), "long": (400, 20_000)}[name]
    return np.random.default_rng(seed).integers(0, longest + 1, rows, dtype=np.int32)


def latents(name: str, seed: int = 0) -> Latents:
    """Hyperprior latents of a Kodak-sized photo or of a 4K frame."""
    shape, largest_scale = {
        "kodak-low": ((32, 48, 192), 1.0),
        "kodak-high": ((32, 48, 192), 32.0),
        "4k-low": ((135, 240, 192), 1.0),
        "4k-high": ((135, 240, 192), 32.0),
    }[name]
    rng = np.random.default_rng(seed)
    indexes = rng.integers(0, np.searchsorted(SCALES, largest_scale), shape, dtype=np.int32)
    values = np.rint(rng.standard_normal(shape) * SCALES[indexes]).astype(np.int32)
    return Latents(values, indexes)


def weights(seed: int = 0) -> np.ndarray:
    """An int8 embedding table, 32768 x 512, to be coded with one fitted table."""
    real = np.random.default_rng(seed).laplace(0, 6, (32768, 512))
    return np.clip(np.rint(real), -127, 127).astype(np.int8)


def exponents(seed: int = 0) -> np.ndarray:
    """The exponents of 16 million Gaussian weights, less the bias: few symbols, about 2.5 bits."""
    real = np.random.default_rng(seed).standard_normal((32768, 512), dtype=np.float32)
    return np.frexp(real)[1].astype(np.int8)


def ideal_bytes(data: Latents) -> float:
    """Information content of the latents under the distributions that drew them."""
    pairs, counts = np.unique(data.values.astype(np.int64) * 64 + data.indexes, return_counts=True)
    mass = gaussian_mass(pairs // 64, SCALES[pairs % 64])
    return float(-(counts * np.log2(mass)).sum() / 8)


BYTES = {"weights": weights, "exponents": exponents}


def coders(side: Any, name: str) -> tuple[Any, ...]:
    """The encoder and decoder of `te` or `tel`, the values, and the other arguments of both."""
    if name in BYTES:
        return side.encode, lambda data: side.decode(data, dtype="int8"), BYTES[name]()
    tables = side.Tables.gaussian(SCALES)
    return (
        lambda values, indexes: side.encode(values, tables, indexes=indexes),
        lambda data, indexes: side.decode(data, tables, indexes=indexes),
        *latents(name),
    )
