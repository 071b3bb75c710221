"""`.tfci` files: a list of vectors and a model's name, in one `tf.train.Example`."""

from collections.abc import Iterable

import tensorflow as tf
from google.protobuf.message import DecodeError

from tf_entropy._base._convert import TensorLike, as_integers, as_streams, as_tensor, checked_cast

_MODEL_KEY = "MD"


def _field_of(dtype: tf.DType) -> str:
    if dtype.is_integer:
        return "int64_list"
    if dtype.is_floating:
        return "float_list"
    if dtype == tf.string:
        return "bytes_list"
    raise RuntimeError(f"PackedTensors holds integers, floats and strings, not {dtype.name}")


def _not_a_tfci_file() -> Exception:
    error: Exception = tf.errors.DataLossError(
        None, None, "string is not a .tfci file, or is damaged: it is no tf.train.Example"
    )
    return error


class PackedTensors:
    """The contents of a `.tfci` file. It works on concrete values, so not inside `tf.function`.

    Args:
        string: The bytes of a file to read. Without them, the list of tensors is empty.
    """

    def __init__(self, string: TensorLike = None) -> None:
        self._example = tf.train.Example()
        if string is not None:
            self.string = string

    @property
    def string(self) -> bytes:
        """The file's bytes. Setting bytes that are not such a file is a `DataLossError`."""
        return bytes(self._example.SerializeToString(deterministic=True))

    @string.setter
    def string(self, string: TensorLike) -> None:
        tensor = as_streams(string, "string")
        if isinstance(string, str) or tensor.shape.rank != 0:
            raise TypeError("string must be the bytes of one file, not its name or a list")
        try:
            example = tf.train.Example.FromString(tensor.numpy())
        except (DecodeError, UnicodeDecodeError) as error:
            raise _not_a_tfci_file() from error
        # Much that is no Example still parses as one, made of fields that it does not know.
        size = example.ByteSize()
        example.DiscardUnknownFields()
        if len(example.SerializeToString()) != size:
            raise _not_a_tfci_file()
        self._example = example

    @property
    def model(self) -> str:
        """The ASCII name of the model that made the file. `AttributeError` if there is none."""
        names = self._feature(_MODEL_KEY).bytes_list.value
        if not names:
            raise AttributeError("this PackedTensors names no model")
        return str(names[0], "ascii")

    @model.setter
    def model(self, model: str) -> None:
        if not isinstance(model, str):
            raise TypeError(f"model must be a str, not {type(model).__name__}")
        if not model.isascii():
            raise ValueError(f"model must be ASCII, but is {model!r}")
        self._example.features.feature[_MODEL_KEY].bytes_list.value[:] = [model.encode()]

    @model.deleter
    def model(self) -> None:
        self._example.features.feature.pop(_MODEL_KEY, None)

    def pack(self, tensors: Iterable[TensorLike]) -> None:
        """Replaces the list of tensors, and keeps `model`.

        Each is a vector of integers, floats or strings; anything else is a `RuntimeError`. The
        file does not record dtypes, and stores all floats as float32.
        """
        example = tf.train.Example()
        for place, value in enumerate(tensors):
            name = f"tensors[{place}]"
            tensor = as_tensor(value, name)
            if tensor.shape.rank != 1:
                raise RuntimeError(f"{name} must be a vector, but has shape {tensor.shape}")
            field = _field_of(tensor.dtype)
            if tensor.dtype.is_integer:
                tensor = as_integers(tensor, name, tf.int64)
            feature = example.features.feature[chr(place + 1)]
            getattr(feature, field).value.extend(tensor.numpy().tolist())
        if _MODEL_KEY in self._example.features.feature:
            example.features.feature[_MODEL_KEY].CopyFrom(self._feature(_MODEL_KEY))
        self._example = example

    def unpack(self, dtypes: Iterable[tf.DType]) -> list[tf.Tensor]:
        """Returns one vector for each dtype; an empty one where the file has none.

        A dtype of another kind than the stored values is a `RuntimeError`, and an integer that
        does not fit its dtype a `ValueError`.
        """
        tensors = []
        for place, dtype in enumerate(map(tf.as_dtype, dtypes)):
            name, field = f"tensor {place}", _field_of(dtype)
            feature = self._feature(chr(place + 1))
            stored = feature.WhichOneof("kind") or field
            values = list(getattr(feature, stored).value)
            if values and stored != field:
                raise RuntimeError(f"{name} is stored as {stored}, and cannot be {dtype.name}")
            if dtype.is_integer:
                tensors.append(checked_cast(tf.constant(values, tf.int64), dtype, name))
            else:
                tensors.append(tf.constant(values, dtype))
        return tensors

    def _feature(self, key: str) -> tf.train.Feature:
        # Indexing a protobuf map would add the key.
        return self._example.features.feature.get(key, tf.train.Feature())
