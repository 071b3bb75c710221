"""A user's layer that holds tables. tests/data/stream-v1/tables.keras has one."""

import keras
import tensorflow as tf

import tf_entropy as te


@keras.saving.register_keras_serializable(package="tests")
class RoundTrip(keras.layers.Layer):
    def __init__(self, tables, **kwargs):
        super().__init__(**kwargs)
        self.tables = tables
        self.supports_jit = False

    def call(self, x):
        data = te.encode(x, self.tables, batch_dims=1)
        return tf.strings.length(data), te.decode(data, self.tables, shape=x.shape[1:])

    def get_config(self):
        return {**super().get_config(), "tables": self.tables}

    @classmethod
    def from_config(cls, config):
        return cls(keras.saving.deserialize_keras_object(config.pop("tables")), **config)
