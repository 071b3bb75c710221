"""`te.portable`: traces a function, and puts our own float arithmetic in the place of TensorFlow's.

`_rewrite` copies the traced graph op by op. `_allowed` lists the ops that stay, and `_rules` says
what each of the others becomes, in terms of the ops that `_arithmetic` wraps. `_no_gradient` guards
the results.
"""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tf_entropy._base._private import CompositeTensor, ModuleThatExportsVariables
from tf_entropy._portable._no_gradient import refusing_gradients
from tf_entropy._portable._rewrite import rewrite_call
from tf_entropy.layers._keras_state import (
    autocast_dtype,
    in_stateless_call,
    keras_masks,
    outside_keras_call,
    set_keras_masks,
)

__all__ = ["portable"]

_MOST_TRACES = 64


def portable(function: Callable[..., Any]) -> Callable[..., Any]:
    """A version of `function` whose results have the same bits on every machine.

    It takes and returns what `function` does, Keras masks included, and reads its variables as they
    are at each call. An output depends only on the values that enter it, and not on the batch
    around it. A gradient that reaches a result is an error, unless `tf.stop_gradient` ends it.
    Layers in it do not inherit `training` from a model that calls it.

    Like a `tf.function`, it is traced for each new shape, unless it is called from one with an
    `input_signature`. After 64 traces it frees them and starts again. The promise is for one traced
    graph. Another TensorFlow or Keras may trace the same code differently, and so may other static
    shapes, so give the encoder and the decoder one SavedModel.

    Args:
        function: A Keras model or layer, or any function of tensors.

    Raises:
        ValueError: When it is traced, if `function` uses an op that has no portable form.
    """
    if not callable(function):
        raise TypeError(f"function must be a model, a layer or a function, not {function!r}")
    return _Portable(function)


def _spec_of(argument: Any) -> Any:
    """What is needed to trace for an argument again, without its values."""
    if isinstance(argument, tf.Variable):
        return argument
    is_array = isinstance(argument, np.ndarray | np.generic | tf.Tensor)
    if is_array or isinstance(argument, CompositeTensor):
        return tf.type_spec_from_value(argument)
    return argument


class _Portable(ModuleThatExportsVariables):
    _function: Callable[..., Any]
    _by_autocast: dict[str | None, Any]
    _signatures: dict[str, Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(name="portable")
        # An assignment would track these.
        self.__dict__.update(_function=function, _by_autocast={}, _signatures={})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        predict, masks = self._predict(), keras_masks((args, kwargs))
        traces = predict.experimental_get_tracing_count()
        results, result_masks = predict(masks, args, kwargs)
        is_new = predict.experimental_get_tracing_count() > traces
        if is_new and predict is self._by_autocast.get(None) and all(m is None for m in masks):
            signature = tf.nest.map_structure(_spec_of, (args, kwargs))
            self._signatures[repr(signature)] = signature
        set_keras_masks(results, result_masks)
        return results

    def _saved_functions(self) -> dict[str, Any]:
        """A loaded SavedModel is called through "__call__", which takes every shape seen so far."""
        predict = self._new_predict(self._function)

        def without_masks(*args: Any, **kwargs: Any) -> Any:
            return predict([None] * len(tf.nest.flatten((args, kwargs))), args, kwargs)[0]

        saved = tf.function(partial(without_masks), autograph=False)
        for args, kwargs in self._signatures.values():
            saved.get_concrete_function(*args, **kwargs)
        return {"__call__": saved}

    def __reduce__(self) -> tuple[Any, ...]:
        return portable, (self._function,)  # Copied traces would read the original's variables.

    def _predict(self) -> Any:
        # A trace holds the way that Keras read variables, which tf.function does not look at.
        if in_stateless_call():
            return self._new_predict(self._function)
        dtype = autocast_dtype()
        traced = list(self._by_autocast.values())
        if sum(f.experimental_get_tracing_count() for f in traced) > _MOST_TRACES:
            self._by_autocast.clear()
            traced.clear()
            gc.collect()  # Graphs are full of cycles, and Python seldom looks at objects this old.
        predict = self._by_autocast.get(dtype)
        if predict is None:
            predict = self._by_autocast[dtype] = self._new_predict(self._function)
        return predict

    def _new_predict(self, function: Callable[..., Any]) -> Any:
        def trace(masks: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if tf.executing_eagerly():  # Under tf.config.run_functions_eagerly.
                return predict.get_concrete_function(masks, args, kwargs)(masks, args, kwargs)

            def call() -> Any:
                set_keras_masks((args, kwargs), masks)
                results = function(*args, **kwargs)
                return results, keras_masks(results)

            with outside_keras_call():
                traced = tf.function(call).get_concrete_function()
            self._export(traced.variables)
            sources = [*traced.captured_inputs, *traced.trainable_variables]
            return refusing_gradients(rewrite_call(traced), sources)

        # Without `partial`, TensorFlow would count the traces of all portable functions as those of
        # one, and warn of retracing.
        predict = tf.function(partial(trace), autograph=False)
        return predict
