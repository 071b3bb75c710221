"""Calls every generated wrapper as a hand-made graph could, with one argument wrong at a time.

A wrong call may happen to be valid. It must never end the process, and what it returns must have
the static shapes that the shape function gave.
"""

import collections
import contextlib
import faulthandler
import inspect
import itertools
import math
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from harness import cap_memory, in_fresh_process, our_ops
from op_samples import SAMPLES

from tf_entropy._base._loader import ops

REFUSALS = (tf.errors.OpError, ValueError, TypeError)
OPS = our_ops()


def wrong_values(tensor):
    array = tensor.numpy() if tensor.dtype != tf.string else np.array(tensor.numpy(), object)
    if tensor.dtype == tf.string:
        first = array.flat[0]
        fills = [b"", first[:-1], first[1:], first * 2, b"\xff" * 40]
    elif tensor.dtype.is_bool:
        fills = [False, True]
    elif tensor.dtype.is_floating:
        fills = [0, -1, math.nan, math.inf, tensor.dtype.max, 1e-40]
    else:
        fills = [
            0,
            5,
            tensor.dtype.max,
            tensor.dtype.min,
            min(-1, tensor.dtype.max) * (tensor.dtype.min < 0),
        ]
    for fill, places in itertools.product(fills, [slice(None), slice(-1, None)][: array.size]):
        changed = np.array(array)
        changed.reshape(-1)[places] = fill
        yield tf.constant(changed, tensor.dtype)


def wrong_tensors(tensor):
    flat = tf.reshape(tensor, [-1])
    yield from (flat, flat[:0], tensor[None], tensor[..., None], tf.reshape(flat[:0], [0, 2**40]))
    if flat.shape[0]:
        yield flat[0]
    for axis, size in enumerate(tensor.shape):
        for picks in ([], range(size - 1), [*range(size)] * 2):
            yield tf.gather(tensor, tf.constant(list(picks), tf.int32), axis=axis)
    if tensor.dtype == tf.variant:
        yield tf.data.experimental.to_variant(tf.data.Dataset.range(1))
    elif flat.shape[0]:
        yield from wrong_values(tensor)


def wrong_inputs(value, is_list):
    if not is_list:
        return list(wrong_tensors(tf.convert_to_tensor(value)))
    return [[], value * 2, *([each] for first in value[:1] for each in wrong_inputs(first, False))]


def wrong_attrs(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [-1, 0, 3, 33, 2**31 - 1, 2**62, -(2**63)]
    if isinstance(value, float):
        return [0.0, -1.0, math.nan, math.inf, 1e-40, 1e38]
    if isinstance(value, list | tuple):
        return [[], [*value, *value], *([each] * len(value) for each in wrong_attrs(1))]
    return ["", "other"] if isinstance(value, str) else [tf.int8, tf.float64]


def wrong_arguments(name, arguments):
    """Pairs of an argument's name and a wrong value for it."""
    inputs = {
        each.name: bool(each.number_attr or each.type_list_attr) for each in OPS[name].input_arg
    }
    for argument, value in arguments.items():
        if argument != "name":
            wrong = (
                wrong_inputs(value, inputs[argument]) if argument in inputs else wrong_attrs(value)
            )
            yield from ((argument, each) for each in wrong)


def recorded_calls(sample, stop_before=None):
    """The wrappers that `sample` calls, with their arguments. The last one may be left uncalled."""
    calls = []

    def spy(name, wrapper):
        def call(*args, **kwargs):
            bound = inspect.signature(wrapper).bind(*args, **kwargs)
            bound.apply_defaults()
            calls.append((name, bound.arguments))
            if len(calls) - 1 == stop_before:
                raise StopIteration
            return wrapper(*args, **kwargs)

        return call

    spies = {name: spy(name, getattr(ops, name)) for name in OPS}
    with mock.patch.multiple(ops, **spies), contextlib.suppress(StopIteration):
        sample()
    return calls


def static_shapes(wrapper, arguments):
    """None if the call is refused when traced."""

    def in_graph(value):
        if not tf.is_tensor(value):
            return value
        if value.dtype == tf.variant:
            return tf.compat.v1.placeholder(tf.variant, value.shape)
        return tf.constant(value.numpy(), value.dtype, value.shape)

    with tf.Graph().as_default(), contextlib.suppress(*REFUSALS):
        outputs = wrapper(**tf.nest.map_structure(in_graph, dict(arguments)))
        return [each.shape for each in tf.nest.flatten(outputs) if tf.is_tensor(each)]


def count_refusals(sample):
    faulthandler.dump_traceback_later(600, exit=True)
    cap_memory(2**31)
    refusals = collections.Counter()
    for number, (name, arguments) in enumerate(recorded_calls(sample)):
        has_handle = any(each.type == tf.variant for each in OPS[name].input_arg)
        for case, (argument, wrong) in enumerate(wrong_arguments(name, arguments)):
            if has_handle:  # A call may use it up.
                arguments = recorded_calls(sample, number)[-1][1]
                argument, wrong = next(
                    itertools.islice(wrong_arguments(name, arguments), case, None)
                )
            print(name, argument, wrong, flush=True)  # Shown if the process ends.
            wrapper, changed = getattr(ops, name), {**arguments, argument: wrong}
            shapes = static_shapes(wrapper, changed)
            try:
                outputs = tf.nest.flatten(wrapper(**changed))
            except REFUSALS:
                refusals[name] += 1
                continue
            assert shapes is not None, f"{name} runs, but does not trace, with {argument}={wrong}"
            for output, shape in zip(outputs, shapes, strict=False):
                assert shape.is_compatible_with(output.shape), f"{name} with {argument}={wrong}"
    return refusals


def called_ops():
    return {name for sample in SAMPLES for name, _ in recorded_calls(sample)}


def test_the_samples_call_every_op():
    assert in_fresh_process(called_ops) == set(OPS) > {"pmf_to_quantized_cdf", "tf_entropy_encode"}


@pytest.mark.parametrize("sample", SAMPLES)
def test_wrong_calls_are_errors(sample):
    # Some calls of these ask for too much memory, for which oneDNN's allocator waits ten seconds.
    waits = sample.__name__ in ("foundation", "compat_plain", "compat_models")
    environment = {"TF_ENABLE_ONEDNN_OPTS": "0"} if waits else {}
    assert in_fresh_process(count_refusals, sample, **environment).total() >= 20
