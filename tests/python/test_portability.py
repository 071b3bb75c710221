"""The integer ops and stored integer models give pinned hashes, however they are run."""

import hashlib
import platform
import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import DATA, in_fresh_process
from tflite_oracle import TYPES, Conv, random_conv, run_in_tflite

import tf_entropy as te

OPS_HASH = "55d9f371c4ca59dd64f8cd8dcbae1b2495592f01dfca3c8ed2d550f715348c9c"
MODEL_HASH = "080a2b7f6a7c03e3bceade9c17d99547eaaf0a629364c7c093b4276d42382e85"
VECTOR_ISA = "avx2" if platform.machine() == "x86_64" else "neon"


def sha256(arrays):
    return hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()


def ops_hash(run):
    rng = random.Random(2)
    return sha256(run(random_conv(rng, dtype, i % 2 == 1)) for dtype in TYPES for i in range(30))


def model_hash(model):
    """`model` returns int32 indexes from int16 layers, and floats from int8 ones."""
    z = np.float32(np.arange(2 * 9 * 11 * 4).reshape(2, 9, 11, 4) ** 2 % 97 - 48) / 8
    outputs = model(z)
    assert all(len(np.unique(output)) > 10 for output in outputs)
    return sha256(outputs)


def hashes(threads):
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    stored = keras.saving.load_model(DATA / "quant/model.keras")
    exported = tf.saved_model.load(DATA / "quant/exported")
    found = [ops_hash(Conv.run), model_hash(stored), model_hash(exported.serve)]
    return found, te.build_info()["isa"]


def test_the_pinned_hash_is_tflites():
    assert ops_hash(run_in_tflite) == OPS_HASH


@pytest.mark.parametrize(
    ("threads", "environment"),
    [
        (1, {"TF_ENTROPY_ISA": "portable"}),
        (3, {"TF_ENTROPY_ISA": VECTOR_ISA, "TF_ENABLE_ONEDNN_OPTS": "0"}),
        (8, {"TF_ENABLE_ONEDNN_OPTS": "1"}),
    ],
)
def test_pinned_hashes(threads, environment):
    found, isa = in_fresh_process(hashes, threads, **environment)
    assert found == [OPS_HASH, MODEL_HASH, MODEL_HASH]
    assert isa == environment.get("TF_ENTROPY_ISA", isa)
