"""The scopes that Keras keeps for the call that is running, under any of its back ends.

This module and `_keras` hold every private name of Keras that we use. A private module is imported
only by the feature that needs it, so that a Keras which has moved it breaks nothing else.
"""

import copy
import functools
import importlib
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import keras
import tensorflow as tf

from tf_entropy._base._needs_keras import require_keras

_SCOPES = "keras.src.backend.common"

try:
    KERAS_2 = tf.keras.Model is not keras.Model
    """Whether `tf.keras` is the package tf_keras, as it is under TF_USE_LEGACY_KERAS=1."""
except ImportError:  # That is set, but the package is missing.
    KERAS_2 = False
tf_keras: Any = tf.keras if KERAS_2 else keras


@functools.cache
def private_name(module: str, name: str, feature: str) -> Any:
    """`name` from one of Keras's private modules, or an error that says what it was needed for."""
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        require_keras(f"tf-entropy, {feature},")  # An old one may not have had it yet.
        raise ImportError(
            f"tf-entropy needs {module}.{name} {feature}, but Keras {keras.__version__} does not "
            "have it. Install a newer tf-entropy, or an older Keras."
        ) from error


def autocast_to(dtype: tf.DType) -> AbstractContextManager[None]:
    """Keras variables are read as `dtype`, also in a layer of mixed precision."""
    kind = private_name(_SCOPES, "AutocastScope", "for the precision of its entropy layers")
    scope: AbstractContextManager[None] = kind(dtype.name)
    return scope


def autocast_dtype() -> str | None:
    """The type that Keras variables are read as just now, or None for their own."""
    feature = "for te.portable, and for entropy models under tf.distribute"
    scope = private_name(_SCOPES, "get_autocast_scope", feature)()
    return str(scope.dtype) if scope and scope.dtype else None


def default_compute_dtype() -> str:
    """That of Keras's policy. A replica's thread does not see it, and takes the running layer's."""
    running = autocast_dtype() if tf.distribute.has_strategy() else None
    return running or str(tf_keras.mixed_precision.global_policy().compute_dtype)


def tracing_for_shapes() -> bool:
    """Whether Keras only wants shapes. To rebuild a loaded model, it makes every input float32."""
    with keras.SymbolicScope() as scope:
        return scope.original_scope is not None


def _stateless_scope() -> Any:
    with keras.StatelessScope(initialize_variables=False) as scope:
        return scope.original_scope


def in_stateless_call() -> bool:
    """Whether Keras reads other values in the place of its variables."""
    return _stateless_scope() is not None and not tracing_for_shapes()


@contextmanager
def outside_keras_call() -> Iterator[None]:
    """For a trace that outlives the call of the layer around it.

    Layers do not inherit that call's `training`. Where Keras only wants shapes, it puts off making
    variables and reads their initializers; here they are made.
    """
    state = private_name(_SCOPES, "global_state", "for te.portable")
    call = state.get_global_attribute("current_call_ctx")
    stateless, inner = _stateless_scope(), None
    if in_stateless_call():  # A copy, since the trace's tensors cannot serve as updates outside it.
        inner = copy.copy(stateless)
        inner.state_mapping, inner.losses = dict(stateless.state_mapping), []
    state.set_global_attribute("current_call_ctx", call and type(call)(call.entry_layer))
    state.set_global_attribute("stateless_scope", inner)
    try:
        if stateless is not None and inner is None:
            with tf.init_scope(), keras.StatelessScope():
                pass  # Leaving the outermost scope makes the variables.
        yield
    finally:
        state.set_global_attribute("current_call_ctx", call)
        state.set_global_attribute("stateless_scope", stateless)


def keras_masks(values: Any) -> list[Any]:
    """The mask of each of the nested `values`, or None."""
    mask_of = private_name(f"{_SCOPES}.masking", "get_keras_mask", "for te.portable")
    return list(map(mask_of, tf.nest.flatten(values)))


def set_keras_masks(values: Any, masks: list[Any]) -> None:
    """Takes what `keras_masks` gives."""
    set_mask = private_name(f"{_SCOPES}.masking", "set_keras_mask", "for te.portable")
    for value, mask in zip(tf.nest.flatten(values), masks, strict=True):
        if mask is not None:
            set_mask(value, mask)


def refuse_keras_3(what: str, inputs: Any = ()) -> None:
    """For what was made for Keras 2, and a Keras 3 model would neither train nor save."""
    state = private_name(_SCOPES, "global_state", "for te.compat under Keras 2")
    symbolic = any(isinstance(each, keras.KerasTensor) for each in tf.nest.flatten(inputs))
    if symbolic or state.get_global_attribute("current_call_ctx") is not None:
        raise TypeError(
            f"{what} is used in a Keras 3 model, but follows `tf.keras`, which is Keras 2. Build "
            "the model with `tf.keras`, or unset TF_USE_LEGACY_KERAS."
        )


def in_legacy_keras(inputs: Any) -> bool:
    """Whether a Keras 2 layer is running, or any of the nested `inputs` comes from Keras 2."""
    utilities = sys.modules.get("tf_keras.src.engine.base_layer_utils")
    return utilities is not None and (
        utilities.call_context().in_call
        or any(type(each).__module__.startswith("tf_keras.") for each in tf.nest.flatten(inputs))
    )
