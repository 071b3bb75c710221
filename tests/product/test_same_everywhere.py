"""Integer and portable float networks give pinned hashes, however they are run."""

import functools
import hashlib
import platform
import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import DATA, in_fresh_process, skip_if_keras_is_older_than_the_stored_files
from random_networks import graph_of_networks, moved_by_numpy, run_networks
from tflite_oracle import TYPES, Conv, random_conv, run_in_tflite

import tf_entropy as te

OPS_HASH = "55d9f371c4ca59dd64f8cd8dcbae1b2495592f01dfca3c8ed2d550f715348c9c"
MODEL_HASH = "080a2b7f6a7c03e3bceade9c17d99547eaaf0a629364c7c093b4276d42382e85"
NETWORKS_HASH = "7e49e640de47b68ba74906c17b5afdf978723d0abdfd9a77539800b8dc7e5514"
EXPORTED_HASH = "3ab40a28682127a5fbf206bc0676caea6fd8ce18a0840f28bc2b7cf613cbe442"
VECTOR_ISA = "avx2" if platform.machine() == "x86_64" else "neon"
SETTINGS = [
    (1, {"disable_meta_optimizer": True}, {"TF_ENTROPY_ISA": "portable"}),
    (3, {}, {"TF_ENTROPY_ISA": VECTOR_ISA, "TF_ENABLE_ONEDNN_OPTS": "0"}),
    (8, {"auto_mixed_precision_onednn_bfloat16": True}, {"TF_ENABLE_ONEDNN_OPTS": "1"}),
]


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


networks = functools.cache(lambda: graph_of_networks(100))


def portable_hashes(graph):
    """The SavedModel holds Keras layers of many kinds, as TensorFlow 2.19 traced them."""
    moved, *outputs = run_networks(*graph)
    assert moved.tobytes() == moved_by_numpy().tobytes()
    assert all(np.isfinite(output).all() and len(np.unique(output)) > 3 for output in outputs)
    x = np.float32(np.arange(2 * 7 * 8 * 4).reshape(2, 7, 8, 4) ** 2 % 97 - 48) / 32
    exported = tf.saved_model.load(DATA / "portable/exported")
    return [sha256(outputs), sha256(exported.serve(x))]


def stored_model_hash(threads):
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    return model_hash(keras.saving.load_model(DATA / "quant/model.keras"))


def hashes(threads, grappler, graph):
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    exported = tf.saved_model.load(DATA / "quant/exported")
    found = [ops_hash(Conv.run), model_hash(exported.serve)]
    tf.config.optimizer.set_experimental_options(grappler)
    return found + portable_hashes(graph), te.build_info()["isa"]


def test_the_pinned_hash_is_tflites():
    assert ops_hash(run_in_tflite) == OPS_HASH


@pytest.mark.parametrize(("threads", "grappler", "environment"), SETTINGS)
def test_pinned_hashes(threads, grappler, environment):
    found, isa = in_fresh_process(hashes, threads, grappler, networks(), **environment)
    assert found == [OPS_HASH, MODEL_HASH, NETWORKS_HASH, EXPORTED_HASH]
    assert isa == environment.get("TF_ENTROPY_ISA", isa)


@pytest.mark.parametrize(("threads", "environment"), [setting[::2] for setting in SETTINGS])
def test_a_stored_keras_file_gives_the_pinned_hash(threads, environment):
    skip_if_keras_is_older_than_the_stored_files()
    assert in_fresh_process(stored_model_hash, threads, **environment) == MODEL_HASH
