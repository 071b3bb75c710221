"""A training step of examples/tfc_hyperprior.py, with our classes and with the peer's."""

import importlib
import sys
import types
from pathlib import Path

from harness import PEER_PYTHON, best_time, in_process, ms, print_table

# Filters, images and their side. In the first the entropy models count, in the last convolutions.
SIZES = [(16, 8, 64), (64, 8, 128), (192, 2, 256)]


def measure(library: str) -> list[float]:
    import tensorflow as tf

    # The example's one import of ours gets `library`.
    tfc = sys.modules["tf_entropy.compat"] = importlib.import_module(library)
    sys.modules.setdefault("tf_entropy", types.SimpleNamespace(compat=tfc))  # type: ignore[arg-type]
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from tfc_hyperprior import Hyperprior

    def step_time(filters: int, count: int, side: int) -> float:
        tf.keras.utils.set_random_seed(0)
        model, images = Hyperprior(filters), tf.random.uniform((count, side, side, 3))
        model.compile(tf.keras.optimizers.Adam(1e-4))
        model.optimizer.build(model.trainable_variables)
        step = tf.function(model.train_step)
        return best_time(lambda: step(images)["loss"].numpy(), repeats=4)

    return [step_time(*size) for size in SIZES]


def main() -> None:
    peer = in_process(measure, "tensorflow_compression", python=PEER_PYTHON)
    rows = []
    for keras, legacy in ("Keras 3", "0"), ("Keras 2", "1"):
        ours = in_process(measure, "tf_entropy.compat", TF_USE_LEGACY_KERAS=legacy)
        for (filters, count, side), time, other in zip(SIZES, ours, peer, strict=True):
            work = f"{keras}, {filters} filters, {count} x {side} x {side}"
            rows.append([work, ms(time), ms(other), f"{other / time:.2f}"])
    header = ["Work", "tf-entropy", "tensorflow-compression", "Speed-up"]
    print_table("A training step of the scale-hyperprior model, with Adam", header, rows)
