"""tensorflow-compression's classes give the values and gradients that were recorded from it."""

import json

import numpy as np
import pytest
import tensorflow as tf
from harness import DATA
from tfc_cases import CASES, as_json, numbers, signal_conv_options
from tfc_research_cases import RESEARCH_CASES

import tf_entropy.compat as tfc

LINES = (DATA / "tfc/classes/values.jsonl").read_text().splitlines()
RECORDED = {name: results for name, results in map(json.loads, LINES) if results}


def test_only_convolutions_lack_a_record():
    assert all(name.startswith("signal_conv") for name in CASES.keys() - RECORDED.keys())
    assert RESEARCH_CASES.keys() <= RECORDED.keys()


@pytest.mark.parametrize("case", RECORDED)
def test_recorded(case):
    results = as_json((CASES | RESEARCH_CASES)[case](tfc))
    assert results.keys() == RECORDED[case].keys()
    for name, (dtype, shape, expected) in RECORDED[case].items():
        assert results[name][:2] == [dtype, shape], name
        if dtype.startswith("float"):
            slack = 1e-4 * np.max(np.abs(expected)) + 1e-6
            np.testing.assert_allclose(results[name][2], expected, 0, slack, err_msg=name)
        else:
            assert results[name][2] == expected, name


def test_gdn_takes_magnitudes_where_the_peer_gives_nan():
    x = numbers((2, 3))
    expected = x / (1 + 0.1 * np.abs(x) ** 1.5)
    np.testing.assert_allclose(tfc.GDN(alpha_parameter=1.5)(x), expected, 1e-5)


def by_definition(layer, x):
    """Pads, upsamples, sums shifted copies and downsamples, one after another, in NumPy."""
    kernel, axes = layer.kernel.numpy(), range(x.ndim - 2)
    kernel = kernel if layer.corr else np.flip(kernel, tuple(axes))
    for axis, size, up in zip(axes, layer.kernel_support, layer.strides_up, strict=True):
        x = np.moveaxis(x, axis + 1, 0)
        length = len(x) * up - (0 if layer.extra_pad_end else up - 1)
        mode = "reflect" if layer.padding == "same_reflect" else "constant"
        x = np.pad(x, [(size, size)] + [(0, 0)] * (x.ndim - 1), mode)
        spread = np.zeros((len(x) * up, *x.shape[1:]))
        spread[::up] = x
        start = size * up
        if layer.padding != "valid":
            start -= size // 2 if layer.corr else (size - 1) // 2
            length += size - 1
        x = np.moveaxis(spread[start : start + length], 0, axis + 1)
    windows = np.lib.stride_tricks.sliding_window_view(
        x, layer.kernel_support, [a + 1 for a in axes]
    )
    taps = "xyz"[: len(axes)]
    y = np.einsum(f"...i{taps},{taps}io->...io", windows, kernel)
    y = y.reshape(*y.shape[:-2], -1) if layer.channel_separable else y.sum(-2)
    return y[(slice(None), *(slice(None, None, down) for down in layer.strides_down))]


def test_convolutions_follow_their_definition():
    """Those that the peer does not implement, and some in a graph with unknown sizes."""
    for i, (name, options) in enumerate(zip(CASES, signal_conv_options(), strict=False)):
        if name in RECORDED and i % 29:
            continue
        rank, _ = options.pop("rank"), options.pop("channels_first")
        layer = getattr(tfc, f"SignalConv{rank}D")(2, **options)
        x = numbers((2, *(8, 5, 6)[:rank], 3))
        layer.build(x.shape)
        spec = tf.TensorSpec([None] * (rank + 1) + [3])
        y = (layer if i % 29 else tf.function(layer, [spec], autograph=False))(x)
        assert y.shape == layer.compute_output_shape(x.shape), options
        np.testing.assert_allclose(
            y, by_definition(layer, x.numpy()), 0, 1e-5, err_msg=str(options)
        )
