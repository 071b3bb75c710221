"""Probabilities to the integer tables that entropy coders use."""

import numpy as np
from numpy.typing import NDArray

from tf_entropy_lite import _native
from tf_entropy_lite._convert import ArrayLike, as_floats


def pmf_to_quantized_cdf(
    pmf: ArrayLike,
    precision: int,
    *,
    normalize: bool = False,
    keep_zeros: bool = False,
    threads: int | None = None,
) -> NDArray[np.int32]:
    """Quantizes each row of probabilities to integer counts, and returns their running sums.

    The result is that of `tf_entropy.pmf_to_quantized_cdf`: its last axis is one longer than that
    of `pmf`, and each row starts at 0.

    Args:
        pmf: Finite and not negative, with the symbols on the last axis.
        precision: From 1 to 24. A row's counts sum to at most `2**precision`.
        normalize: Take `pmf` as weights of any scale, and give each row the counts with the total
            `2**precision` that have the shortest expected code.
        keep_zeros: Give an exact zero a count of 0, not 1.
        threads: The most to use, by default one for each core.
    """
    masses = as_floats(pmf, "pmf")
    return _native.pmf_to_quantized_cdf(masses, precision, normalize, keep_zeros, threads)
