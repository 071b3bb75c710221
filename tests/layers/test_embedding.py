import zipfile

import compressed_embedding
import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_ARGUMENT, DATA, in_fresh_process, traced
from numpy.testing import assert_array_equal

import tf_entropy as te

from_embedding = te.layers.CompressedEmbedding.from_embedding
TABLE = np.float32(np.arange(40 * 24).reshape(40, 24) ** 2 % 37 - 18) / np.float32(7)
TABLE *= np.linspace(0, 1, 40, dtype=np.float32)[:, None]
IDS = np.int32([[0, 39, 7], [7, 20, 0]])


def embedding(table=TABLE, **options):
    return keras.layers.Embedding(*table.shape, weights=table, **options)


def rounded(table, scale):
    if isinstance(scale, str):
        peak = np.abs(table).max(1 if scale == "row" else None, keepdims=True)
        scale = np.where(peak > 0, peak / 127, 1)
    return np.rint(table / np.float32(scale)) * np.float32(scale)


@pytest.mark.parametrize("scale", ["table", "row", 0.25])
@pytest.mark.parametrize("shape", [(1, 1), (700, 3), (50, 384), (3, 5000)])
def test_rows_are_those_of_an_int8_table(shape, scale):
    rng = np.random.default_rng(0)
    table = rng.laplace(size=shape).astype(np.float32)
    layer = from_embedding(embedding(table), scale=scale)
    look_up = traced(layer.call, np.int64(0))
    for ids_shape in (), (0,), (2, 0), (300,), (2, 3, 4):
        ids = np.asarray(rng.integers(len(table), size=ids_shape))
        for actual in layer(ids), look_up(ids):
            assert_array_equal(actual.numpy(), rounded(table, scale)[ids], strict=True)


def test_the_weights_are_a_stream_close_to_the_entropy():
    table = np.random.default_rng(1).laplace(size=(500, 512)).astype(np.float32)
    layer = from_embedding(embedding(table))
    stream, scale = layer.get_weights()
    levels = te.decode(stream.tobytes(), dtype=tf.int8).numpy()
    assert np.abs(levels * scale - table).max() <= 0.5001 * scale
    counts = np.unique(levels, return_counts=True)[1]
    assert stream.nbytes < -(counts * np.log2(counts / table.size)).sum() / 8 + 36 * len(table)
    assert not layer.trainable_weights


def test_a_look_up_decodes_only_its_rows():
    table = np.tile(TABLE, 11)
    layer = from_embedding(embedding(table))
    stream, scale = layer.get_weights()
    stream[-2] ^= 1
    layer.set_weights([stream, scale])
    assert_array_equal(layer(np.arange(39)), rounded(table, "table")[:39])
    with pytest.raises(tf.errors.DataLossError):
        layer(np.int32([39]))


@pytest.mark.parametrize("size", [0, 1e-44, 3e38])
@pytest.mark.parametrize("scale", ["table", "row"])
def test_extreme_tables(size, scale):
    table = np.float32([[size, -size], [0, 0]])
    actual = from_embedding(embedding(table), scale=scale)(np.arange(2))
    np.testing.assert_allclose(actual, table, rtol=1e-6, atol=1e-38)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint64, np.float32, np.float64])
def test_types_of_ids(dtype):
    layer = from_embedding(embedding(), scale="row")
    assert_array_equal(layer(IDS.astype(dtype)), rounded(TABLE, "row")[IDS])


@pytest.mark.parametrize("wrong", [40, -1, 2**32, 0.5, float("nan"), 1e30, True])
def test_bad_ids(wrong):
    layer, ids = from_embedding(embedding()), np.array([wrong])
    for look_up in layer, traced(layer.call, ids):
        with pytest.raises(BAD_ARGUMENT, match=r"out of range|whole numbers|integers"):
            look_up(ids)


def test_bad_arguments():
    for scale in 0, -1.0, float("nan"), float("inf"), "column", None, np.ones(3):
        with pytest.raises(ValueError, match="scale must be"):
            from_embedding(embedding(), scale=scale)
    with pytest.raises(ValueError, match="fits int8 only from"):
        from_embedding(embedding(), scale=0.001)
    with pytest.raises(ValueError, match=r"\[1, 0\] is nan"):
        from_embedding(embedding(np.float32([[0], [np.nan]])))
    with pytest.raises(ValueError, match="not built"):
        from_embedding(keras.layers.Embedding(3, 4))
    with pytest.raises(TypeError, match="Dense"):
        from_embedding(keras.layers.Dense(3))


def test_masks_ragged_ids_and_dtype_carry_over():
    original = embedding(mask_zero=True, dtype="mixed_float16")
    layer, pool = from_embedding(original, name="words"), keras.layers.GlobalAveragePooling1D()
    assert (layer.name, layer(IDS).dtype) == ("words", tf.float16)
    np.testing.assert_allclose(pool(layer(IDS)), pool(original(IDS)), atol=0.015)
    ragged = from_embedding(embedding())(tf.ragged.constant([[3, 9], [], [5]]))
    assert ragged.row_lengths().numpy().tolist() == [2, 0, 1]
    assert_array_equal(ragged.flat_values, rounded(TABLE, "table")[[3, 9, 5]])


def test_lora_and_keras_quantization_are_included():
    adapted, quantized = embedding(), embedding()
    adapted.enable_lora(2)
    adapted.lora_embeddings_b.assign(np.ones((2, 24)))
    quantized.quantize("int8")
    for original in adapted, quantized:
        layer = from_embedding(original)
        assert np.abs(layer(IDS) - original(IDS)).max() <= 0.5001 * layer.scale.numpy()


def test_later_layers_train():
    layer = from_embedding(embedding())
    model = keras.Sequential([keras.Input((3,)), layer, keras.layers.Dense(1)])
    assert model.layers[0].output.shape == (None, 3, 24)
    model.compile(keras.optimizers.SGD(0.01), "mse")
    losses = [model.train_on_batch(IDS, np.ones((2, 3, 1))) for _ in range(3)]
    assert losses[2] < losses[0]


def two_layer_model():
    ids = keras.Input((None,), dtype="int32")
    layers = [from_embedding(embedding(), scale=scale) for scale in ("table", "row")]
    return keras.Model(ids, [layer(ids) for layer in layers])


def _check_saved(folder):
    exported = tf.saved_model.load(folder / "exported")
    for model in keras.models.load_model(folder / "embedding.keras"), exported.serve:
        assert_array_equal(model(IDS), [rounded(TABLE, scale)[IDS] for scale in ("table", "row")])


def test_saving_and_export(tmp_path):
    model = two_layer_model()
    model.save(tmp_path / "embedding.keras")
    model.export(tmp_path / "exported", verbose=False)
    in_fresh_process(_check_saved, tmp_path)
    _check_saved(DATA / "slices")


def test_the_example_reports_each_scale(capsys):
    compressed_embedding.report(np.random.default_rng(2).laplace(size=(300, 384)).astype("f"))
    lines = capsys.readouterr().out.splitlines()[3:]
    bits = [float(line.split()[-4]) for line in lines]
    errors = [float(line.split()[-2]) for line in lines]
    assert len(lines) == 4 and bits[0] == 32 and errors[0] == 0
    assert bits == sorted(bits, reverse=True) and errors == sorted(errors)


@pytest.mark.parametrize(
    ("policy", "change"),
    [("mixed_float16", None), ("mixed_float16", "lora"), ("mixed_bfloat16", "int8")],
)
def test_mixed_precision_does_not_round_the_table(policy, change):
    weights = []
    for original in embedding(), embedding(dtype=policy):
        if change == "lora":
            original.enable_lora(2, a_initializer="ones", b_initializer="ones")
        elif change:
            original.quantize(change)
        stream, scale = from_embedding(original).get_weights()
        weights.append((stream.tobytes(), scale))
    assert weights[0] == weights[1] and original.dtype_policy.name.endswith(policy)


@pytest.mark.parametrize("way", ["weights", "checkpoint"])
def test_a_stream_of_another_length_loads(way, tmp_path):
    saved, model = (
        keras.Sequential([keras.Input((3,)), from_embedding(embedding(), scale=scale)])
        for scale in ("table", 1.0)
    )
    model.predict(IDS, verbose=0)
    assert model.layers[0].stream_size < saved.layers[0].stream_size
    if way == "weights":
        saved.save_weights(tmp_path / "old.weights.h5")
        model.load_weights(tmp_path / "old.weights.h5")
    else:
        tf.train.Checkpoint(model).read(tf.train.Checkpoint(saved).write(f"{tmp_path}/old"))
    assert_array_equal(model.predict(IDS, verbose=0), saved(IDS))
    assert model.layers[0].get_config()["stream_size"] == saved.layers[0].stream_size
    model.set_weights(saved.get_weights())


def test_weights_of_the_first_release_load(tmp_path):
    def versions():
        streams = [layer.get_weights()[0].tobytes() for layer in model.layers[1:]]
        return te.stream_info(streams).version.numpy().tolist()

    whole = DATA / "slices" / "embedding.keras"
    with zipfile.ZipFile(whole) as archive:
        weights = archive.extract("model.weights.h5", tmp_path)
    for path in whole, weights:
        model = two_layer_model()
        assert versions() == [3, 3]
        model.load_weights(path)
        assert versions() == [1, 1]
        assert_array_equal(model(IDS), [rounded(TABLE, scale)[IDS] for scale in ("table", "row")])
