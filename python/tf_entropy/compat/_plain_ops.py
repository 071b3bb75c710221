"""tensorflow-compression's ops that take no handle."""

import tensorflow as tf

from tf_entropy._base._convert import (
    TensorLike,
    as_exact_floats,
    as_floats,
    as_int,
    as_integers,
    as_streams,
)
from tf_entropy._base._loader import ops

tf.no_gradient("StochasticRound")
tf.no_gradient("TfEntropy>PmfToFilledCdf")


def _int32(**arguments: TensorLike) -> dict[str, tf.Tensor]:
    return {name: as_integers(value, name, tf.int32) for name, value in arguments.items()}


def _attrs(**arguments: int) -> dict[str, int]:
    return {name: as_int(value, name) for name, value in arguments.items()}


def range_encode(
    data: TensorLike, cdf: TensorLike, precision: int, debug_level: int = 1, name: str | None = None
) -> tf.Tensor:
    """`te.range_encode` with the op's `debug_level`.

    With 1, a CDF must have two symbols or more and rise strictly to exactly `2**precision`.
    """
    return ops.range_encode(
        as_integers(data, "data", tf.int16),
        **_int32(cdf=cdf),
        **_attrs(precision=precision, debug_level=debug_level),
        name=name,
    )


def range_decode(
    encoded: TensorLike,
    shape: TensorLike,
    cdf: TensorLike,
    precision: int,
    debug_level: int = 1,
    name: str | None = None,
) -> tf.Tensor:
    """`te.range_decode` with the `debug_level` of `range_encode`. Returns int16."""
    return ops.range_decode(
        as_streams(encoded, "encoded"),
        **_int32(shape=shape, cdf=cdf),
        **_attrs(precision=precision, debug_level=debug_level),
        name=name,
    )


def unbounded_index_range_encode(
    data: TensorLike,
    index: TensorLike,
    cdf: TensorLike,
    cdf_size: TensorLike,
    offset: TensorLike,
    precision: int,
    overflow_width: int,
    debug_level: int = 1,
    name: str | None = None,
) -> tf.Tensor:
    """Range-codes any int32 values as one scalar string.

    Args:
        data: The values, of any shape.
        index: For each value, its row of `cdf`. It has the shape of `data`.
        cdf: A matrix with one CDF a row. The last symbol of each escapes all values outside it.
        cdf_size: For each row, how many of its entries are the CDF.
        offset: For each row, the value of symbol 0.
        precision: Of the CDFs, from 1 to 16.
        overflow_width: The bits in each digit of an escaped value, from 1 to 16.
        debug_level: As in `range_encode`. It never changes the bytes.
        name: A name for the op.
    """
    return ops.unbounded_index_range_encode(
        **_int32(data=data, index=index, cdf=cdf, cdf_size=cdf_size, offset=offset),
        **_attrs(precision=precision, overflow_width=overflow_width, debug_level=debug_level),
        name=name,
    )


def unbounded_index_range_decode(
    encoded: TensorLike,
    index: TensorLike,
    cdf: TensorLike,
    cdf_size: TensorLike,
    offset: TensorLike,
    precision: int,
    overflow_width: int,
    debug_level: int = 1,
    name: str | None = None,
) -> tf.Tensor:
    """Reverses `unbounded_index_range_encode`. Returns int32 in the shape of `index`."""
    return ops.unbounded_index_range_decode(
        as_streams(encoded, "encoded"),
        **_int32(index=index, cdf=cdf, cdf_size=cdf_size, offset=offset),
        **_attrs(precision=precision, overflow_width=overflow_width, debug_level=debug_level),
        name=name,
    )


def run_length_encode(
    data: TensorLike,
    run_length_code: int,
    magnitude_code: int,
    use_run_length_for_non_zeros: bool,
    name: str | None = None,
) -> tf.Tensor:
    """Codes the runs of zeros in `data`, and the values between them, as one scalar string.

    Args:
        data: int32 values of any shape.
        run_length_code: The Rice parameter of run lengths, up to 31, or negative for the gamma
            code.
        magnitude_code: The same for magnitudes. The gamma code refuses `-2**31`.
        use_run_length_for_non_zeros: Also code the lengths of the runs of other values.
        name: A name for the op.
    """
    return ops.run_length_encode(
        **_int32(data=data),
        **_attrs(run_length_code=run_length_code, magnitude_code=magnitude_code),
        use_run_length_for_non_zeros=use_run_length_for_non_zeros,
        name=name,
    )


def run_length_decode(
    code: TensorLike,
    shape: TensorLike,
    run_length_code: int,
    magnitude_code: int,
    use_run_length_for_non_zeros: bool,
    name: str | None = None,
) -> tf.Tensor:
    """Reverses `run_length_encode`. Returns int32 of `shape`, and ignores any bytes left over.

    A code that ends early, or holds a run past the end of `shape`, is a `DataLossError`.
    """
    return ops.run_length_decode(
        as_streams(code, "code"),
        **_int32(shape=shape),
        **_attrs(run_length_code=run_length_code, magnitude_code=magnitude_code),
        use_run_length_for_non_zeros=use_run_length_for_non_zeros,
        name=name,
    )


def run_length_gamma_encode(data: TensorLike, name: str | None = None) -> tf.Tensor:
    """The same as `run_length_encode(data, -1, -1, False)`."""
    return ops.run_length_gamma_encode(**_int32(data=data), name=name)


def run_length_gamma_decode(
    code: TensorLike, shape: TensorLike, name: str | None = None
) -> tf.Tensor:
    """The same as `run_length_decode(code, shape, -1, -1, False)`."""
    return ops.run_length_gamma_decode(as_streams(code, "code"), **_int32(shape=shape), name=name)


def pmf_to_quantized_cdf(pmf: TensorLike, precision: int, name: str | None = None) -> tf.Tensor:
    """tensorflow-compression's tables: CDFs that rise strictly to exactly `2**precision`.

    Use it to rebuild the tables of old streams. For new ones,
    `te.pmf_to_quantized_cdf(..., normalize=True)` is much faster.

    Args:
        pmf: Finite and not negative, with from 2 to `2**precision` symbols on the last axis. It is
            rounded to float32.
        precision: From 1 to 16.
        name: A name for the op.

    Returns:
        int32, with the last dimension one longer than that of `pmf`. It has no gradient.
    """
    pmf = tf.cast(as_floats(pmf, "pmf"), tf.float32)
    return ops.tf_entropy_pmf_to_filled_cdf(pmf, as_int(precision, "precision"), name)


def stochastic_round(
    inputs: TensorLike, step_size: TensorLike, seed: TensorLike, name: str | None = None
) -> tf.Tensor:
    """Rounds `inputs / step_size` up with a chance equal to its fraction, and otherwise down.

    Args:
        inputs: float32, float16 or bfloat16. Each quotient must be finite and fit int32.
        step_size: A scalar. It is rounded to float32.
        seed: int32 values of any shape. An empty seed is taken from the clock.
        name: A name for the op.

    Returns:
        int32 in the shape of `inputs`. It has no gradient.
    """
    inputs = as_exact_floats(inputs, "inputs")
    if inputs.dtype == tf.float64:
        raise TypeError("inputs must hold floats of at most 32 bits; cast it to float32")
    step_size = tf.cast(as_floats(step_size, "step_size"), tf.float32)
    return ops.stochastic_round(inputs, step_size, **_int32(seed=seed), name=name)
