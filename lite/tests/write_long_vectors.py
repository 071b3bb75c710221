"""Usage: write_long_vectors.py FOLDER

Writes vectors like those of tests/vectors, but long enough for every vector loop, and with the
input of each. They pin no format: they show that another build writes what this one does.
"""

import itertools
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

import tf_entropy_lite as tel

folder = Path(sys.argv[1])
rng = np.random.default_rng(0)
numbers = itertools.count()


def field(value):
    if isinstance(value, tel.Tables):
        return field(value.data)
    if not isinstance(value, bytes | np.ndarray):
        return str(value)
    name = f"{next(numbers)}.bin"
    (folder / name).write_bytes(value if isinstance(value, bytes) else value.tobytes())
    if isinstance(value, bytes):
        return name
    return f"{name}:{value.dtype.name}:{','.join(map(str, value.shape))}"


def line(kind, **fields):
    return " ".join([kind, *(f"{key}={field(value)}" for key, value in fields.items())])


def stream(values, tolerance=None, **given):
    lossy = {} if tolerance is None else {"tolerance": tolerance}
    data = tel.encode(values, **given, **lossy)
    return line(
        "stream", data=data, values=tel.decode(data, **given), input=values, **given, **lossy
    )


def streams(size):
    reals, indexes = rng.normal(size=size), rng.integers(0, 12, size, np.int32)
    scales = np.geomspace(0.11, 3000, 12)
    latents = np.rint(rng.standard_t(3, size) * scales[indexes]).astype(np.int32)
    yield stream(latents, tables=tel.Tables.gaussian(scales), indexes=indexes)
    yield stream(latents, indexes=indexes)
    for scale in (0.3, 9, 2000):
        yield stream(np.rint(reals * scale).astype(np.int16), tables=tel.Tables.laplace(scale / 2))
    for scale, dtype in ((0.4, np.int8), (20, np.int8), (1e7, np.int32), (1e15, np.int64)):
        yield stream(np.rint(reals * scale).astype(dtype))
    for dtype in (ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16, np.float16, np.float32, np.float64):
        yield stream(reals.astype(dtype))
        yield stream(reals.astype(dtype), tolerance=0.03)
    yield stream(reals.astype(np.float16).astype(np.float32))
    yield stream(rng.choice(rng.integers(0, 2**63, 900, np.uint64), size))
    yield stream(reals > 1)


def structured(rows, columns):
    """These take each kind of prediction, and each kind of context."""
    y, x = np.indices((rows, columns))
    field, noise = np.sin(x / 23 + y / 71) + np.cos(y / 17), rng.normal(size=(rows, columns))
    for scale, dtype in ((30, np.int8), (3000, np.int16), (1e8, np.int32), (1e15, np.int64)):
        yield stream(np.rint(scale * (field + noise / 300)).astype(dtype))
    for dtype in (np.float16, np.float32, np.float64):
        yield stream(field.astype(dtype))
        yield stream(field.astype(dtype), tolerance=0.003)
        yield stream((noise + field / 300).astype(dtype), base=noise.astype(dtype))
    yield stream(np.float32(np.rint(20 * field + noise) / 7))
    yield stream(field + noise / 9 > 0.3)
    yield stream(np.float32(noise * 2.0 ** (x % 7)))
    yield stream(np.int32(noise * 4.0 ** (y % 7)))


def conditional(size, dtype):
    y, loc, scale, step = (rng.lognormal(0, 1, size).astype(dtype) for _ in range(4))
    conditions = {"scale": scale, "loc": loc, "step": step, "where": rng.random(size) < 0.7}
    model = tel.Conditional("logistic", (0.2, 50), dtype=dtype)
    data = model.compress(y, **conditions)
    made = {"data": data, "y": y, "y_hat": model.decompress(data, **conditions)}
    return line("conditional", **made, distribution="logistic", scale_range="0.2,50", **conditions)


folder.mkdir(parents=True, exist_ok=True)
lines = [
    *(each for size in (101, 3001, 200_003) for each in streams(size)),
    *structured(211, 307),
    *(conditional(50_001, dtype) for dtype in (np.float32, np.float64)),
]
(folder / "manifest.txt").write_text("\n".join(lines) + "\n")
