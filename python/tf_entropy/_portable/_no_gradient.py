"""Makes a gradient through a portable function an error, where it would be silently left out."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_entropy._base._convert import checked
from tf_entropy._base._private import tracing_to_save

_PROBLEM = (
    "te.portable has no gradient. Train the original function, or pass the results through "
    "tf.stop_gradient to treat them as constants."
)


def _has_floats(value: Any) -> bool:
    return bool(tf.is_tensor(value) and (value.dtype.is_floating or value.dtype.is_complex))


def refusing_gradients(results: Any, sources: Sequence[Any], *, forward_too: bool = True) -> Any:
    """`results`, tied to `sources` so that any gradient but zero that reaches them is an error.

    The error waits until run time, since a `tf.function` under a tape traces the gradients of all
    its results, even of those that nothing uses.
    """
    leaves = tf.nest.flatten(results, expand_composites=True)
    floats = [tf.stop_gradient(leaf) for leaf in leaves if _has_floats(leaf)]
    inputs = [tf.convert_to_tensor(source) for source in sources if _has_floats(source)]

    def gradient(*upstream: tf.Tensor) -> list[Any]:
        unused = [tf.reduce_all(tf.equal(tf.convert_to_tensor(each), 0)) for each in upstream]
        with tf.control_dependencies([checked(tf.constant(0), unused, _PROBLEM)]):
            zeros = [tf.identity(tf.zeros_like(x)) for x in inputs]
        # Forward mode differentiates this function. A SavedModel holds no gradient of a gradient.
        if forward_too and not tracing_to_save():
            zeros = refusing_gradients(zeros, upstream, forward_too=False)
        return [None] * len(floats) + zeros

    @tf.custom_gradient
    def tied(*_: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., list[Any]]]:
        return floats, gradient

    guarded = iter(tied(*floats, *inputs) if floats and inputs else floats)
    leaves = [next(guarded) if _has_floats(leaf) else leaf for leaf in leaves]
    return tf.nest.pack_sequence_as(results, leaves, expand_composites=True)
