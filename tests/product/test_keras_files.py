"""The command on the files that Keras saves. Its other tests need no TensorFlow: see lite/tests."""

from pathlib import Path

import keras
import numpy as np
import pytest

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
