"""Fuzzes a reader with atheris: `fuzz_files.py TARGET CORPUS [libFuzzer's flags]`."""

import json
import random
import re
import sys
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["tf_entropy_lite"]):
    import archive_reference
    from archive_checks import Content, read_everything, restore, survives
    from file_samples import SAFETENSORS_TYPES, safetensors_bytes, with_header

    import tf_entropy_lite._archives.base
    import tf_entropy_lite._archives.state  # noqa: F401
    from tf_entropy_lite._archives.readers import find_tensors

DATA = Path(__file__).parents[3] / "tests/data"
NAMES = ["v1/sample.zip", "v2/links.h5", "v2/later", "v2/state", "v2/earlier"]
GOLDEN = [(DATA / f"archive-{name}.te").read_bytes() for name in NAMES]
FRONTS, INDEXES = zip(*map(archive_reference.split, GOLDEN), strict=True)
LATER, EARLIER = GOLDEN[2], GOLDEN[-1]
CHECKPOINT = {p.name: p.read_bytes() for p in sorted((DATA / "archive-v2/later").glob("ckpt*"))}
SEEN = set()
VALUES = np.random.default_rng(0).bytes(256)
JSON_VALUE = re.compile(rb'"[^"]*"(?!:)|\[[\d, ]*\]|\d+|true|false|null')
EDGES = [0, 1, 2, 7, -1, 2**22, 2**31, 2**62, 2**63 - 1, 2**63, 2**64, 1.5, True, False, None, ""]
EDGES += [3, 4, "..", "../x", "/x", "empty/..", {}]


def mutate(data, max_size, seed):
    """Changed bytes are rarely JSON, so most mutations replace one value."""
    rng, values = random.Random(seed), list(JSON_VALUE.finditer(data, 1))
    if not values or rng.random() < 0.3:
        return atheris.Mutate(data, max_size)
    old = rng.choice(values)
    edges = rng.choice([rng.choice(EDGES), rng.choices(EDGES[:9], k=rng.randrange(4))])
    new = rng.choice([json.dumps(edges).encode(), rng.choice(values)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:max_size]


def archive(data):
    """Checksums stop nearly every change to an archive, so most inputs become a sealed index.

    Their first byte picks the pieces. The last of those are a base's.
    """
    if not data or data[0] >= len(FRONTS):
        read_everything(data, EARLIER)
        return
    sealed = archive_reference.join(FRONTS[data[0]], data[1:])
    if data[0] < len(FRONTS) - 1:
        read_everything(sealed, EARLIER)
    else:
        with suppress(ValueError):  # A base may also claim to have a base.
            restore(LATER, sealed)


def safetensors(data):
    """An input that starts like JSON gets the right size in front, and values behind."""
    survives({"": with_header(data, VALUES) if data.startswith(b"{") else data})


def safetensors_seeds():
    for dtype in SAFETENSORS_TYPES.values():
        tensors = {"a": np.zeros((2, 3), dtype), "b": np.zeros((), dtype), "c": np.zeros(0, dtype)}
        file = safetensors_bytes(tensors, __metadata__={"k": "v"})
        yield from (file, file[8:].rstrip(b"\0"))


def checkpoint(data):
    """Most changes lead to tensors that were already coded, which takes far longer than reading."""
    files = CHECKPOINT | {"ckpt.index": data}
    content = Content(files)
    tensors, _ = find_tensors(content.files, content.read, confine=False)
    if (layout := repr([tensor[1:] for tensor in tensors])) not in SEEN:
        SEEN.add(layout)
        survives(files)


def unknown(data):
    """The first byte says how often the rest repeats, since a guess needs many bytes."""
    survives({"": data[1:] * (1 + sum(data[:1]) % 32)})


def unknown_seeds():
    values = np.random.default_rng(0).normal(0, 9, 500)
    return [b"\x1f" + values.astype(dtype).tobytes() for dtype in ("f2", "f4", "f8", "i4")]


if __name__ == "__main__":
    name, corpus = sys.argv.pop(1), Path(sys.argv[1])
    target, seeds, mutator = {
        "archive": (archive, [*GOLDEN, *(bytes([n]) + i for n, i in enumerate(INDEXES))], mutate),
        "safetensors": (safetensors, safetensors_seeds(), mutate),
        "checkpoint": (checkpoint, [CHECKPOINT["ckpt.index"]], None),
        "unknown": (unknown, unknown_seeds(), None),
    }[name]
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, target, **({"custom_mutator": mutator} if mutator else {}))
    atheris.Fuzz()
