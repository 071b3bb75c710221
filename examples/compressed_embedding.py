"""Compresses the word embeddings of all-MiniLM-L6-v2, and prints size, error and look-up time.

    pip install --group examples
    python examples/compressed_embedding.py [model.safetensors]

Without a file, the model (90 MB) is downloaded from Hugging Face.
"""

import argparse
import timeit

import keras
import numpy as np
import tensorflow as tf

import tf_entropy as te

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
BATCH = 256


def load_table(path: str | None) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(path or hf_hub_download(MODEL, "model.safetensors"), "numpy") as weights:
        return np.asarray(weights.get_tensor(WORD_EMBEDDINGS), np.float32)


def describe(label: str, layer: keras.layers.Layer, table: np.ndarray) -> str:
    size = sum(weight.nbytes for weight in layer.get_weights())
    error = layer(tf.range(len(table))).numpy() - table
    ids = tf.constant(np.random.default_rng(0).integers(len(table), size=BATCH))
    look_up = tf.function(layer, autograph=False)
    seconds = min(timeit.repeat(lambda: look_up(ids), number=1, repeat=200))
    return (
        f"{label:<20}{size / 1e6:>8.2f}{8 * size / table.size:>13.2f}"
        f"{np.linalg.norm(error) / np.linalg.norm(table):>11.2%}{np.abs(error).max():>11.4f}"
        f"{seconds * 1e3:>14.2f}"
    )


def report(table: np.ndarray) -> None:
    original = keras.layers.Embedding(*table.shape, weights=table)
    print(f"{len(table):,} rows of {table.shape[1]}; as plain int8, {table.size / 1e6:.2f} MB\n")
    print(f"{'':<20}{'MB':>8}{'bits/weight':>13}{'RMS error':>11}{'max error':>11}", end="")
    print(f"{f'ms/{BATCH} rows':>14}")
    print(describe("float32", original, table))
    scales: dict[str, str | float] = {
        "a scale per row": "row",
        "one scale": "table",
        "twice that scale": 2 * float(np.abs(table).max()) / 127,
    }
    for label, scale in scales.items():
        layer = te.layers.CompressedEmbedding.from_embedding(original, scale=scale)
        print(describe(label, layer, table))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("weights", nargs="?", help=f"a .safetensors file with {WORD_EMBEDDINGS}")
    report(load_table(parser.parse_args().weights))
