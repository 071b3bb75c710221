"""The pretrained image codec, and the commands that use it."""

import contextlib
import hashlib
import io
import re
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import skimage.data
import tensorflow as tf
from harness import BAD_STREAM, DATA, in_fresh_process
from image_codec import codec, compare, evaluate, files, photos, reader, shards, tiles
from image_codec.model import Model
from PIL import ExifTags, Image
from skimage.metrics import peak_signal_noise_ratio as psnr

import tf_entropy as te

service = tf.data.experimental.service

CAT = skimage.data.chelsea()
CROP = skimage.data.astronaut()[100:131, 200:245]
GOLDEN_FILE = DATA / "examples/photo.coded"
GOLDEN_PIXELS = "3ed1058422874ddf6fa8b6c7ad2e8671d633b93ab7daa04e35eca86998562b31"


@pytest.fixture(scope="module")
def exported():
    return codec.load()


@pytest.fixture
def loaded_once(exported, monkeypatch):
    monkeypatch.setattr(tf.saved_model, "load", lambda _: exported.export)  # Saves seconds.


def test_the_pretrained_folder_is_small():
    assert 0 < sum(path.stat().st_size for path in codec.PRETRAINED.rglob("*")) <= 10**7


def golden_results(exported=None):
    exported = exported or codec.load()
    data = exported.compress(CROP, 4).numpy()
    images = (exported.decompress(each).numpy() for each in (GOLDEN_FILE.read_bytes(), data))
    return data, [hashlib.sha256(pixels.tobytes()).hexdigest() for pixels in images]


def test_files_and_pixels_are_the_same_with_any_settings(exported):
    settings = {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_NUM_INTRAOP_THREADS": "3"}
    elsewhere = in_fresh_process(golden_results, TF_ENTROPY_ISA="portable", **settings)
    data, hashes = golden_results(exported)
    assert (data, hashes) == elsewhere
    assert (len(data), hashes) == (GOLDEN_FILE.stat().st_size, [GOLDEN_PIXELS] * 2)


def test_the_source_is_that_of_the_export(exported):
    model, data = Model(), GOLDEN_FILE.read_bytes()
    codec.read_weights(model, codec.PRETRAINED)
    strings = te.unpack(data, tag=exported.export.tag)[1:]
    pixels = te.portable(
        lambda: tiles.decode(model, strings, tf.constant([31, 45]), codec.STEPS[4])
    )
    np.testing.assert_array_equal(pixels(), exported.decompress(data))


def test_each_quality_is_better_than_the_last_and_than_webp(exported):
    results = []
    for quality in range(6):
        data = exported.compress(CAT, quality).numpy()
        results.append((len(data), psnr(CAT, exported.decompress(data).numpy())))
    assert np.all(np.diff(results, axis=0) > 0)
    for webp_quality in (10, 40, 70):
        Image.fromarray(CAT).save(file := io.BytesIO(), "WebP", quality=webp_quality, method=6)
        ours = np.interp(file.tell(), *np.transpose(results))
        assert ours > psnr(CAT, np.asarray(Image.open(file))) + 1


def test_refinement_lowers_the_cost(exported):
    def cost(data):
        error = (exported.decompress(data).numpy() - CAT.astype(float)) / codec.STEPS[3]
        return 8 * len(data.numpy()) + 6 / np.log(2) * np.sum(error**2)

    assert cost(exported.compress(CAT, 3)) < 0.99 * cost(exported.compress(CAT, 3, refinements=0))


@pytest.mark.parametrize("size", [(1, 1), (33, 95), (64, 32), (2, 2049), (1025, 1030)])
def test_any_size_round_trips(exported, size):
    image = np.tile(CAT[100:, 100:], (6, 6, 1))[: size[0], : size[1]]
    decoded = exported.decompress(exported.compress(image, 5, 1)).numpy()
    assert decoded.shape == image.shape
    errors = np.abs(decoded - image.astype(int))
    assert max(errors.mean(), errors[-1].mean(), errors[:, -1].mean()) < 5


def test_images_unlike_photos_stay_within_a_step(exported):
    noise = np.random.default_rng(0).integers(0, 2, (64, 64, 1))
    for grey in noise, 0 * noise, 0 * noise + 1, np.indices(noise.shape).sum(0) % 2:
        image = np.uint8(255 * grey).repeat(3, -1)
        decoded = exported.decompress(exported.compress(image, 5)).numpy()
        assert np.abs(decoded - image.astype(int)).mean() < codec.STEPS[5]


GREY_WITH_ALPHA = CROP[..., [1, 1, 1, 0]]


def test_grey_stays_grey_and_alpha_is_exact(exported):
    data = (DATA / "examples/grey-alpha.coded").read_bytes()
    decoded = exported.decompress(data).numpy()
    np.testing.assert_array_equal(decoded[..., 3], CROP[..., 0])
    assert psnr(GREY_WITH_ALPHA[..., :3], decoded[..., :3]) > 30
    opaque = exported.decompress(exported.compress(GREY_WITH_ALPHA[..., :3], 0)).numpy()
    for image in decoded[..., :3], opaque:
        np.testing.assert_array_equal(image, image[..., [0, 0, 0]])
    in_graph = tf.function(exported.decompress, input_signature=[tf.TensorSpec([], tf.string)])
    np.testing.assert_array_equal(in_graph(data), decoded)


def test_hidden_pixels_are_not_stored(exported):
    for rows in 10, 0:
        image = np.dstack([CROP, np.zeros_like(CROP[..., 0])])
        image[:rows, :, 3] = 255
        data = exported.compress(image, 3)
        image[rows:] = 0
        assert exported.compress(image, 3) == data


def test_other_arrays_are_refused(exported):
    for image in CROP / 255, CROP * np.uint16(257), tf.ones(CROP.shape):
        with pytest.raises(TypeError, match="image must be uint8"):
            exported.compress(image, 3)
    with pytest.raises(ValueError, match="height, width, 3 or 4"):
        exported.compress(CROP[..., 0], 3)


@pytest.mark.parametrize("name", ["photo.coded", "grey-alpha.coded"])
def test_bad_files_are_errors(exported, name):
    data = (DATA / "examples" / name).read_bytes()
    flipped = [data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :] for i in range(len(data))]
    for bad in [b"", b"\x89PNG\r\n", data[:-1], data + b"\0", *flipped]:
        with pytest.raises(BAD_STREAM):
            exported.decompress(bad)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((CROP, 6), "quality must be from 0 to 5"),
        ((CROP, -1), "quality must be from 0 to 5"),
        ((CROP[:0], 2), "pixels must be from 1 to"),
        ((CROP, 2, -1), "refinements must be from 0 to"),
    ],
)
def test_bad_arguments_are_errors(exported, arguments, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        exported.compress(*arguments)


@pytest.mark.usefixtures("loaded_once")
def test_the_comparison_gives_no_format_fewer_bytes(tmp_path, capsys):
    Image.fromarray(CAT[:200, :200]).save(photo := tmp_path / "cat.png")
    compare.main([str(photo), "-o", str(tmp_path / "picture.png")])
    rows = re.findall(r"(\S+) +([\d,]+) bytes, ([\d.]+) dB", capsys.readouterr().out)
    names, sizes, _ = zip(*rows, strict=True)
    sizes = [int(size.replace(",", "")) for size in sizes]
    assert names == ("tf-entropy", "AVIF", "WebP", "JPEG")
    assert sizes[0] == min(sizes) and max(sizes) < 1.3 * sizes[0]
    with pytest.raises(SystemExit):
        compare.main([str(tmp_path / "picture.png"), "-o", str(photo)])
    assert "cat.png exists already" in capsys.readouterr().err
    red, _, blue, _ = np.asarray(Image.open(tmp_path / "picture.png"), int).T
    assert np.mean(red > blue + 20) > 0.4  # The cat is brown, and the rest is grey.


def test_the_curve_is_the_mean_over_photos(exported, tmp_path):
    expected = []
    for i, image in enumerate([CROP, CAT[:40, :30]]):
        Image.fromarray(image).save(tmp_path / f"{i}.png")
        data = exported.compress(image, 2).numpy()
        expected.append(
            (24 * len(data) / image.size, psnr(image, exported.decompress(data).numpy()))
        )
    curves = evaluate.measure(exported, photos.find(tmp_path))
    np.testing.assert_allclose(curves["tf-entropy"][2], np.mean(expected, 0), 1e-5)
    with pytest.raises(ValueError, match="exists already"):
        evaluate.report(exported, [tmp_path / "0.png"], tmp_path / "1.png", force=False)


def photos_of_every_kind(folder):
    """Writes files. Returns those that TensorFlow's decoders read rightly, and the others."""
    photo = Image.fromarray(CAT[100:120, 100:135])
    plain = {"grey.png": photo.convert("L"), "palette.gif": photo, "a.bmp": photo, "a.jpg": photo}
    for name, image in plain.items():
        image.save(folder / name)
    for orientation in 2, 6, 7:
        (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
        photo.save(folder / f"turned-{orientation}.png", exif=exif)
    for_workers = sorted(folder.iterdir())
    photo.save(folder / "wide.jpg", icc_profile=(DATA / "photos/adobe-rgb.icc").read_bytes())
    photo.save(folder / "a.tif")
    Image.fromarray(GREY_WITH_ALPHA[..., 2:]).save(folder / "logo.png")
    return for_workers, sorted(set(folder.iterdir()) - set(for_workers))


@pytest.mark.usefixtures("loaded_once")
def test_files_command(tmp_path, capsys, monkeypatch):
    def run(*arguments):
        files.main([str(codec.PRETRAINED), *arguments])

    monkeypatch.chdir(tmp_path)
    photos_of_every_kind(tmp_path)
    pixels = np.rot90(CAT[100:120, 100:135], -1)
    run("compress", "turned-6.png", "coded", "--quality", "5")
    run("decompress", "coded", "decoded.png")
    assert np.abs(np.asarray(Image.open("decoded.png"), int) - pixels).mean() < 5
    run("compress", "logo.png", "coded", "--force")
    run("decompress", "coded", "decoded.png", "--force")
    assert Image.open("decoded.png").mode == "LA"
    np.testing.assert_array_equal(Image.open("decoded.png").getchannel("A"), CROP[..., 0])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for arguments, cause in [
        (("compress", "a.jpg", "wide.jpg"), "wide.jpg exists already"),
        (("decompress", "coded", "grey.png"), "grey.png exists already"),
        (("decompress", "coded", "out.bmp"), "has transparency"),
        (("compress", "coded", "out"), "cannot read the photo coded"),
        (("compress", "missing.png", "out"), "No such file"),
        (("compress", "grey.png", "grey.png"), "both the source and the target"),
        (("decompress", "grey.png", "out.png"), "grey.png is damaged"),
        (("decompress", str(GOLDEN_FILE), "out.what"), "unknown file extension"),
    ]:
        with pytest.raises(SystemExit):
            run(*arguments)
        assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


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
    plain, others = photos_of_every_kind(tmp_path)
    assert not any(map(shards.turn_for_workers, others))
    expected = [
        (bytes(p), exported.compress(reader.read_srgb(p), 3).numpy()) for p in plain + others
    ]
    dataset = shards.compressed_files(exported, {p: shards.turn_for_workers(p) for p in plain}, 3)

    with data_service(tmp_path) as target:
        pairs = shards.compress_all(exported, plain + others, 3, target)
        shards.write_shards(pairs, tmp_path / "shards", 3)
        # Without sharding each worker does all the work, which shows that both can.
        twice = dataset.apply(service.distribute(service.ShardingPolicy.OFF, target))
        assert sorted(twice.as_numpy_iterator()) == sorted(2 * expected[: len(plain)])

    written = sorted(map(str, (tmp_path / "shards").iterdir()))
    features = dict.fromkeys(["path", "data"], tf.io.FixedLenFeature([], tf.string))
    records = [tf.io.parse_single_example(r, features) for r in tf.data.TFRecordDataset(written)]
    assert len(written) == 3
    assert sorted((r["path"].numpy(), r["data"].numpy()) for r in records) == sorted(expected)


def test_shards_are_all_there_or_absent(tmp_path):
    def interrupted():
        yield b"path", b"data"
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shards.write_shards(interrupted(), tmp_path, 2)
    assert not any(tmp_path.iterdir())
    shards.write_shards([(b"path", b"data")], tmp_path, 2)
    with pytest.raises(ValueError, match="holds shards already"):
        shards.write_shards([], tmp_path, 3)
