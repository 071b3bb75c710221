"""The command on what Keras and TensorFlow save. Its other tests are in lite/tests."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_entropy_lite as tel
from tf_entropy_lite._archives.command import run


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "m.h5"])
def test_keras_files(name, dtype, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layers = [keras.layers.Dense(units, dtype=dtype) for units in (50, 3)]
    model = keras.Sequential([keras.Input([40]), *layers])
    (model.save_weights if "weights" in name else model.save)(name)
    assert run(["compress", name]) == run(["decompress", f"{name}.te", "-o", "copy"]) == 0
    assert Path("copy").read_bytes() == Path(name).read_bytes()

    def summary(arrays):
        return sorted((a.dtype.name, a.shape, a.tobytes()) for a in map(np.asarray, arrays))

    with tel.open(f"{name}.te") as archive:
        if (name, dtype) == ("m.h5", "bfloat16"):  # The legacy format does not record that type.
            assert list(archive.kept.values()) == ["unknown type"] * 4
        else:
            assert summary(archive.values()) == summary(model.get_weights())
        assert name == "m.h5" or archive["layers/dense/vars/0"].shape == (40, 50)


def assert_holds_checkpoint(folder, prefix):
    """The folder comes back, and its archive holds what TensorFlow's own reader reads."""
    assert run(["compress", folder]) == run(["decompress", f"{folder}.te", "-o", "copy"]) == 0
    for path in filter(Path.is_file, Path(folder).rglob("*")):
        assert Path("copy", path.relative_to(folder)).read_bytes() == path.read_bytes()
    reader = tf.train.load_checkpoint(f"{folder}/{prefix}")
    with tel.open(f"{folder}.te") as archive:
        types = reader.get_variable_to_dtype_map()
        assert len(archive) + len(archive.kept) == len(types)
        for key, dtype in types.items():
            if dtype in (tf.string, tf.complex64):
                assert archive.kept[f"{prefix}/{key}"] == "unknown type"
                continue
            actual, expected = np.asarray(archive[f"{prefix}/{key}"]), reader.get_tensor(key)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            assert actual.tobytes() == expected.tobytes()


def test_a_saved_model_of_every_type(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    types = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    types += ["float16", "bfloat16", "float32", "float64", "bool", "complex64"]
    values = np.random.default_rng(0).uniform(0, 100, (7, 9))
    module = tf.Module()
    module.each = {name: tf.Variable(tf.cast(values, name)) for name in types}
    module.odd = [tf.Variable(["a", "bc"]), tf.Variable(3.0), tf.Variable(tf.zeros([0, 2]))]
    tf.saved_model.save(module, "m")
    assert_holds_checkpoint("m", "variables/variables")


def test_a_checkpoint_in_shards_and_slices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    shapes = {"tall": (20_000, 3), "wide": (3, 9000), "cube": (5, 70, 66)}
    variables = {name: tf.Variable(rng.normal(size=shape)) for name, shape in shapes.items()}
    policy = tf.train.experimental.MaxShardSizePolicy(50_000)
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    tf.train.Checkpoint(**variables).save("m/ckpt", options)
    assert len(list(Path("m").glob("*.data-*"))) > 10
    assert_holds_checkpoint("m", "ckpt-1")


def test_a_checkpoint_whose_index_has_several_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m").mkdir()
    names = [f"{number}/{'é' * 1500}" for number in range(200)]
    tensors = [np.int32([number]) for number in range(200)]
    tf.raw_ops.SaveV2(
        prefix="m/c", tensor_names=names, shape_and_slices=[""] * 200, tensors=tensors
    )
    assert_holds_checkpoint("m", "c")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_models_state_is_saved_and_loaded(dtype, tmp_path):
    def build():
        dense = keras.layers.Dense(3, dtype=dtype, name="dense")
        model = keras.Sequential([keras.Input([40]), dense], name="model")
        model.compile(keras.optimizers.Adam(name="adam"))
        model.optimizer.build(model.trainable_variables)
        return model

    model, other = build(), build()
    tel.save(tmp_path / "first.te", model.get_state_tree())
    model.optimizer.apply([tf.ones_like(variable) for variable in model.trainable_variables])
    tel.save(tmp_path / "next.te", model.get_state_tree(), base=tmp_path / "first.te")
    other.set_state_tree(tel.load(tmp_path / "next.te", base=tmp_path / "first.te"))
    for ours, theirs in zip(
        *(m.variables + m.optimizer.variables for m in (model, other)), strict=True
    ):
        assert np.array_equal(ours.numpy(), theirs.numpy())

    leaves = {"keras": model.weights[0], "tensor": tf.convert_to_tensor(model.weights[0])}
    tel.save(tmp_path / "leaves.te", leaves)
    for loaded in tel.load(tmp_path / "leaves.te").values():
        assert loaded.dtype.name == dtype and np.array_equal(loaded, model.weights[0].numpy())
