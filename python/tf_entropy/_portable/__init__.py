"""`te.portable`: traces a function, and puts our own float arithmetic in the place of TensorFlow's.

`_rewrite` copies the traced graph op by op. `_allowed` lists the ops that stay, and `_rules` says
what each of the others becomes, in terms of the ops that `_arithmetic` wraps.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from tf_entropy._portable._rewrite import rewrite_call
from tf_entropy._private import NEVER_INLINED, ModuleThatExportsVariables
from tf_entropy.layers._keras_state import autocast_dtype, in_stateless_call, outside_keras_call

__all__ = ["portable"]


def portable(function: Callable[..., Any]) -> Callable[..., Any]:
    """A version of `function` whose results have the same bits on every machine.

    It takes and returns what `function` does, reads its variables as they are at each call, and has
    no gradient. An output depends only on the values that enter it, and not on the batch around it.
    Layers in it do not inherit `training` from a model that calls it.

    Like a `tf.function`, it is traced for each new shape, unless it is called from one with an
    `input_signature`. The promise is for one traced graph. Another TensorFlow or Keras may trace
    the same code differently, and so may other static shapes, so give the encoder and the decoder
    one SavedModel.

    Args:
        function: A Keras model or layer, or any function of tensors.

    Raises:
        ValueError: When it is traced, if `function` uses an op that has no portable form.
    """
    if not callable(function):
        raise TypeError(f"function must be a model, a layer or a function, not {function!r}")
    return _Portable(function)


class _Portable(ModuleThatExportsVariables):
    _function: Callable[..., Any]
    _by_autocast: dict[str | None, Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(name="portable")
        plain = self._new_predict(function)
        # A loaded SavedModel is called through "__call__". An assignment would track these.
        self.__dict__.update(__call__=plain, _function=function, _by_autocast={None: plain})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # A trace holds the way that Keras read variables, which tf.function does not look at.
        if in_stateless_call():
            return self._new_predict(self._function)(*args, **kwargs)
        dtype = autocast_dtype()
        if dtype not in self._by_autocast:
            self._by_autocast[dtype] = self._new_predict(self._function)
        return self._by_autocast[dtype](*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return portable, (self._function,)  # Copied traces would read the original's variables.

    def _new_predict(self, function: Callable[..., Any]) -> Any:
        def trace(*args: Any, **kwargs: Any) -> Any:
            if tf.executing_eagerly():  # Under tf.config.run_functions_eagerly.
                return predict.get_concrete_function(*args, **kwargs)(*args, **kwargs)

            def call() -> Any:
                return function(*args, **kwargs)

            with outside_keras_call():
                traced = tf.function(call).get_concrete_function()
            self._export(traced.variables)
            return rewrite_call(traced)

        # Once inlined, its ops could be drawn into a rewrite of the caller's, such as Grappler's
        # mixed precision. Without `partial`, TensorFlow would count the traces of all portable
        # functions as those of one, and warn of retracing.
        predict = tf.function(
            partial(trace), autograph=False, experimental_attributes=NEVER_INLINED
        )
        return predict
