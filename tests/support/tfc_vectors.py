"""Replays tests/data/tfc/vectors.jsonl, whose results tensorflow-compression 2.14.1 produced."""

import json

import numpy as np
import pytest
import tensorflow as tf
from harness import DATA

CASES = {
    case["id"]: case
    for case in map(json.loads, (DATA / "tfc/vectors.jsonl").read_text().splitlines())
}


def tensor_of(entry):
    dtype, values = tf.as_dtype(entry["dtype"]), entry["values"]
    if dtype == tf.string:
        values = [bytes.fromhex(value) for value in values]
    return tf.constant(np.array(values, dtype.as_numpy_dtype).reshape(entry["shape"]), dtype)


def replay(case, wrappers):
    """Makes the case's calls through the functions of `wrappers` and checks every result."""
    tensors = {name: tensor_of(entry) for name, entry in case["tensors"].items()}
    for call in case["calls"]:
        function = getattr(wrappers, call["op"])
        inputs = [tensors[name] for name in call["inputs"]]
        attrs = {key: tf.int32 if item == "int32" else item for key, item in call["attrs"].items()}
        is_gamma = call["op"] == "run_length_gamma_encode"
        if is_gamma and np.any(inputs[0] == -(2**31)):  # That library stores another value.
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"-2\^31"):
                function(*inputs)
            continue
        if "error" in call:
            with pytest.raises(getattr(tf.errors, call["error"])):
                function(*inputs, **attrs)
            continue
        results = tf.nest.flatten(function(*inputs, **attrs))
        for name, result in zip(call["outputs"], results, strict=True):
            if name == "@handle":
                tensors[name] = result
            else:
                assert (result.dtype, result.shape) == (tensors[name].dtype, tensors[name].shape)
                assert np.array(result).tolist() == np.array(tensors[name]).tolist()
