"""SavedModels and .tfci files that tensorflow-compression made."""

import numpy as np
import pytest
import tensorflow as tf
from harness import DATA, in_fresh_process
from skimage import data as pictures

from tf_entropy import compat

MODEL = DATA / "tfc/factorized"
TFCI = (MODEL / "input.tfci").read_bytes()
DTYPES = [tf.string, tf.int32, tf.int32]


def read_png(name):
    return tf.io.decode_png((MODEL / name).read_bytes()).numpy()


def listed(tensors):
    return [tensor.numpy().tolist() for tensor in tensors]


def run_sample_model(images):
    model = tf.saved_model.load(str(MODEL))
    decoded = model.decompress(*compat.PackedTensors(TFCI).unpack(DTYPES)).numpy()
    results = []
    for image in images:
        packed = compat.PackedTensors()
        packed.pack(model.compress(image))
        tensors = compat.PackedTensors(packed.string).unpack(DTYPES)
        results.append((listed(tensors), model.decompress(*tensors).numpy()))
    with pytest.raises(tf.errors.OpError, match=r"damaged|[Ss]anity"):
        model.decompress(tensors[0] + b"surplus", *tensors[1:])
    return decoded, results


def test_sample_model_in_a_fresh_process():
    images = [read_png("input.png"), pictures.astronaut()[:200, 100:233], pictures.chelsea()]
    decoded, results = in_fresh_process(run_sample_model, images)
    assert np.abs(decoded.astype(int) - read_png("decoded.png")).max() <= 1
    assert results[0][0] == listed(compat.PackedTensors(TFCI).unpack(DTYPES))
    for image, (_, restored) in zip(images, results, strict=True):
        assert restored.shape == image.shape
        # The model is lossy and briefly trained, but a wrong decoding would explain nothing.
        assert np.mean((restored - image.astype(float)) ** 2) < 0.25 * image.var()


def test_a_model_that_builds_its_tables_on_each_call_fails():
    model = tf.saved_model.load(str(DATA / "tfc/tables_in_graph"))
    message = "must reach exactly 4096 .* PmfToQuantizedCdf"
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        model.compress(tf.zeros([5, 3]), tf.constant([0.5, 2.0, 9.0]))


def test_packed_tensors_writes_the_specified_example():
    packed = compat.PackedTensors()
    packed.model = "bmshj2018"
    packed.pack([tf.ones([1])] * 5)
    packed.pack([[b"a\0", b""], np.int8([-3]), tf.constant([0.5], tf.bfloat16), np.int32([])])
    features = tf.train.Example.FromString(packed.string).features.feature
    assert sorted(features) == ["\x01", "\x02", "\x03", "\x04", "MD"]
    assert features["\x01"].bytes_list.value == [b"a\0", b""]
    assert features["\x02"].int64_list.value == [-3]
    assert features["\x03"].float_list.value == [0.5]
    assert features["MD"].bytes_list.value == [b"bmshj2018"]

    string = packed.string
    dtypes = [tf.string, tf.int16, tf.float16, tf.uint8, tf.string]
    for form in (string, bytearray(string), memoryview(string), tf.constant(string)):
        again = compat.PackedTensors(form)
        tensors = again.unpack(dtypes)
        assert [tensor.dtype for tensor in tensors] == dtypes
        assert listed(tensors) == [[b"a\0", b""], [-3], [0.5], [], []]
        assert (again.model, again.string) == ("bmshj2018", string)


def test_packed_tensors_without_a_model():
    packed = compat.PackedTensors()
    assert not hasattr(packed, "model") and packed.string == b""
    packed.model = "x"
    del packed.model
    assert not hasattr(packed, "model") and b"MD" not in packed.string


def test_packed_tensors_keeps_the_order_of_many():
    packed, vectors = compat.PackedTensors(), [[number] for number in range(300)]
    packed.pack(vectors)
    assert listed(compat.PackedTensors(packed.string).unpack([tf.int32] * 300)) == vectors


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda packed: packed.pack([[1], 2]), RuntimeError, r"tensors\[1\] must be a vector"),
        (lambda packed: packed.pack([[[1]]]), RuntimeError, "must be a vector"),
        (lambda packed: packed.pack([[True]]), RuntimeError, "not bool"),
        (lambda packed: packed.pack([np.uint64([2**63])]), ValueError, "does not fit int64"),
        (lambda packed: packed.unpack([tf.complex64]), RuntimeError, "not complex64"),
        (lambda packed: packed.unpack([tf.int32]), RuntimeError, "tensor 0 is stored as bytes"),
        (lambda packed: packed.unpack([tf.string, tf.int8]), ValueError, "does not fit int8"),
        (lambda packed: setattr(packed, "model", "é"), ValueError, "ASCII"),
        (lambda packed: setattr(packed, "string", "input.tfci"), TypeError, "not its name"),
    ],
)
def test_packed_tensors_refuses_and_stays_unchanged(use, error, message):
    packed = compat.PackedTensors()
    packed.pack([[b"stream"], [300]])
    before = packed.string
    with pytest.raises(error, match=message):
        use(packed)
    assert packed.string == before


def test_cut_and_foreign_files_are_errors():
    foreign = [(MODEL / "input.png").read_bytes(), b"hi", TFCI + b"\r\n", b"\xef\xbb\xbf" + TFCI]
    for string in [*foreign, *(TFCI[:size] for size in range(1, len(TFCI)))]:
        with pytest.raises(tf.errors.DataLossError, match=r"not a \.tfci file"):
            compat.PackedTensors(string)
