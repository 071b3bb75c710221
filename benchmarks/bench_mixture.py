"""GaussianMixtureConditional against constriction's Categorical on the same probabilities."""

from functools import partial
from typing import Any

import constriction
import numpy as np
import tensorflow as tf
from harness import best_time, graph_time, ms, percent, print_table

import tf_entropy as te

SHAPE = (1, 32, 48, 192)  # The latents of a Kodak-sized photo.
COMPONENTS = 3


def latents(largest_scale: float) -> list[np.ndarray]:
    """Values, and the scale, loc and weights that they were drawn from."""
    rng = np.random.default_rng(0)
    full = (*SHAPE, COMPONENTS)
    scale = np.exp(rng.uniform(np.log(0.11), np.log(largest_scale), full))
    loc, logits = rng.normal(0, scale), rng.standard_normal(full)
    chosen = np.argmax(logits + rng.gumbel(size=full), -1)[..., None]
    y = np.rint(np.take_along_axis(rng.normal(loc, scale), chosen, -1)[..., 0])
    weights = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    return [x.astype(np.float32) for x in (y, scale, loc, weights)]


def probabilities(y: np.ndarray, *model: np.ndarray) -> np.ndarray:
    """A row for each value, over just the range that `y` uses."""
    scale, loc, weights = (x.reshape(-1, COMPONENTS, 1) for x in model)
    edges = np.arange(y.min() - 0.5, y.max() + 1, dtype=np.float32)
    parts = []
    for start in range(0, y.size, 4096):
        part = slice(start, start + 4096)
        normal = tf.math.erf((edges - loc[part]) / (scale[part] * 2**0.5)).numpy() / 2
        parts.append(np.maximum(np.diff((normal * weights[part]).sum(1)), 0))
    return np.concatenate(parts)


def peer(symbols: np.ndarray, table: np.ndarray, **options: bool) -> tuple[float, float]:
    """Seconds to encode and to decode. Making the table is not counted."""
    model, coder = (
        constriction.stream.model.Categorical(**options),
        constriction.stream.stack.AnsCoder,
    )

    def encode() -> Any:
        encoder = coder()
        encoder.encode_reverse(symbols, model, table)
        return encoder.get_compressed()

    def decode(words: Any) -> Any:
        return coder(words).decode(model, table)

    words = encode()
    assert np.array_equal(decode(words), symbols)
    return best_time(encode, 3), best_time(partial(decode, words), 3)


def main() -> None:
    layer = te.layers.GaussianMixtureConditional()
    speeds, sizes = [], []
    for largest_scale in (1, 32):
        y, *model = latents(largest_scale)
        strings = layer.compress(y, *model)
        assert np.array_equal(layer.decompress(strings, *model), y)
        ours = graph_time(layer.compress, y, *model), graph_time(layer.decompress, strings, *model)

        symbols, table = (y - y.min()).astype(np.int32).ravel(), probabilities(y, *model)
        eager, lazy = peer(symbols, table, perfect=False), peer(symbols, table, lazy=True)
        work = f"scales to {largest_scale} ({table.shape[1]} symbols)"
        for way, mine, *theirs in zip(("encode", "decode"), ours, eager, lazy, strict=True):
            ratio = f"{min(theirs) / mine:.2f}"
            speeds.append([f"{work}, {way}", ms(mine), *map(ms, theirs), ratio])

        size, estimate = len(strings.numpy()[0]), float(layer(y, *model)[1][0]) / 8
        excess = percent(size / estimate - 1)
        sizes.append([work, f"{estimate:,.0f}", f"{size:,}", excess])
    print_table(
        "Mixture coding: Kodak-sized latents, three components; the peer is handed its table",
        [
            "Work",
            "tf-entropy",
            "constriction",
            "constriction, lazy",
            "Times as fast as the quicker",
        ],
        speeds,
        one_core=["constriction"],
    )
    print_table("Mixture coding: size", ["Work", "`bits` / 8", "Bytes", "Excess"], sizes)
