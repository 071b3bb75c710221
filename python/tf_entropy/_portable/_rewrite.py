"""Copies a traced graph into the one being traced, with each float op replaced by its rule.

Calls, conditionals and loops need no code of their own: each is an op with functions among its
attrs, and is copied with rewritten functions in their place.
"""

import inspect
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tf_entropy._base._private import (
    CONTROL_FLOW_HINTS,
    NEVER_INLINED,
    SKIPPED_BY_GRAPPLER,
    calls_configured,
    graph_of_function,
)
from tf_entropy._portable import _allowed
from tf_entropy._portable._arithmetic import REAL_TYPES, NotPortable, cast, widened
from tf_entropy._portable._rules import RULES

_LIBRARIES = [Path(tf.__file__).parent, Path(keras.__file__).parent, Path(__file__).parent]

# Some of Grappler's rewrites change results, even of integers and of constants. It would reach a
# function in three ways: by inlining it, in a caller's library, and when a call prepares it.
_WITHOUT_GRAPPLER = tf.compat.v1.ConfigProto(
    graph_options={"rewrite_options": {"disable_meta_optimizer": True}}
)


def rewrite_call(traced: Any) -> Any:
    """The results of a concrete function that has no arguments but what it captures."""
    graph = tf.compat.v1.get_default_graph()
    for variable in traced.variables:
        graph.watch_variable(variable)

    @tf.function(autograph=False, experimental_attributes=SKIPPED_BY_GRAPPLER | NEVER_INLINED)
    def rewritten() -> Any:
        with tf.device("CPU:0"):
            copy = _Copy(traced.graph, traced.captured_inputs, callers=())
        return tf.nest.map_structure(
            lambda result: copy[result] if tf.is_tensor(result) else result,
            traced.graph.structured_outputs,
            expand_composites=True,
        )

    with calls_configured(_WITHOUT_GRAPPLER):
        return rewritten.get_concrete_function()()


class _Copy:
    """Maps the tensors of `source` to their copies. `callers` are the ops that it is nested in."""

    def __init__(
        self, source: Any, inputs: Sequence[tf.Tensor], callers: tuple[tf.Operation, ...]
    ) -> None:
        self.callers = callers
        self.functions: dict[str, Any] = {}
        self.calls = Counter(
            op.get_attr("f").name for op in source.get_operations() if op.type in _allowed.CALLS
        )
        graph = tf.compat.v1.get_default_graph()
        # An op that was copied maps to its copy, and any other to the tensors that it became.
        self.copies: dict[tf.Operation, Any] = {
            placeholder.op: [graph.capture(value)]
            for placeholder, value in zip(source.inputs, inputs, strict=True)
        }
        for op in _needed_ops(source):
            if op not in self.copies:
                self.add(op)

    def __getitem__(self, tensor: tf.Tensor) -> tf.Tensor:
        outputs = self.outputs_of(tensor.op)
        if tensor.value_index >= len(outputs):
            raise self.refusal(tensor.op, f"its output {tensor.value_index} has no portable form")
        return outputs[tensor.value_index]

    def outputs_of(self, op: tf.Operation) -> Sequence[tf.Tensor]:
        outputs: Sequence[tf.Tensor] = getattr(self.copies[op], "outputs", self.copies[op])
        return outputs

    def add(self, op: tf.Operation) -> None:
        inputs = [self[tensor] for tensor in op.inputs]
        # Only tf.function itself makes an op wait for a later one, and it will do so again.
        earlier = [self.copies[each] for each in op.control_inputs if each in self.copies]
        try:
            with tf.control_dependencies(tf.nest.flatten(earlier)):
                self.copies[op] = self.copy(op, inputs) if _stays(op) else _replace(op, inputs)
        except NotPortable as error:
            raise self.refusal(op, str(error)) from None
        for original, output in zip(op.outputs, self.outputs_of(op), strict=False):
            output.set_shape(original.shape)

    def copy(self, op: tf.Operation, inputs: list[tf.Tensor]) -> tf.Operation:
        # Other hints, which start with "_", ask for XLA or name a gradient.
        attrs = {
            name: value
            for name, value in op.node_def.attr.items()
            if not name.startswith("_") or name in CONTROL_FLOW_HINTS
        }
        if op.type in _allowed.CALLS:
            attrs["config_proto"].s = _WITHOUT_GRAPPLER.SerializeToString()
        for value in attrs.values():
            for function in [value.func] if value.HasField("func") else value.list.func:
                function.name = self.rewritten_function(op, function.name)
        dtypes = [output.dtype for output in op.outputs]
        graph = tf.compat.v1.get_default_graph()
        return graph.create_op(op.type, inputs, dtypes, name=op.name, attrs=attrs)

    def rewritten_function(self, caller: tf.Operation, name: str) -> Any:
        if name in self.functions:
            return self.functions[name].name
        source = graph_of_function(caller, name)

        # A function that is called again and again is stored once, and prepared to run once.
        attributes = SKIPPED_BY_GRAPPLER | (NEVER_INLINED if self.calls[name] > 1 else {})

        @tf.function(autograph=False, experimental_attributes=attributes)
        def nested(*inputs: tf.Tensor) -> list[tf.Tensor]:
            copy = _Copy(source, inputs, (*self.callers, caller))
            return [copy[output] for output in source.outputs]

        specs = [tf.TensorSpec(each.shape, each.dtype) for each in source.inputs]
        function = self.functions[name] = nested.get_concrete_function(*specs)
        function.add_to_graph()
        return function.name

    def refusal(self, op: tf.Operation, reason: str) -> ValueError:
        path = (*self.callers, op)
        place = " > ".join(each.name for each in path)
        for frame in reversed(list(path[0].traceback or ())):
            if not any(map(Path(frame.filename).is_relative_to, _LIBRARIES)):
                place += f" ({frame.filename}, line {frame.lineno})"
                break
        return ValueError(f"te.portable cannot take the op {op.type} at {place}: {reason}")


def _needed_ops(graph: Any) -> list[tf.Operation]:
    """Those that a result or a side effect depends on, in order.

    At inference Keras's recurrent layers still draw dropout masks, which nothing reads.
    """
    ops = graph.get_operations()
    needed = {output.op for output in graph.outputs}
    for op in reversed(ops):
        if op in needed or op.op_def.is_stateful:
            needed.update([op], op.control_inputs, (tensor.op for tensor in op.inputs))
    return [op for op in ops if op in needed]


def _inexact_types(op: tf.Operation) -> set[tf.DType]:
    dtypes = {tensor.dtype for tensor in (*op.inputs, *op.outputs)}
    return {dtype for dtype in dtypes if dtype.is_floating or dtype.is_complex}


def _stays(op: tf.Operation) -> bool:
    if op.type in _allowed.CONDITIONALS and op.inputs[0].dtype.is_floating:
        raise NotPortable("its condition is a float; compare that with 0")
    return _allowed.for_any_type(op.type) or (
        op.type in _allowed.WITHOUT_FLOATS and not _inexact_types(op)
    )


def _replace(op: tf.Operation, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    if op.type not in RULES:
        raise NotPortable("it has no portable form. Compute it outside, and pass the result in")
    if others := _inexact_types(op) - REAL_TYPES:
        raise NotPortable(f"it has no portable form for {others.pop().name}")
    rule = RULES[op.type]
    attrs = {
        name: value.decode() if isinstance(value := op.get_attr(name), bytes) else value
        for name, parameter in inspect.signature(rule).parameters.items()
        if parameter.kind == parameter.KEYWORD_ONLY and parameter.default is parameter.empty
    }
    with tf.name_scope(op.name.rpartition("/")[2].lstrip("_")):
        results = tf.nest.flatten(rule(*map(widened, inputs), **attrs))
        return [cast(new, old.dtype) for new, old in zip(results, op.outputs, strict=False)]
