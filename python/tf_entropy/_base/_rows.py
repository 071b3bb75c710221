"""Arguments that may be dense or ragged, in the form that ops take them."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tf_entropy._base._convert import TensorLike, as_integers


class Rows(NamedTuple):
    flat: tf.Tensor
    splits: list[tf.Tensor]
    """Empty if dense, else the int64 row splits alone."""

    @classmethod
    def of(
        cls, value: TensorLike, name: str, convert: Callable[[TensorLike, str], tf.Tensor]
    ) -> "Rows":
        if not isinstance(value, tf.RaggedTensor):
            return cls(convert(value, name), [])
        if value.ragged_rank > 1:
            raise ValueError(
                f"{name} has {value.ragged_rank} ragged axes, but only the second may be ragged; "
                "see `merge_dims`, or `ragged_rank=1` of `tf.ragged.constant`"
            )
        return cls(convert(value.values, name), [tf.cast(value.row_splits, tf.int64)])


def integer_rows(value: TensorLike, name: str) -> Rows:
    return Rows.of(value, name, as_integers)


def indexes_inputs(indexes: TensorLike | None) -> dict[str, list[tf.Tensor]]:
    """The optional inputs `indexes` and `indexes_row_splits` of an op."""
    if indexes is None:
        return {"indexes": [], "indexes_row_splits": []}
    rows = integer_rows(indexes, "indexes")
    return {"indexes": [rows.flat], "indexes_row_splits": rows.splits}
