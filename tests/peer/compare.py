"""Compares te.compat with an installed tensorflow-compression, both ways. Not a part of CI.

make VENV=.venv-peer .venv-peer/.has-tfc && make
PYTHONPATH=python .venv/bin/python tests/peer/compare.py [CASES_PER_FAMILY [SEED]]
"""

import pickle
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import entropy_models
import numpy as np
import tensorflow as tf
from random_cases import FAMILIES, values_of
from tensorflow.python.framework import op_def_registry

ROOT = Path(__file__).parents[2]
PEER_PYTHON = ROOT / ".venv-peer/bin/python"
PACKED = [[b"\0\xff", b""], [-(2**40), 7], [0.5, -3.25]]
PACKED_TYPES = [tf.string, tf.int64, tf.float32]


def flat(tensor):
    return tf.reshape(tensor, [-1]).numpy().tolist()


def encode(ops, family, case):
    return flat(FAMILIES[family][1](ops, case))


def decode(ops, family, case, streams):
    if FAMILIES[family][2] is None or streams is None:
        return None
    return [flat(part) for part in FAMILIES[family][2](ops, case, tf.constant(streams))]


def damage(rng, stream):
    place = rng.integers(0, len(stream) + 1)
    return stream[:place] + rng.bytes(rng.integers(0, 3)) + stream[place + rng.integers(0, 3) :]


def signature(name):
    op = op_def_registry.get(name)
    arguments = [(arg.name, arg.type, arg.type_attr) for arg in [*op.input_arg, *op.output_arg]]
    attrs = [
        (attr.name, attr.type, attr.minimum, attr.default_value.i, {*attr.allowed_values.list.type})
        for attr in op.attr
    ]
    return len(op.input_arg), arguments, attrs, op.is_stateful


def pack(module):
    packed = module.PackedTensors()
    packed.model = "some-model"
    packed.pack([tf.constant(*pair) for pair in zip(PACKED, PACKED_TYPES, strict=True)])
    return packed.string


def unpacks(module, string):
    packed = module.PackedTensors(string)
    return packed.model == "some-model" and list(map(flat, packed.unpack(PACKED_TYPES))) == PACKED


def answer_as_peer(exchange):
    import tensorflow_compression as tfc
    from tensorflow_compression.python.ops import gen_ops

    trials, op_names, tfci = pickle.loads(exchange.read_bytes())
    answers = [
        (encode(gen_ops, family, case), *(decode(gen_ops, family, case, s) for s in streams))
        for family, case, *streams in trials
    ]
    models = {path: entropy_models.run(path) for path in entropy_models.export_all(exchange.parent)}
    files = pack(tfc), unpacks(tfc, tfci)
    names = [name for name, item in vars(tfc).items() if callable(item) and name[0] != "_"]
    signatures = list(map(signature, op_names))
    exchange.write_bytes(pickle.dumps((answers, signatures, models, files, names)))


def compare(exchange, count=1000, seed=0):
    """Yields the kind of each comparison, and whether it held."""
    from tf_entropy import compat

    rng, trials = np.random.default_rng(seed), []
    for family, (draw, _, _) in FAMILIES.items():
        for case in (draw(rng) for _ in range(count)):
            ours = encode(compat, family, case)
            damaged = [damage(rng, stream) for stream in ours] if case.get("takes_damage") else None
            trials.append((family, case, ours, damaged))
    own = {"PackedTensors", "pmf_to_quantized_cdf"}
    op_names = [name.title().replace("_", "") for name in compat.__all__ if name not in own]
    exchange.write_bytes(pickle.dumps((trials, op_names, pack(compat))))
    subprocess.run([PEER_PYTHON, __file__, "--as-peer", exchange], check=True)
    answers, signatures, models, (tfci, read_ours), names = pickle.loads(exchange.read_bytes())

    for (family, case, ours, damaged), (theirs, read, misread) in zip(trials, answers, strict=True):
        yield f"{family}: same output", ours == theirs
        if read is not None:
            yield f"{family}: the peer reads ours", read == values_of(case)
            yield f"{family}: we read theirs", decode(compat, family, case, theirs) == read
        if damaged is not None:
            yield f"{family}: damage reads alike", decode(compat, family, case, damaged) == misread
    for name, theirs in zip(op_names, signatures, strict=True):
        yield "op signatures", signature(name) == theirs
    for path, (strings, decoded) in models.items():
        our_strings, our_decoded = entropy_models.run(path)
        yield "exported entropy models", (our_strings, our_decoded) == (strings, decoded)
    yield ".tfci files", read_ours
    yield ".tfci files", unpacks(compat, tfci)
    page = (ROOT / "docs/guides/migration.md").read_text(encoding="utf-8")
    for name in names:
        yield "names on the migration page", f"`{name}`" in page


def main():
    with tempfile.TemporaryDirectory() as folder:
        outcomes = Counter(compare(Path(folder, "exchange"), *map(int, sys.argv[1:])))
    for kind in dict.fromkeys(kind for kind, _ in outcomes):
        print(f"{kind}: {outcomes[kind, True]} agree, {outcomes[kind, False]} differ")
    return not all(held for _, held in outcomes)


if __name__ == "__main__":
    sys.exit(answer_as_peer(Path(sys.argv[2])) if "--as-peer" in sys.argv else main())
