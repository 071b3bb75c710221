"""Fuzzes a reader with atheris: `fuzz_files.py archive|safetensors CORPUS [libFuzzer's flags]`."""

import json
import random
import re
import sys
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["tf_entropy_lite"]):
    import archive_reference
    from archive_checks import read_everything, survives_as_safetensors
    from file_samples import SAFETENSORS_TYPES, safetensors_bytes, with_header

GOLDEN = (Path(__file__).parents[3] / "tests/data/archive-v1/sample.zip.te").read_bytes()
FRONT, INDEX = archive_reference.split(GOLDEN)
LINKED_INDEX = INDEX.replace(b"]", b',"link"]', 1) + b"\n1"
VALUES = np.random.default_rng(0).bytes(256)
JSON_VALUE = re.compile(rb'"[^"]*"(?!:)|\[[\d, ]*\]|\d+|true|false')
EDGES = [0, 1, 2, 7, -1, 2**22, 2**31, 2**62, 2**63 - 1, 2**63, 2**64, 1.5, True, False, None, ""]


def mutate(data, max_size, seed):
    """Changed bytes are rarely JSON, so most mutations replace one value."""
    rng, values = random.Random(seed), list(JSON_VALUE.finditer(data))
    if not values or rng.random() < 0.3:
        return atheris.Mutate(data, max_size)
    old = rng.choice(values)
    edges = rng.choice([rng.choice(EDGES), rng.choices(EDGES[:9], k=rng.randrange(4))])
    new = rng.choice([json.dumps(edges).encode(), rng.choice(values)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:max_size]


def archive(data):
    """Checksums stop nearly every change to an archive, so most inputs become a sealed index."""
    read_everything(data if data.startswith(GOLDEN[:1]) else archive_reference.join(FRONT, data))


def safetensors(data):
    """An input that starts like JSON gets the right size in front, and values behind."""
    survives_as_safetensors(with_header(data, VALUES) if data.startswith(b"{") else data)


def safetensors_seeds():
    for dtype in SAFETENSORS_TYPES.values():
        tensors = {"a": np.zeros((2, 3), dtype), "b": np.zeros((), dtype), "c": np.zeros(0, dtype)}
        file = safetensors_bytes(tensors, __metadata__={"k": "v"})
        yield from (file, file[8:].rstrip(b"\0"))


if __name__ == "__main__":
    name, corpus = sys.argv.pop(1), Path(sys.argv[1])
    target, seeds = {
        "archive": (archive, [GOLDEN, INDEX, LINKED_INDEX]),
        "safetensors": (safetensors, safetensors_seeds()),
    }[name]
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, target, custom_mutator=mutate)
    atheris.Fuzz()
