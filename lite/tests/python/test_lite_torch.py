"""examples/torch_hyperprior.py. `make torch` runs this, with PyTorch."""

import copy
import pickle

import numpy as np
import pytest

torch = pytest.importorskip("torch")
example = pytest.importorskip("torch_hyperprior")


def test_a_file_decodes_with_a_network_in_float64():
    x = example.as_tensor(example.sample_photos.astronaut()[:130, :200])
    model = example.train([x], steps=2)
    bottleneck = model.prior.coder()
    file, y_hat = model.compress(x, bottleneck)
    assert y_hat.shape == (1, 96, 8, 12) and (y_hat - model.analyse(x)).abs().max() <= 0.5001

    wide = copy.deepcopy(model).double()
    wide.h_s.register_forward_pre_hook(lambda _, inputs: inputs[0].double())
    decoded = wide.decompress(file, pickle.loads(pickle.dumps(bottleneck)))
    assert not torch.equal(decoded, y_hat)
    np.testing.assert_allclose(decoded, y_hat, rtol=0, atol=1e-4)
