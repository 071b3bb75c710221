"""The example codec, trained for a few steps: on one machine, and with two workers on loopback."""

import contextlib
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from harness import BAD_STREAM, in_fresh_process
from image_codec import codec, files, photos, portability, shards, train
from image_codec.__main__ import main
from image_codec.train_distributed import train_on_workers
from PIL import ExifTags, Image

service = tf.data.experimental.service


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("codec")
    main([str(folder), "--steps", "4"])
    return folder


@pytest.fixture(scope="module")
def exported(folder):
    return portability.load(str(folder / "saved_model"))


def test_test_photos_are_not_trained_on():
    assert not set(photos.TEST_PHOTOS) & set(photos.TRAINING_PHOTOS)


def test_the_command_trains_and_draws(folder):
    assert json.loads((folder / train.BUDGET).read_text())["steps"] == 4
    assert np.any(train.load(folder).hyper_decoder.get_weights()[-2] != 0)
    assert np.asarray(Image.open(folder / "rate-distortion.png")).std() > 0


@pytest.mark.parametrize("size", [(1, 1), (33, 95), (64, 32)])
def test_any_size_round_trips(exported, size):
    image = photos.load("chelsea.png")[100:, 100:][: size[0], : size[1]]
    data = exported.compress(image, 5)
    decoded = exported.decompress(data).numpy()
    assert decoded.shape == image.shape
    assert np.abs(decoded - image.astype(int)).mean() < 4
    np.testing.assert_array_equal(
        exported.latents_of_file(data), exported.latents_of_image(image, 5)
    )


def test_bad_files_and_qualities_are_errors(exported):
    image = photos.load("chelsea.png")[:40, :40]
    data = exported.compress(image, 2).numpy()
    flipped = [data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :] for i in range(20)]
    for bad in [b"", b"\x89PNG\r\n", data[:-1], data + b"\0", *flipped]:
        with pytest.raises(BAD_STREAM):
            exported.decompress(bad)
    with pytest.raises(tf.errors.InvalidArgumentError, match="quality must be"):
        exported.compress(image, 6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no pixels"):
        exported.compress(image[:0], 2)


def test_the_tag_follows_the_weights(folder):
    model = train.load(folder)
    tags = [codec.Codec(model, model.hyper_decoder).tag for _ in range(2)]
    model.synthesis.weights[-1].assign_add(np.ones(48))
    assert tags[0] == tags[1] != codec.Codec(model, model.hyper_decoder).tag


def photos_of_every_kind(folder):
    """Writes files, and returns the pixels that each should be read as."""
    rgb = photos.load("chelsea.png")[100:120, 100:135]
    photo, grey = Image.fromarray(rgb), rgb[..., [1, 1, 1]]
    palette = photo.quantize(16)
    colours = np.reshape(palette.getpalette(), (-1, 3)).astype(np.uint8)[np.asarray(palette)]
    kinds = {
        "grey.png": (Image.fromarray(rgb[..., 1]), grey),
        "grey-alpha.png": (Image.fromarray(rgb[..., 1:]), grey),
        "deep.png": (Image.fromarray(rgb[..., 1] * np.uint16(257)), grey),
        "rgba.png": (Image.fromarray(rgb[..., [0, 1, 2, 0]].copy()), rgb),
        "palette.png": (palette, colours),
        "palette.gif": (palette, colours),
        "tiny.bmp": (photo.crop((0, 0, 1, 1)), rgb[:1, :1]),
    }
    for name, (image, _) in kinds.items():
        image.save(folder / name)
    expected = {folder / name: pixels for name, (_, pixels) in kinds.items()}
    turns = [np.rot90(side, k) for side in (rgb, rgb[:, ::-1]) for k in range(4)]
    for orientation, pixels in zip((1, 8, 3, 6, 2, 5, 4, 7), turns, strict=True):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        photo.save(path := folder / f"turned-{orientation}.png", exif=exif)
        expected[path] = pixels
    return expected


def test_photos_of_every_kind_are_read(tmp_path, capsys):
    for path, pixels in photos_of_every_kind(tmp_path).items():
        np.testing.assert_array_equal(photos.read(path), pixels, path.name, strict=True)
    assert "rgba.png: transparency is dropped" in capsys.readouterr().err


def test_files_command(folder, exported, tmp_path, capsys, monkeypatch):
    def run(*arguments):
        files.main([str(folder), *arguments])

    monkeypatch.setattr(tf.saved_model, "load", lambda _: exported)  # Saves seconds.
    monkeypatch.chdir(tmp_path)
    pixels = photos_of_every_kind(tmp_path)[tmp_path / "turned-6.png"]
    run("compress", "turned-6.png", "coded", "--quality", "5")
    run("decompress", "coded", "decoded.png")
    assert np.abs(np.asarray(Image.open("decoded.png"), int) - pixels).mean() < 5
    for arguments, cause in [
        (("compress", "coded", "out"), "cannot read the photo coded"),
        (("compress", "missing.png", "out"), "No such file"),
        (("compress", "grey.png", "grey.png"), "both the source and the target"),
        (("decompress", "grey.png", "out.png"), "grey.png is damaged"),
        (("decompress", "coded", "out.what"), "unknown file extension"),
    ]:
        with pytest.raises(SystemExit):
            run(*arguments)
        assert cause in capsys.readouterr().err


def test_latents_survive_other_settings(folder):
    path = str(folder / "saved_model")
    sent = portability.send(path, portability.random_crops(6))
    sent.append((sent[0][0], sent[1][1]))
    with portability.process_with(portability.SETTINGS[1]) as process:
        assert process.submit(portability.receive, path, sent).result() == 6 * ["same"] + [
            "different"
        ]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("localhost", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def train_as_worker(folder):
    model = train_on_workers(folder, steps=3)
    z = np.linspace(-9, 9, 320).reshape(1, 10, 32)
    return model.get_weights(), model.bottleneck.compress(z).numpy()[0]


def test_two_workers_train_one_model(tmp_path):
    cluster = {"worker": [f"localhost:{port}" for port in free_ports(2)]}

    def worker(index):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        return in_fresh_process(train_as_worker, tmp_path / str(index), TF_CONFIG=config)

    with ThreadPoolExecutor(2) as threads:
        (weights, stream), (other_weights, other_stream) = threads.map(worker, range(2))
    np.testing.assert_equal(weights, other_weights)
    assert stream == other_stream
    assert json.loads((tmp_path / "0" / train.BUDGET).read_text())["batch_size"] == 12
    saved = train.load(tmp_path / "0").bottleneck
    assert np.all(saved.median.numpy() != 0)
    assert saved.decompress([stream]).shape == (1, 10, 32)


def serve_data(dispatcher, ready, stop):
    config = service.WorkerConfig(dispatcher, worker_address="localhost:%port%")
    server = service.WorkerServer(config)
    ready.touch()
    while not stop.exists():
        time.sleep(0.05)
    del server


@contextlib.contextmanager
def data_service(tmp_path):
    """A dispatcher here, and two worker processes that use different instruction sets."""
    dispatcher, stop = service.DispatchServer(), tmp_path / "stop"
    address = dispatcher.target.removeprefix("grpc://")
    with ThreadPoolExecutor(2) as threads:
        try:
            for isa in ("", "portable"):
                ready = tmp_path / f"ready-{isa}"
                worker = threads.submit(
                    in_fresh_process, serve_data, address, ready, stop, TF_ENTROPY_ISA=isa
                )
                while not ready.exists():
                    assert not worker.done(), worker.exception()
                    time.sleep(0.05)
            yield dispatcher.target
        finally:
            stop.touch()


def test_two_data_workers_compress_into_shards(exported, tmp_path):
    sources = photos_of_every_kind(tmp_path)
    expected = {bytes(path): exported.compress(photo, 3).numpy() for path, photo in sources.items()}
    dataset = shards.compressed_files(exported, list(sources), 3)

    with data_service(tmp_path) as target:
        shards.write_shards(dataset, target, tmp_path / "shards", 3)
        # Without sharding each worker does all the work, which shows that both can.
        twice = dataset.apply(service.distribute(service.ShardingPolicy.OFF, target))
        assert sorted(twice.as_numpy_iterator()) == sorted(2 * list(expected.items()))

    written = sorted(map(str, (tmp_path / "shards").iterdir()))
    features = dict.fromkeys(["path", "data"], tf.io.FixedLenFeature([], tf.string))
    records = [tf.io.parse_single_example(r, features) for r in tf.data.TFRecordDataset(written)]
    assert len(written) == 3
    assert sorted((r["path"].numpy(), r["data"].numpy()) for r in records) == sorted(
        expected.items()
    )
