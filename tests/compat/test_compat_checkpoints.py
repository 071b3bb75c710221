"""`load_checkpoint`, on files that tests/peer/record.py wrote under tensorflow-compression."""

import shutil
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from harness import DATA
from tfc_cases import Medley, functional_models, numbers, photos
from tfc_hyperprior import Hyperprior

import tf_entropy.compat as tfc

FOLDER = DATA / "tfc/classes"
PEER = np.load(FOLDER / "hyperprior/results.npz")
LOG_SCALE = "net/log_scale/.ATTRIBUTES/VARIABLE_VALUE"
OLD_STRINGS = [[bytes.fromhex(each) for each in part] for part in PEER["strings"]]


@pytest.fixture(scope="module")
def hyperprior():
    model = Hyperprior(filters=4)
    model.make_tables()
    tfc.load_checkpoint(model, FOLDER / "hyperprior")
    return model


def test_the_hyperprior_gives_the_same_outputs_and_bits(hyperprior):
    x = photos(2, 80, seed=1)
    x_hat, bits = hyperprior(x)
    np.testing.assert_allclose(x_hat[:, ::5, ::5], PEER["x_hat"], atol=1e-5)
    # `call` seeks the prior's medians anew, and the peer's search ended up to 3e-4 from them.
    np.testing.assert_allclose(bits, PEER["bits"], rtol=1e-4)
    with mock.patch.object(Hyperprior, "entropy_models") as made:
        made.return_value = hyperprior.main, hyperprior.side
        np.testing.assert_allclose(hyperprior(x)[1], PEER["bits"], rtol=2e-6)


def test_it_decodes_the_old_strings_and_writes_the_same(hyperprior):
    decoded = hyperprior.decompress(*OLD_STRINGS, PEER["y_size"])
    np.testing.assert_allclose(decoded[:, ::5, ::5], PEER["decoded"], atol=1e-5)
    *strings, _ = hyperprior.compress(photos(2, 80, seed=1))
    assert [part.numpy().tolist() for part in strings] == OLD_STRINGS


def test_it_trains_on_as_it_does_under_the_peer():
    model = Hyperprior(filters=4)
    with pytest.warns(UserWarning, match=r"holds tables for \['main', 'side'\]"):
        tfc.load_checkpoint(model, FOLDER / "hyperprior/variables/variables")
    x = photos(2, 80, seed=1)
    model.compile(keras.optimizers.SGD(1e-4))
    tf.random.set_seed(1)
    losses = [model.train_step(x)["loss"] for _ in range(4)]
    np.testing.assert_allclose(losses, PEER["losses"], rtol=1e-4)
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("path", ["", "ckpt-1", "ckpt-1.index"])
def test_weights_are_found_however_a_model_holds_them(path, tmp_path):
    model, peer = Medley(tfc), np.load(FOLDER / "medley/results.npz")
    tfc.load_checkpoint(model, shutil.copytree(FOLDER / "medley", tmp_path / "é (1)") / path)
    y, bits = model(numbers((2, 5, 4, 2)))
    np.testing.assert_allclose(y, peer["y"], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(bits, peer["bits"], rtol=1e-5)


def test_saved_tables_are_not_made_again_until_the_prior_changes():
    model = Hyperprior(filters=4)
    with pytest.warns(UserWarning, match="holds tables"):
        tfc.load_checkpoint(model, FOLDER / "hyperprior")
    with pytest.raises(ValueError, match="before load_checkpoint"):
        model.make_tables()
    model.prior.variables[0].assign(model.prior.variables[0] + 1e-3)
    model.make_tables()
    tfc.load_checkpoint(model, FOLDER / "hyperprior")
    decoded = model.decompress(*OLD_STRINGS, PEER["y_size"])
    np.testing.assert_allclose(decoded[:, ::5, ::5], PEER["decoded"], atol=1e-5)


def test_a_learned_prior_without_saved_tables_is_refused():
    model = Medley(tfc)
    model.coder = tfc.ContinuousBatchedEntropyModel(model.entropy_model.prior, 3, True)
    before = model.get_weights()
    with pytest.raises(ValueError, match=r"no tables for the model's coder.*after loading"):
        tfc.load_checkpoint(model, FOLDER / "medley")
    np.testing.assert_equal(model.get_weights(), before)
    model.coder = tfc.ContinuousBatchedEntropyModel(tfc.NoisyNormal(loc=0, scale=1), 3, True)
    tfc.load_checkpoint(model, FOLDER / "medley")


def load_functional(name, model):
    tfc.load_checkpoint(tf.train.Checkpoint(**{name: model}), FOLDER / "functional/models")


@pytest.mark.parametrize("name", ["counted", "named", "nested", "chained", "normalized"])
def test_functional_models_compute_what_they_did(name):
    model, x = functional_models(keras.layers.Lambda)[name], np.float32([[12], [-0.5]])
    model.predict_on_batch(x)
    load_functional(name, model)
    expected = np.load(FOLDER / "functional/results.npz")[name]
    for result in (model(x), model.predict_on_batch(x)):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


def test_layers_that_nothing_tells_apart_are_refused():
    models = functional_models(keras.layers.Lambda)
    for saved, ours, names in [("nameless",) * 2 + ("shift",), ("named", "counted", "dense")]:
        before = models[ours].get_weights()
        with pytest.raises(ValueError, match=f"which of its layers are '{names}"):
            load_functional(saved, models[ours])
        np.testing.assert_equal(models[ours].get_weights(), before)


def test_state_that_would_be_lost_is_refused(tmp_path):
    first, second, one = (tf.Variable(each) for each in (1.0, 2.0, 0.0))
    path = tf.train.Checkpoint(a=first, b=second).write(str(tmp_path / "two"))
    with pytest.raises(ValueError, match="a and b are one weight"):
        tfc.load_checkpoint(tf.train.Checkpoint(a=one, b=one), path)
    model = tf.train.Checkpoint(
        a=one, b=tf.lookup.experimental.MutableHashTable("int64", "int64", 0)
    )
    model.b.insert(np.int64([1]), np.int64([2]))
    with pytest.raises(ValueError, match="b is a hash table"):
        tfc.load_checkpoint(model, model.write(str(tmp_path / "hashed")))


def test_every_weight_without_a_match_is_named_and_nothing_changes():
    model = Medley(tfc)
    model.renamed = model.log_scale
    del model.log_scale
    model.listed[1].bias = tf.Variable(tf.zeros([5]))
    before = model.get_weights()
    with pytest.raises(ValueError) as error:
        tfc.load_checkpoint(model, FOLDER / "medley")
    assert "the model's renamed is not in the checkpoint" in str(error.value)
    assert "the checkpoint's log_scale has no place" in str(error.value)
    assert "listed/1/bias has shape (5,), the checkpoint's (2,)" in str(error.value)
    np.testing.assert_equal(model.get_weights(), before)


def test_one_of_several_models_is_chosen_by_name(tmp_path):
    model, first, second = (tfc.NoisyDeepFactorized() for _ in range(3))
    tf.train.Checkpoint(first=first, second=second).write(str(tmp_path / "both"))
    (tmp_path / "checkpoint").write_bytes(b'model_checkpoint_path: "C:\\\\runs\\\\both"\r\n')
    with pytest.raises(ValueError, match="several such models"):
        tfc.load_checkpoint(model, tmp_path)
    tfc.load_checkpoint(tf.train.Checkpoint(second=model), tmp_path)
    assert model.prob(0) == second.prob(0) != first.prob(0)


def test_an_unbuilt_model_is_told_to_build():
    model = keras.Model()
    model.analysis = keras.Sequential([tfc.SignalConv2D(4, 5)])
    with pytest.raises(ValueError, match="call the model once"):
        tfc.load_checkpoint(model, FOLDER / "hyperprior")


def test_other_and_damaged_files_are_refused(tmp_path):
    model = Medley(tfc)
    before = model.get_weights()
    (tmp_path / "weights.h5").write_bytes(b"\x89HDF")
    for path in (tmp_path, tmp_path / "weights.h5", tmp_path / "missing"):
        with pytest.raises(FileNotFoundError, match="no SavedModel folder"):
            tfc.load_checkpoint(model, path)
    with pytest.raises(ValueError, match="brackets"):
        tfc.load_checkpoint(model, shutil.copytree(FOLDER / "medley", tmp_path / "run [1]"))
    for name in ("ckpt-1.index", "ckpt-1.data-00000-of-00001"):
        folder = shutil.copytree(FOLDER / "medley", tmp_path / f"cut {name}")
        (folder / name).write_bytes((folder / name).read_bytes()[:300])
        with pytest.raises(ValueError, match="cannot be read"):
            tfc.load_checkpoint(model, folder)
    folder = shutil.copytree(FOLDER / "medley", tmp_path / "flipped")
    data = bytearray((folder / name).read_bytes())
    data[data.index(tf.train.load_variable(folder / "ckpt-1", LOG_SCALE).tobytes())] ^= 1
    (folder / name).write_bytes(data)
    with pytest.raises(ValueError, match="cannot be read"):
        tfc.load_checkpoint(model, folder)
    np.testing.assert_equal(model.get_weights(), before)
