"""Every use of a private TensorFlow or Keras name, each behind a name of our own.

A new release of either may change these. tests/python/test_private.py then says which, and it fails
if such a name is used in any other module.
"""

import copy
import functools
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, TypeVar

import keras
import numpy as np
import tensorflow as tf
from keras.src.backend.common import AutocastScope, get_autocast_scope, global_state
from keras.src.backend.common.stateless_scope import get_stateless_scope
from keras.src.backend.common.symbolic_scope import in_symbolic_scope
from keras.src.backend.common.variables import initialize_all_variables
from keras.src.saving.keras_saveable import KerasSaveable
from keras.src.utils.tracking import Tracker
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorflow.python.eager.context import eager_mode
from tensorflow.python.framework import type_spec_registry
from tensorflow.python.ops.control_flow_util_v2 import get_func_graph
from tensorflow.python.ops.resource_variable_ops import ResourceVariable

_HolderClass = TypeVar("_HolderClass", bound="type[StringHolder]")

_BUILDING = threading.RLock()

NEVER_INLINED = {"_noinline": True}
"""For the `experimental_attributes` of a `tf.function`."""

CONTROL_FLOW_HINTS = {"_lower_using_switch_merge", "_read_only_resource_inputs"}
"""The attrs that say how to run a call, a conditional or a loop, whatever its functions compute."""


class StringHolder(tf.__internal__.CompositeTensor, tf.__internal__.tracking.Trackable):
    """One string, `_data`, that passes through `tf.function` and that checkpoints restore.

    `tf.experimental.ExtensionType` does only the first. Subclasses need `register_string_holder`.
    """

    _data: Any
    _spec_class: ClassVar[type]

    @property
    def _type_spec(self) -> tf.TypeSpec:
        return self._spec_class()

    def _maybe_initialize_trackable(self) -> None:
        # TensorFlow calls this when another object starts to track this one. Only then does the
        # data become a variable: a constant cannot be restored, and an untracked variable cannot be
        # exported. The class is used directly so that no distribution strategy mirrors it.
        super()._maybe_initialize_trackable()
        if isinstance(self._data, tf.__internal__.EagerTensor):
            name = type(self).__name__.lower()
            with tf.init_scope(), tf.device("CPU:0"):
                self._hold("data", ResourceVariable(self._data, trainable=False, name=name))

    def _hold(self, name: str, variable: tf.Variable) -> None:
        self._data = variable
        self._track_trackable(variable, name, overwrite=True)


def register_string_holder(name: str) -> Callable[[_HolderClass], _HolderClass]:
    """A class decorator. SavedModels store `name`, and revive the class from it."""

    def register(cls: _HolderClass) -> _HolderClass:
        def holding(data: Any) -> StringHolder:
            # Unchecked, since TensorFlow also passes things that merely stand for a tensor.
            holder: StringHolder = cls.__new__(cls)
            holder._data = data
            return holder

        @type_spec_registry.register(f"{name}.Spec")
        class Spec(tf.TypeSpec):
            value_type = cls
            _component_specs = tf.TensorSpec([], tf.string)

            def __reduce__(self) -> tuple[Any, ...]:
                return tf.type_spec_from_value, (cls(b""),)  # Pickle cannot name a local class.

            def _serialize(self) -> tuple[()]:
                return ()

            def _to_components(self, value: StringHolder) -> tf.Tensor:
                return tf.convert_to_tensor(value._data)

            def _from_components(self, components: tf.Tensor) -> StringHolder:
                return holding(components)

        Spec.__name__ = f"{cls.__name__}Spec"
        cls._spec_class = Spec
        loading = tf.__internal__.saved_model.load
        version = loading.VersionedTypeRegistration(
            object_factory=lambda _: holding(None),
            version=1,
            min_producer_version=1,
            min_consumer_version=1,
            setter=cls._hold,
        )
        loading.register_revived_type(name, lambda each: isinstance(each, cls), versions=[version])
        return cls

    return register


def captured_by_reference(tensor: tf.Tensor) -> tf.Tensor:
    """`tensor`, kept out of the graphs being traced.

    A trace copies an eager tensor of few elements into a constant, however long its strings are.
    """
    if isinstance(tensor, tf.__internal__.EagerTensor) and not tf.executing_eagerly():
        graph = tf.compat.v1.get_default_graph()
        while isinstance(graph, tf.__internal__.FuncGraph):
            with graph.as_default():
                graph.function_captures._create_placeholder_helper(graph, tensor, "string")
            graph = graph.outer_graph
    return tensor


def graph_of_function(caller: tf.Operation, name: str) -> Any:
    """A new graph, with `inputs` and `outputs`, of a function that an attr of `caller` names."""
    return get_func_graph(caller, None, name)


class ModuleThatExportsVariables(tf.Module):
    """Puts variables in a SavedModel, but not in checkpoints, which would match them by order."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name)
        self.__dict__["_exported"] = {}  # An assignment would track it.

    def _export(self, variables: Iterable[tf.Variable]) -> None:
        vars(self)["_exported"].update({id(variable): variable for variable in variables})

    def _trackable_children(self, save_type: Any = "checkpoint", **kwargs: Any) -> Any:
        children = super()._trackable_children(save_type, **kwargs)
        if save_type == "savedmodel":
            found = enumerate(vars(self)["_exported"].values())
            children = {**children, **{f"variable_{i}": variable for i, variable in found}}
        return children


def eagerly() -> AbstractContextManager[None]:
    """Runs ops at once. `tf.init_scope` does not where the outermost context is a `tf.Graph`."""
    scope: AbstractContextManager[None] = eager_mode()
    return scope


def autocast_to(dtype: tf.DType) -> AbstractContextManager[None]:
    """Keras variables are read as `dtype`, also in a layer of mixed precision."""
    scope: AbstractContextManager[None] = AutocastScope(dtype.name)
    return scope


def autocast_dtype() -> str | None:
    """The type that Keras variables are read as just now, or None for their own."""
    scope = get_autocast_scope()
    return str(scope.dtype) if scope and scope.dtype else None


def in_stateless_call() -> bool:
    """Whether Keras reads other values in the place of its variables."""
    return get_stateless_scope() is not None and not in_symbolic_scope()


@contextmanager
def outside_keras_call() -> Iterator[None]:
    """For a trace that outlives the call of the layer around it.

    Layers do not inherit that call's `training`. Where Keras only wants shapes, it puts off making
    variables and reads their initializers; here they are made.
    """
    call = global_state.get_global_attribute("current_call_ctx")
    stateless, inner = get_stateless_scope(), None
    if in_stateless_call():  # A copy, since the trace's tensors cannot serve as updates outside it.
        inner = copy.copy(stateless)
        inner.state_mapping, inner.losses = dict(stateless.state_mapping), []
    global_state.set_global_attribute("current_call_ctx", call and type(call)(call.entry_layer))
    global_state.set_global_attribute("stateless_scope", inner)
    try:
        if stateless is not None and inner is None:
            with tf.init_scope():
                initialize_all_variables()
        yield
    finally:
        global_state.set_global_attribute("current_call_ctx", call)
        global_state.set_global_attribute("stateless_scope", stateless)


def default_compute_dtype() -> str:
    """That of Keras's policy. A replica's thread does not see it, and takes the running layer's."""
    running = autocast_dtype() if tf.distribute.has_strategy() else None
    return running or str(keras.config.dtype_policy().compute_dtype)


def tracing_for_shapes() -> bool:
    """Whether Keras only wants shapes. To rebuild a loaded model, it makes every input float32."""
    return bool(in_symbolic_scope())


def in_legacy_keras(inputs: Any) -> bool:
    """Whether a Keras 2 layer is running, or any of the nested `inputs` comes from Keras 2."""
    utilities = sys.modules.get("tf_keras.src.engine.base_layer_utils")
    return utilities is not None and (
        utilities.call_context().in_call
        or any(type(each).__module__.startswith("tf_keras.") for each in tf.nest.flatten(inputs))
    )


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
    return getattr(value, "_tf_entropy_weight", value) if in_stateless_call() else value


class TrackedModule(tf.Module):
    """A module whose `_learned` variables become weights of any Keras 3 layer that holds it.

    It cannot be a layer itself: Keras refuses a new layer in a built model, and that is where
    tensorflow-compression's users put their entropy models after training.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)
        _teach_keras_to_track_modules()

    def _learned(self) -> list[tf.Variable | keras.Variable]:
        return []


@functools.cache
def _teach_keras_to_track_modules() -> None:
    """Keras has no hook for this. Nothing changes for objects that are not `TrackedModule`s."""
    track = Tracker.track

    @functools.wraps(track)
    def track_modules_too(tracker: Tracker, attribute: Any) -> Any:
        for each in attribute._learned() if isinstance(attribute, TrackedModule) else ():
            is_new = isinstance(each, tf.Variable) and "_tf_entropy_weight" not in vars(each)
            # A built layer may point to weights that another one holds. New ones, Keras refuses.
            if is_new or not tracker.locked:
                track(tracker, as_keras_variable(each) if isinstance(each, tf.Variable) else each)
        return track(tracker, attribute)

    Tracker.track = track_modules_too


class SavedByKeras(KerasSaveable):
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


def checkpoint_objects(reader: Any) -> Any:
    """The nodes of a checkpoint's graph of objects, or None for one of TensorFlow 1."""
    key = "_CHECKPOINTABLE_OBJECT_GRAPH"
    if not reader.has_tensor(key):
        return None
    return TrackableObjectGraph.FromString(reader.get_tensor(key)).nodes


def allow_more_weights(layer: keras.Layer) -> None:
    """Reopens a layer's list of weights, which Keras closes early when it has a `lora_rank`."""
    layer._tracker.unlock()


def allow_plain_arguments(layer: keras.Layer) -> None:
    """Lets a layer take positional arguments that are not tensors."""
    layer._allow_non_tensor_positional_args = True


def kernel_without_lora(convolution: keras.Layer) -> keras.Variable:
    """The stored kernel. The public `kernel` adds the low-rank adaptation to it."""
    return convolution._kernel


def tracing_for_xla() -> bool:
    """Whether ops made now will be compiled, as those in `tf.function(jit_compile=True)` are."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None
