"""Passes streams and archives between platforms. Run `exchange.py FOLDER COMMAND...` on each.

The first run makes the inputs. Each run writes its own files of them, and then checks that those of
every platform so far hold the same bytes and give the inputs back.
"""

import platform
import subprocess
import sys
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np

import tf_entropy_lite as tel

folder, command = Path(sys.argv[1]), sys.argv[2:]
inputs, own = folder / "inputs", folder / f"from-{sys.platform}-{platform.machine()}"


def run(*arguments, **options):
    line = [*command, "-qf", *map(str, arguments)]
    return subprocess.run(line, stdout=subprocess.PIPE, check=True, **options).stdout


def contents(root):
    return {path.relative_to(root): path.is_dir() or path.read_bytes() for path in root.rglob("*")}


if not inputs.exists():
    random = np.random.default_rng(0)
    arrays = {
        "weights": random.normal(size=(600, 500)).astype(np.float32),
        "field": random.normal(size=(300, 400)).cumsum(0).cumsum(1),
        "pixels": random.integers(-2, 3, (200, 300, 3)).cumsum(1).astype(np.uint8),
        "counts": random.geometric(0.01, 100_000),
    }
    (inputs / "größe" / "empty").mkdir(parents=True)
    np.savez(inputs / "arrays.npz", **arrays)
    with h5py.File(inputs / "größe" / "model.h5", "w") as file:
        file.update(arrays)
    (inputs / "line ends").write_bytes(b"\r\n\n\x1a\r" * 1000)

arrays = dict(np.load(inputs / "arrays.npz"))
arrays["halves"] = arrays["weights"].astype(ml_dtypes.bfloat16)
tuned = arrays["weights"] * np.float32(1.001)
STREAMS = {name: (values, {}) for name, values in arrays.items()}
STREAMS["near"] = arrays["field"], {"tolerance": 0.5}
STREAMS["tuned"] = tuned, {"base": arrays["weights"]}
FILES = [path for path in inputs.rglob("*") if path.is_file()]

own.mkdir(exist_ok=True)
for name, (values, options) in STREAMS.items():
    (own / name).write_bytes(tel.encode(values, **options))
for path in FILES:
    run("compress", path, "-o", own / f"{path.name}.te")
    assert run("compress", input=path.read_bytes()) == (own / f"{path.name}.te").read_bytes()
tel.save(own / "saved.te", arrays)
run("compress", inputs, "-o", own / "folder.te")

for theirs in sorted(folder.glob("from-*")):
    for path in own.iterdir():
        # A folder's archive holds modes and times, which systems report differently.
        assert path.name == "folder.te" or path.read_bytes() == (theirs / path.name).read_bytes(), (
            path
        )
    for name, (values, options) in STREAMS.items():
        decoded = tel.decode((theirs / name).read_bytes(), base=options.get("base"))
        assert np.abs(decoded - values).max() <= options.get("tolerance", 0), name
    for path in FILES:
        assert run("decompress", "-c", theirs / f"{path.name}.te") == path.read_bytes(), path
    loaded = tel.load(theirs / "saved.te")
    assert all(loaded[name].tobytes() == values.tobytes() for name, values in arrays.items())
    run("decompress", theirs / "folder.te", "-o", folder / "restored")
    assert contents(folder / "restored") == contents(inputs)
    print(f"{own.name.removeprefix('from-')} reads and matches {theirs.name}")
