"""What we need of Keras 3's layers and variables that it has no public means for.

This module and `_keras_state` hold every private name of Keras that we use. A new release may
change them, and tests/base/test_private.py then says which.
"""

import functools
import io
import threading
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_entropy._base._needs_keras import require_keras
from tf_entropy.layers._keras_state import (
    KERAS_2,
    in_stateless_call,
    private_name,
    refuse_keras_3,
    tf_keras,
)

require_keras("tf_entropy.layers")

_BUILDING = threading.RLock()


class ResizableVector(keras.Variable):
    """A weight that takes the length of what is loaded into it, also in functions traced before."""

    _value: tf.Variable | None

    def _initialize(self, value: Any) -> None:
        with tf.device("CPU"):
            self._value = tf.Variable(
                value, shape=[None], dtype=self.dtype, trainable=False, name=self.name
            )

    @property
    def shape(self) -> tf.TensorShape:
        # A checkpoint writes to the TensorFlow variable behind Keras's back.
        if self._value is not None and tf.executing_eagerly():
            self._shape = tuple(tf.convert_to_tensor(self._value).shape)
        return tf.TensorShape(self._shape)


class LayerBuiltOnce(keras.layers.Layer):
    """Makes its weights once, even if several threads are the first to use it."""

    def _maybe_build(self, call_spec: Any) -> None:
        with _BUILDING:
            super()._maybe_build(call_spec)

    def _build_once(self, shape: tf.TensorShape) -> None:
        """For methods other than `call`."""
        with _BUILDING:
            if not self.built:
                self.build(None if shape.rank is None else tuple(shape))


class LayerWithSaveHook(keras.layers.Layer):
    """Calls `_before_saving` when TensorFlow is about to write a SavedModel or a checkpoint."""

    def _before_saving(self) -> None:
        raise NotImplementedError

    def _trackable_children(self, *args: Any, **kwargs: Any) -> Any:
        if self.built and tf.executing_eagerly():
            self._before_saving()
        return super()._trackable_children(*args, **kwargs)


class _SharedVariable(keras.Variable):
    """A Keras weight whose storage is an existing `tf.Variable`."""

    def __init__(self, storage: tf.Variable) -> None:
        self.storage = storage
        name = storage.name.partition(":")[0].rpartition("/")[2]
        super().__init__("zeros", storage.shape, storage.dtype.name, autocast=False, name=name)

    def _initialize(self, value: Any) -> None:
        self._value = self.storage


def as_keras_variable(variable: tf.Variable) -> keras.Variable:
    """The one Keras weight that stands for `variable`. Keras 3 trains and saves no other kind."""
    if "_tf_entropy_weight" not in vars(variable):
        variable._tf_entropy_weight = _SharedVariable(variable)
        variable._tf_entropy_weight.trainable = variable.trainable
    return variable._tf_entropy_weight


def as_keras_reads(value: Any) -> Any:
    """What a `stateless_call` gave for `value`, if that is a `tf.Variable` that Keras tracks."""
    if KERAS_2 and isinstance(value, tf.Variable):
        refuse_keras_3("a learned prior")
    weight = getattr(value, "_tf_entropy_weight", value)
    return weight if weight is not value and in_stateless_call() else value


class _ModuleInKeras2Files(tf.Module, tf_keras.losses.Loss):
    """Keras 2 trains a module, but its `.keras` files pass over one unless it counts as a loss."""

    def save_own_variables(self, store: Any) -> None:
        for i, variable in enumerate(self.variables):
            store[str(i)] = variable.numpy()

    def load_own_variables(self, store: Any) -> None:
        for i, variable in enumerate(self.variables):
            variable.assign(np.asarray(store[str(i)]))


Module: Any = _ModuleInKeras2Files if KERAS_2 else tf.Module


class TrackedModule(Module):
    """A module whose `_learned` variables become weights of any Keras 3 layer that holds it.

    It cannot be a layer itself: Keras refuses a new layer in a built model, and that is where
    tensorflow-compression's users put their entropy models after training. One that makes or
    takes variables must call `teach_keras_to_track_modules`.
    """

    def _learned(self) -> list[tf.Variable | keras.Variable]:
        return []


def is_variable(value: Any) -> bool:
    """Of TensorFlow or of Keras."""
    return isinstance(value, tf.Variable | keras.Variable)


def learned_in(values: list[Any]) -> list[Any]:
    """The variables among `values` and in their lists and modules, each once."""
    found = []
    for value in values:
        if is_variable(value):
            found.append(value)
        elif isinstance(value, TrackedModule):
            found += value._learned()
        elif isinstance(value, list) and all(map(is_variable, value)):
            found += value
        elif not isinstance(value, tf.Tensor):
            found += getattr(value, "variables", ())
    return list({id(each): each for each in found}.values())


@functools.cache
def teach_keras_to_track_modules() -> None:
    """Keras has no hook for this. Nothing changes for objects that are not `TrackedModule`s."""
    if KERAS_2:
        return
    kind = private_name("keras.src.utils.tracking", "Tracker", "to train the priors of te.compat")
    track = kind.track

    @functools.wraps(track)
    def track_modules_too(tracker: Any, attribute: Any) -> Any:
        for each in attribute._learned() if isinstance(attribute, TrackedModule) else ():
            is_new = isinstance(each, tf.Variable) and "_tf_entropy_weight" not in vars(each)
            # A built layer may point to weights that another one holds. New ones, Keras refuses.
            if is_new or not tracker.locked:
                track(tracker, as_keras_variable(each) if isinstance(each, tf.Variable) else each)
        return track(tracker, attribute)

    kind.track = track_modules_too


# Keras's files hold only objects of one unexported class, which its losses and layers derive from.
_Saveable: Any = next(base for base in keras.Loss.__mro__ if issubclass(keras.Layer, base))


class SavedByKeras(_Saveable):
    """No layer, but its state goes into the Keras files of a layer that holds it."""

    __reduce__ = object.__reduce__  # Keras would pickle it as a model.

    def _stored_arrays(self) -> list[np.ndarray]:
        raise NotImplementedError

    def _restore_arrays(self, arrays: list[np.ndarray]) -> None:
        raise NotImplementedError

    def _obj_type(self) -> str:
        return "Layer"

    def save_own_variables(self, store: Any) -> None:
        for i, array in enumerate(self._stored_arrays()):
            store[str(i)] = array

    def load_own_variables(self, store: Any) -> None:
        self._restore_arrays([np.asarray(store[str(i)]) for i in range(len(store.keys()))])


@functools.cache
def carry_in_weight_lists() -> None:
    """Makes `get_weights` end with an array of bytes for each `SavedByKeras` that has state.

    Such state cannot be a weight: its size varies, and a built layer takes no new weights. Keras
    has no hook here either. Nothing changes for a layer that holds no such object.
    """
    if KERAS_2:
        return
    get_weights, set_weights = keras.Layer.get_weights, keras.Layer.set_weights

    @functools.wraps(get_weights)
    def get_held_too(layer: keras.Layer) -> list[np.ndarray]:
        weights = list(get_weights(layer))
        for each in _held_state(layer):
            packed = io.BytesIO()
            np.savez(packed, *each._stored_arrays())
            weights.append(np.frombuffer(packed.getvalue(), np.uint8))
        return weights

    @functools.wraps(set_weights)
    def set_held_too(layer: keras.Layer, weights: list[np.ndarray]) -> None:
        held, count = _held_state(layer), len(layer.weights)
        if held and len(weights) == count + len(held):
            for each, packed in zip(held, weights[count:], strict=True):
                each._restore_arrays(list(np.load(io.BytesIO(bytes(packed))).values()))
            weights = weights[:count]
        set_weights(layer, weights)

    keras.Layer.get_weights, keras.Layer.set_weights = get_held_too, set_held_too


def _held_state(layer: keras.Layer) -> list[SavedByKeras]:
    def under(value: Any) -> Iterator[SavedByKeras]:
        if isinstance(value, SavedByKeras):
            yield value
            yield from under(
                [x for _, x in sorted(vars(value).items()) if isinstance(x, SavedByKeras)]
            )
        elif isinstance(value, Mapping | list | tuple):
            for each in value.values() if isinstance(value, Mapping) else value:
                yield from under(each)

    attributes = [
        value
        for each in layer._flatten_layers()
        for name, value in sorted(vars(each).items())
        if not name.startswith("_self_")
    ]
    return list({id(each): each for each in under(attributes) if each._stored_arrays()}.values())


class LayerOfAnyVariables(keras.layers.Layer):
    """Also trains and saves the `tf.Variable`s that it holds, which Keras passes over."""

    def __setattr__(self, name: str, value: Any) -> None:
        is_plain = isinstance(value, tf.Variable)
        super().__setattr__(name, as_keras_variable(value) if is_plain else value)

    def _post_build(self) -> None:
        # Those in containers and modules, which may have been filled since their assignment.
        known = {id(weight.value) for weight in self.variables}
        attributes = [value for name, value in vars(self).items() if not name.startswith("_self_")]
        held = tf.nest.flatten(attributes)
        held += [x for each in held if isinstance(each, tf.Module) for x in each.variables]
        plain = [each for each in held if isinstance(each, tf.Variable) and id(each) not in known]
        for i, variable in enumerate(plain):
            self._tracker.track(as_keras_variable(variable))
            self._track_trackable(variable, f"held_{i}", overwrite=True)  # For checkpoints.
        super()._post_build()

    def load_own_variables(self, store: Any) -> None:
        own = self._trainable_variables + self._non_trainable_variables
        native = [each for each in own if not isinstance(each, _SharedVariable)]
        if len(store.keys()) != len(native) or len(native) == len(own):
            super().load_own_variables(store)
            return
        warnings.warn(
            f"the file lacks the tf.Variables of layer '{self.name}', as those of tf-entropy 0.2 "
            "do, so they keep their values",
            stacklevel=2,
        )
        for i, weight in enumerate(native):
            weight.assign(store[str(i)])


def upstream_layers(model: keras.Model) -> dict[keras.Layer, set[keras.Layer]]:
    """For each layer of a functional model, those that every call of it depends on."""
    of_calls: dict[Any, set[keras.Layer]] = {}
    of_layers: dict[keras.Layer, set[keras.Layer]] = {}
    for _, calls in sorted(getattr(model, "_nodes_by_depth", {}).items(), reverse=True):
        for call in calls:
            parents = [{each.operation, *of_calls.get(each, ())} for each in call.parent_nodes]
            found = of_calls[call] = set().union(*parents)
            of_layers[call.operation] = found & of_layers.get(call.operation, found)
    return of_layers


def allow_more_weights(layer: keras.Layer) -> None:
    """Reopens a layer's list of weights, which Keras closes early when it has a `lora_rank`."""
    layer._tracker.unlock()


def allow_plain_arguments(layer: keras.Layer) -> None:
    """Lets a layer take positional arguments that are not tensors."""
    layer._allow_non_tensor_positional_args = True


def kernel_without_lora(convolution: keras.Layer) -> keras.Variable:
    """The stored kernel. The public `kernel` adds the low-rank adaptation to it."""
    return convolution._kernel
