"""Inputs that the tests of several entropy layers share."""

import numpy as np

SHAPE = (2, 4, 3)
STEP = np.float32([0.3, 1, 2.5])
MASK = np.arange(12).reshape(4, 3) % 2 == 0


def exact_inputs():
    """Made of integers, so that they are the same with every NumPy."""
    count = np.arange(3 * 3001 * 3).reshape(3, 3001, 3)
    scale = np.ldexp(16 + count % 17, count % 13 - 8)
    return [np.float32(a) for a in ((count * 7 % 41 - 20) / 8 * scale, scale, count % 5 / 4)]


def mixture_latents(shape, components=3, scales=(0.11, 8.0), spread=3.0, seed=0):
    """Values, and the scale, loc and weights that they were drawn from."""
    rng = np.random.default_rng(seed)
    full = (*shape, components)
    scale = np.exp(rng.uniform(*np.log(scales), full))
    loc, logits = spread * rng.standard_normal(full), rng.standard_normal(full)
    chosen = np.argmax(logits + rng.gumbel(size=full), -1)[..., None]
    y = np.take_along_axis(rng.normal(loc, scale), chosen, -1)[..., 0]
    weights = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    return [x.astype(np.float32) for x in (y, scale, loc, weights)]


def golden_mixture_latents():
    n = np.arange(6000 * 3).reshape(1, 60, 100, 3)
    y = n[..., 0] ** 2 % 41 - 20 + (n[..., 0] % 1000 == 0) * 10**6
    return [np.float32(x) for x in (y, n**2 % 97 / 8, n**3 % 101 / 4 - 12, n % 7)]
