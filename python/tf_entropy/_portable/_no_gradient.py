"""Makes a gradient through a portable function an error, where it would be silently left out."""

import uuid
from collections.abc import Sequence
from functools import partial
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


def _refusal(count: int, forward_too: bool, _: Any, *gradients: tf.Tensor) -> list[Any]:
    """The gradient of an op that passes on `count` results, and then their sources."""
    upstream = gradients[:count]
    unused = [tf.reduce_all(tf.equal(tf.convert_to_tensor(each), 0)) for each in upstream]
    with tf.control_dependencies([checked(tf.constant(0), unused, _PROBLEM)]):
        zeros = [tf.identity(tf.zeros_like(each)) for each in gradients[count:]]
    # Forward mode differentiates this function. A SavedModel holds no gradient of a gradient.
    if forward_too and not tracing_to_save():
        zeros = refusing_gradients(zeros, upstream, forward_too=False)
    return [None] * count + zeros


def refusing_gradients(results: Any, sources: Sequence[Any], *, forward_too: bool = True) -> Any:
    """`results`, tied to `sources` so that any gradient but zero that reaches them is an error.

    The error waits until run time, since a `tf.function` under a tape traces the gradients of all
    its results, even of those that nothing uses.
    """
    leaves = tf.nest.flatten(results, expand_composites=True)
    floats = [tf.stop_gradient(leaf) for leaf in leaves if _has_floats(leaf)]
    inputs = [tf.convert_to_tensor(source) for source in sources if _has_floats(source)]

    if floats and inputs:
        # `tf.custom_gradient` would keep the whole graph for ever. A SavedModel traces one gradient
        # for each name, so each op needs a name of its own.
        name = f"TfEntropyRefusal-{uuid.uuid4().hex}"
        tf.RegisterGradient(name)(partial(_refusal, len(floats), forward_too))
        with tf.compat.v1.get_default_graph().gradient_override_map({"IdentityN": name}):
            floats = tf.identity_n([*floats, *inputs])
    guarded = iter(floats)
    leaves = [next(guarded) if _has_floats(leaf) else leaf for leaf in leaves]
    return tf.nest.pack_sequence_as(results, leaves, expand_composites=True)
