"""A small model of the image codec's kind, trained on one machine, and by two workers."""

import contextlib
import json
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import skimage.data
import tensorflow as tf
from harness import BAD_STREAM, DATA, in_fresh_process
from image_codec import codec, crops, lapped, model, photos, plan, train, train_distributed
from image_codec.__main__ import main
from image_codec.soap import Soap
from PIL import Image

CAT = skimage.data.chelsea()
small_model = mock.patch.object(model, "LEVELS", [(8, [3, 12], 8, 8, 1), (4, [3, 6], 8, 8, 1)])


@pytest.fixture
def album(tmp_path):
    """Photos as users keep them: in subfolders, of any size, and among other files."""
    folder = tmp_path / "album"
    (folder / "trip").mkdir(parents=True)
    for i in range(8):
        Image.fromarray(CAT[: 300 - 35 * i, : 200 + i]).save(folder / f"trip/{i}.JPG")
    for name in ("notes.txt", "map.pdf", "trip/._0.JPG"):
        (folder / name).write_text("no photo")
    return folder


def weights(trained):
    return [each.numpy() for each in trained.variables]


@pytest.mark.parametrize("block", [4, 8])
def test_the_transform_starts_out_exact(block):
    image = np.float32(CAT[None, :24, :32])
    y = lapped.Analysis(block, 3 * block**2)(image)
    np.testing.assert_allclose(lapped.Synthesis(block, 3 * block**2)(y), image, atol=1e-3)


def test_realigning_speeds_up_an_ill_conditioned_problem():
    rng = np.random.default_rng(0)
    mixing = np.geomspace(1, 0.03, 8)[:, None] * np.linalg.qr(rng.normal(size=(8, 8)))[0]
    curvature, goal = tf.constant(mixing.T @ mixing, tf.float32), rng.normal(size=(1, 1, 8, 8))

    def error(realign):
        kernel = tf.Variable(tf.zeros(goal.shape))
        optimizer = Soap([kernel])
        step = tf.function(lambda rate: optimizer.apply([curvature @ (kernel - goal)], rate))
        for i in range(400):
            step(tf.constant(0.1 * (1 - i / 400)))
            if realign and i % 20 == 0:
                optimizer.realign()
        return np.mean((kernel - goal) ** 2)

    assert error(realign=True) < error(realign=False) / 4  # Without it, this is Adam.


def test_photos_are_found(album):
    assert [path.name for path in photos.find(album)] == [f"{i}.JPG" for i in range(8)]
    (album / "empty").mkdir()
    with pytest.raises(ValueError, match="empty holds no photos"):
        photos.find(album / "empty")
    (album / "cut.png").write_bytes(b"\x89PNG")
    with pytest.raises(ValueError, match=r"cannot read the photo .*cut\.png"):
        photos.find(album)


@small_model
def test_the_command_resumes_exports_and_keeps_its_export(album, tmp_path, monkeypatch, capsys):
    folder, drawn, batch = tmp_path / "codec", [], crops.batch

    def cut_off_once(paths, done, *others):
        drawn.append(done)
        assert album / "trip/7.JPG" not in paths  # It is kept aside.
        if drawn == [0, 1, 2]:
            raise KeyboardInterrupt
        return batch(paths, done, *others)

    def refusal(*arguments):
        with pytest.raises(SystemExit):
            main([*map(str, arguments)])
        return capsys.readouterr().err

    monkeypatch.setattr(train, "SAVE_EVERY", 2)
    monkeypatch.setattr(crops, "batch", cut_off_once)
    arguments = [str(folder), "--train-on", str(album), "--steps", "3"]
    with pytest.raises(KeyboardInterrupt):
        main(arguments)
    assert "holds no finished training" in refusal(folder, "--trained")
    assert "holds another training, of 3 steps" in refusal(folder, "--steps", 3)
    assert "holds another training, of 3 steps" in refusal(*arguments[:-1], 2)
    main(arguments)
    assert drawn == [0, 1, 2, 2]
    printed = capsys.readouterr().out
    assert "3 steps on 7 photos took" in printed and "Quality 5: " in printed
    assert (folder / "rate-distortion.png").exists()
    with pytest.raises(BAD_STREAM):
        codec.load(folder).decompress((DATA / "examples/photo.coded").read_bytes())

    exported = model.Model()
    codec.read_weights(exported, folder)
    uninterrupted = train.train(photos.find(album)[:7], tmp_path / "whole", 3)
    for found, expected in zip(weights(exported), weights(uninterrupted), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)

    assert "rate-distortion.png exists already" in refusal(folder, "--trained")
    (album / plan.PLAN).write_text("{}")
    assert "plan.json that is no training's" in refusal(album)
    shutil.rmtree(folder / plan.CHECKPOINTS)
    assert "holds a codec, which its files need" in refusal(*arguments)
    assert "no codec with weights" in refusal(tmp_path / "new", "--start-from", codec.PRETRAINED)


@small_model
def test_training_lowers_the_cost(album):
    training = train.Training()
    first, second = (mock.Mock(replica_id_in_sync_group=i) for i in range(2))
    batch = crops.batch(photos.find(album), 0, 9, first)
    assert np.any(batch[0] != crops.batch(photos.find(album), 0, 9, second)[0])
    costs = [training.learn(batch, tf.constant(3e-3)) for _ in range(20)]
    assert costs[-1] < 0.9 * costs[0]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("localhost", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def train_as_worker(folder, album):
    with small_model, mock.patch.object(train, "FIRST_REALIGNMENTS", (1,)):
        arguments = [str(folder), "--train-on", str(album), "--steps", "3"]
        return weights(train_distributed.main(arguments))


@small_model
def test_two_workers_go_on_from_the_checkpoint_of_the_first(album, tmp_path):
    plan.keep_to(photos.find(album)[:7], tmp_path / "0", 3)
    training, saver = train.resume(tmp_path / "0")
    training.done.assign(1)
    training.model.levels[0].passes[0].log_step.assign(np.full(9, 0.25))
    saver.save()
    cluster = {"worker": [f"localhost:{port}" for port in free_ports(2)]}

    def worker(index):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        return in_fresh_process(train_as_worker, tmp_path / str(index), album, TF_CONFIG=config)

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(worker, range(2))
    np.testing.assert_equal(first, second)
    saved = train.load(tmp_path / "1")
    np.testing.assert_equal(weights(saved), first)
    np.testing.assert_allclose(saved.levels[0].passes[0].log_step, 0.25, atol=0.01)
    assert all(np.any(a != b) for a, b in zip(weights(training.model), first, strict=True))
