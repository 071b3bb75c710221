"""Every use of a private TensorFlow name, each behind a name of our own.

A new release may change these. tests/base/test_private.py then says which, and it fails if such a
name is used in any other module. Keras's stand in `layers/_keras.py` and `layers/_keras_state.py`.
"""

import functools
import gc
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any, ClassVar, TypeVar

import tensorflow as tf
from tensorflow.core.protobuf.struct_pb2 import StructuredValue
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorflow.python.eager.context import FunctionCallOptions, context, eager_mode
from tensorflow.python.eager.execute import execute
from tensorflow.python.framework import type_spec_registry
from tensorflow.python.ops.control_flow_util_v2 import get_func_graph
from tensorflow.python.ops.resource_variable_ops import ResourceVariable
from tensorflow.python.saved_model import nested_structure_coder, registration, save_context

_HolderClass = TypeVar("_HolderClass", bound="type[StringHolder]")
_FieldsClass = TypeVar("_FieldsClass", bound="type[RestorableFields]")

NEVER_INLINED = {"_noinline": True}
"""For the `experimental_attributes` of a `tf.function`."""

SKIPPED_BY_GRAPPLER = {"_tf_data_function": True}
"""Likewise. Grappler then leaves the function alone when it optimizes a caller."""

CONTROL_FLOW_HINTS = {"_lower_using_switch_merge", "_read_only_resource_inputs"}
"""The attrs that say how to run a call, a conditional or a loop, whatever its functions compute."""


class _HeldVariable(ResourceVariable):
    """Takes the place of a tensor, which functions that were traced earlier go on using."""

    _graphs: Any = ()

    def check_replaceable(self, value: Any) -> None:
        """Raises if such a function would miss the new `value`."""
        if not self._graphs or not tf.executing_eagerly() or tf.equal(value, self):
            return
        gc.collect()  # Graphs are full of cycles.
        if self._graphs:
            raise ValueError(
                "a traced function would go on using the old tables or stream, which were no "
                "attribute yet, had replaced another, or stood in a list or dict of a Keras layer. "
                "Load before the function's first call, or before the first predict or fit."
            )

    def _restore_from_tensors(self, restored_tensors: dict[str, tf.Tensor]) -> Any:
        self.check_replaceable(*restored_tensors.values())
        return super()._restore_from_tensors(restored_tensors)


def _variable(value: tf.Tensor, name: str) -> tf.Variable:
    # The class is used directly so that no distribution strategy mirrors it.
    with tf.init_scope(), tf.device("CPU:0"):
        variable = _HeldVariable(value, trainable=False, name=name)
    variable._graphs = vars(value).get("_tf_entropy_graphs", ())
    return variable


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
        # exported.
        super()._maybe_initialize_trackable()
        if isinstance(self._data, tf.__internal__.EagerTensor):
            self._hold("data", _variable(self._data, type(self).__name__.lower()))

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


class RestorableFields(tf.__internal__.tracking.Trackable):
    """Comes before `ExtensionType` among the bases of a class that checkpoints restore.

    Once another object tracks it, its tensors move into variables, which its fields then read.
    Subclasses need `register_restorable_fields`.
    """

    def __getattr__(self, name: str) -> Any:
        variable = vars(self).get("_variables", {}).get(name)
        return super().__getattr__(name) if variable is None else tf.convert_to_tensor(variable)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):  # Trackable's bookkeeping.
            _ = self._type_spec  # It is made once, and would take that for a field.
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **tf.experimental.extension_type.as_dict(self)), ()

    @property
    def _is_tracked(self) -> bool:
        return "_variables" in vars(self)

    def _maybe_initialize_trackable(self) -> None:
        if self._is_tracked:
            return
        self._variables: dict[str, tf.Variable] = {}
        super()._maybe_initialize_trackable()
        for name, value in list(vars(self).items()):
            if isinstance(value, tf.__internal__.EagerTensor):
                self._add_trackable_child(name, _variable(value, name))
            elif isinstance(value, StringHolder):
                self._add_trackable_child(name, value)

    def _add_trackable_child(self, name: str, value: Any) -> None:
        self._track_trackable(value, name, overwrite=True)
        if isinstance(value, tf.Variable):
            self._variables[name] = value
            self.__dict__.pop(name, None)
        else:
            self.__dict__[name] = value

    def _serialize_to_proto(self, **kwargs: Any) -> Any:
        return nested_structure_coder.encode_structure(self._type_spec)

    @classmethod
    def _deserialize_from_proto(cls, proto: Any, **kwargs: Any) -> "RestorableFields":
        """Takes the plain fields from the spec. The loader then adds the others as children."""
        encoded, revived = StructuredValue(), cls.__new__(cls)
        proto.Unpack(encoded)
        spec = nested_structure_coder.decode_proto(encoded)
        revived.__dict__.update(spec._serialize(), _tf_extension_type_cached_type_spec=spec)
        revived._maybe_initialize_trackable()
        return revived


def register_restorable_fields(cls: _FieldsClass) -> _FieldsClass:
    """A class decorator. SavedModels store the name of the class, and revive it from that."""
    to_components = cls.Spec._to_components

    def read_components(spec: tf.TypeSpec, value: Any) -> Any:
        if getattr(value, "_is_tracked", False):  # TensorFlow looks for fields in `__dict__` alone.
            value = SimpleNamespace(**tf.experimental.extension_type.as_dict(value))
        return to_components(spec, value)

    def read_spec(spec_class: Any, state: Any) -> Any:
        """A field that is newer than the SavedModel is None."""
        fields = dict.fromkeys(cls.__annotations__) | dict(state)
        return super(spec_class, spec_class)._deserialize(fields)

    cls.Spec._to_components = read_components
    cls.Spec._deserialize = classmethod(read_spec)
    registration.register_serializable("tf_entropy")(cls)
    return cls


def variables_of(value: StringHolder | RestorableFields) -> list[tf.Variable]:
    """Those that hold its own tensors, in a fixed order."""
    children = sorted(value._trackable_children().items())
    return [child for _, child in children if isinstance(child, tf.Variable)]


def captured_by_reference(tensor: tf.Tensor) -> tf.Tensor:
    """`tensor`, kept out of the graphs being traced.

    A trace copies an eager tensor of few elements into a constant, however long its strings are.
    """
    if isinstance(tensor, tf.__internal__.EagerTensor) and not tf.executing_eagerly():
        graph = tf.compat.v1.get_default_graph()
        vars(tensor).setdefault("_tf_entropy_graphs", weakref.WeakSet()).add(graph)
        while isinstance(graph, tf.__internal__.FuncGraph):
            with graph.as_default():
                graph.function_captures._create_placeholder_helper(graph, tensor, "string")
            graph = graph.outer_graph
    return tensor


def graph_of_function(caller: tf.Operation, name: str) -> Any:
    """A new graph, with `inputs` and `outputs`, of a function that an attr of `caller` names."""
    return get_func_graph(caller, None, name)


def call_unchecked(function: Any, tensors: Iterable[tf.Tensor]) -> Any:
    """Calls a concrete function. Checking an argument's type takes longer than running an op."""
    return function._call_flat(list(tensors), function.captured_inputs)


def read_unwatched(values: list[Any]) -> list[Any]:
    """In eager mode, reads plain variables of one device with a single op, which no tape sees."""
    if set(map(type, values)) != {ResourceVariable} or len({x.device for x in values}) > 1:
        return values
    attrs = "N", len(values), "dtypes", [each.dtype.as_datatype_enum for each in values]
    handles = [each.handle for each in values]
    return list(execute(b"_ReadVariablesOp", len(values), handles, attrs, context()))


CompositeTensor = tf.__internal__.CompositeTensor


class ModuleThatExportsVariables(tf.Module):
    """Puts variables in a SavedModel, but not in checkpoints, which would match them by order."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name)
        self.__dict__["_exported"] = {}  # An assignment would track it.

    def _export(self, variables: Iterable[tf.Variable]) -> None:
        vars(self)["_exported"].update({id(variable): variable for variable in variables})

    def _saved_functions(self) -> dict[str, Any]:
        """Functions that are made only when a SavedModel is written."""
        return {}

    def _trackable_children(self, save_type: Any = "checkpoint", **kwargs: Any) -> Any:
        children = super()._trackable_children(save_type, **kwargs)
        if save_type == "savedmodel":
            children = {**children, **self._saved_functions()}
            found = enumerate(vars(self)["_exported"].values())
            children = {**children, **{f"variable_{i}": variable for i, variable in found}}
        return children


class WrappedDataset(tf.data.Dataset):
    """Lets a pipeline of datasets be an instance of a class of ours."""

    def __init__(self, dataset: tf.data.Dataset) -> None:
        self._wrapped = dataset
        super().__init__(tf.data.experimental.to_variant(dataset))

    @property
    def element_spec(self) -> Any:
        return self._wrapped.element_spec

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._wrapped]


def eagerly() -> AbstractContextManager[None]:
    """Runs ops at once. `tf.init_scope` does not where the outermost context is a `tf.Graph`."""
    scope: AbstractContextManager[None] = eager_mode()
    return scope


def checkpoint_objects(reader: Any) -> Any:
    """The nodes of a checkpoint's graph of objects, or None for one of TensorFlow 1."""
    key = "_CHECKPOINTABLE_OBJECT_GRAPH"
    if not reader.has_tensor(key):
        return None
    return TrackableObjectGraph.FromString(reader.get_tensor(key)).nodes


@contextmanager
def calls_configured(config: tf.compat.v1.ConfigProto) -> Iterator[None]:
    """The calls that are traced here store `config`, by which their functions are optimized."""
    usual = context().function_call_options
    context().function_call_options = FunctionCallOptions(usual.executor_type, config)
    try:
        yield
    finally:
        context().function_call_options = usual


def tracing_to_save() -> bool:
    """Whether `tf.saved_model.save` is running."""
    return bool(save_context.in_save_context())


def tracing_for_xla() -> bool:
    """Whether ops made now will be compiled, as those in `tf.function(jit_compile=True)` are."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None
