"""Records what tensorflow-compression 2.14.1 computes and saves, in tests/data/tfc/classes.

make VENV=.venv-peer .venv-peer/.has-tfc
.venv-peer/bin/python tests/peer/record.py [values] [medley] [hyperprior] [functional]
"""

import json
import os
import shutil
import sys
import tempfile
import types
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_compression as tfc

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "tests/data/tfc/classes"
sys.path += [str(ROOT / "tests/support"), str(ROOT / "examples")]
# The example's one import of ours gets the peer instead.
sys.modules.update({"tf_entropy": types.SimpleNamespace(compat=tfc), "tf_entropy.compat": tfc})

from tfc_cases import CASES, Medley, as_json, functional_models, numbers, photos  # noqa: E402
from tfc_hyperprior import Hyperprior  # noqa: E402
from tfc_research_cases import RESEARCH_CASES  # noqa: E402


def run(case):
    try:
        return case(tfc)
    except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
        if not case.keywords.get("channels_first"):
            raise
        # Its TensorFlow lacks some CPU kernels for that layout. The case transposes the results.
        return case(tfc, channels_first=False)


def values():
    """Adds the cases that are new. One that the peer does not implement is recorded as null."""
    known = dict(map(json.loads, Path("values.jsonl").read_text().splitlines()))
    with open("values.jsonl", "a") as file:
        for name, case in (CASES | RESEARCH_CASES).items():
            if name in known:
                continue
            try:
                results = as_json(run(case))
            except NotImplementedError:
                results = None
            print(json.dumps([name, results], separators=(",", ":")), file=file)


def medley():
    model = Medley(tfc)
    for i, weight in enumerate(model.weights):
        weight.assign_add(abs(numbers(weight.shape, i)) / 4)
    optimizer = tf.keras.optimizers.legacy.Adam()
    optimizer.apply_gradients((tf.ones_like(each), each) for each in model.trainable_weights)
    everything = tf.train.Checkpoint(net=model, optimizer=optimizer, step=tf.Variable(7))
    everything.save("medley/ckpt")
    y, bits = model(numbers((2, 5, 4, 2)))
    np.savez("medley/results.npz", y=y, bits=bits)


def hyperprior():
    tf.keras.utils.set_random_seed(0)
    model = Hyperprior(filters=4)
    model.compile(tf.keras.optimizers.Adam(0.01))
    model.fit(photos(256, 32), batch_size=4, epochs=8, verbose=0)
    model.make_tables()
    # Only its weights are kept: the graph is ten times their size, and is never read.
    with tempfile.TemporaryDirectory() as export:
        model.save(export, include_optimizer=False)
        shutil.copytree(f"{export}/variables", "hyperprior/variables", dirs_exist_ok=True)

    x = photos(2, 80, seed=1)
    x_hat, bits = model(x)
    strings, side_strings, y_size = model.compress(x)
    results = {"x_hat": x_hat[:, ::5, ::5], "bits": bits, "y_size": y_size}
    results["decoded"] = model.decompress(strings, side_strings, y_size)[:, ::5, ::5]
    results["strings"] = [[each.hex() for each in part.numpy()] for part in (strings, side_strings)]
    # Eager steps draw the same noise under both libraries.
    model.compile(tf.keras.optimizers.SGD(1e-4))
    tf.random.set_seed(1)
    results["losses"] = [model.train_step(x)["loss"] for _ in range(4)]
    np.savez("hyperprior/results.npz", **results)


def functional():
    models = functional_models(lambda function: function)
    for model in models.values():
        for i, weight in enumerate(model.trainable_weights):
            weight.assign(numbers(weight.shape, i))
    models["normalized"].layers[1].adapt([[8.0], [12.0]])
    tf.train.Checkpoint(**models).write("functional/models")
    x = tf.constant([[12.0], [-0.5]])
    np.savez("functional/results.npz", **{name: model(x) for name, model in models.items()})


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    os.chdir(FOLDER)
    parts = {part.__name__: part for part in (values, medley, hyperprior, functional)}
    for name in sys.argv[1:] or parts:
        parts[name]()
