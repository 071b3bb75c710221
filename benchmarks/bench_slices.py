"""Slice assignment, random access into streams, and the compressed embedding."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import workloads
from harness import graph_time, ms, peak_memory, percent, print_table

import tf_entropy as te

CHUNK_SHAPES = (128, 128), (32, 512)  # Both hold 16,384 values.
CROPS: dict[str, Any] = {  # Each is 1% of `weights`, and starts inside a chunk.
    "328 by 512": np.s_[10_000:10_328],
    "820 by 205": np.s_[10_000:10_820, 150:355],
    "3277 by 51": np.s_[10_000:13_277, 150:201],
}


def checkerboard(x: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    return te.at(x)[:, ::2, ::2].set(value)


def peer_checkerboard(x: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.TensorStridedSliceUpdate(
        input=x,
        begin=[0] * 3,
        end=[0] * 3,
        strides=[1, 2, 2],
        value=value,
        begin_mask=7,
        end_mask=7,
    )


def count_up(x: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    def step(i: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return i + 1, te.at(x)[0, i % 540, :8].add(1)

    return tf.while_loop(lambda i, _: i < steps, step, (0, x))[1]


def assignment() -> None:
    rng = np.random.default_rng(0)
    x = tf.constant(rng.standard_normal((1, 540, 960, 16), np.float32))
    value = tf.constant(rng.standard_normal((1, 270, 480, 16), np.float32))
    np.testing.assert_array_equal(checkerboard(x, value), peer_checkerboard(x, value))
    ours, peer = graph_time(checkerboard, x, value), graph_time(peer_checkerboard, x, value)
    step = (graph_time(count_up, x, 2001) - graph_time(count_up, x, 1)) / 2000
    print_table(
        "Slice assignment on float32 [1, 540, 960, 16]",
        ["Work", "Result"],
        [
            ["`set` of `[:, ::2, ::2]`", ms(ours)],
            ["`tf.raw_ops.TensorStridedSliceUpdate`", ms(peer)],
            ["Speed-up", f"{peer / ours:.2f}"],
            ["`tf.negative`, which reads and writes as much", ms(graph_time(tf.negative, x))],
            ["`add` to 128 values, per step of a `tf.while_loop`", f"{step * 1e6:.1f} µs"],
        ],
    )


def scatters() -> Iterator[tuple[str, Callable[..., Any], Callable[..., Any], list[np.ndarray]]]:
    """A name, our function, TensorFlow's, and their arguments."""
    rng = np.random.default_rng(0)

    def floats(*shape: int) -> np.ndarray:  # Whole numbers, whose sum is the same in any order.
        return rng.integers(-99, 99, shape).astype(np.float32)

    for shape, count in ((32768, 256), 16384), ((32768, 256), 256), ((1 << 22,), 1 << 20):
        yield (
            f"`[rows].add(v)`, {count:,} rows of {list(shape)}; `tf.tensor_scatter_nd_add`",
            lambda x, rows, v: te.at(x)[rows].add(v),
            lambda x, rows, v: tf.tensor_scatter_nd_add(x, rows[:, None], v),
            [floats(*shape), rng.integers(shape[0], size=count), floats(count, *shape[1:])],
        )
    x = floats(540, 960, 16)
    for mask in x > 0, x[..., 0] > 0:
        yield (
            f"`[mask].set(0)`, a mask of {list(mask.shape)}; `tf.where`",
            lambda x, mask: te.at(x)[mask].set(0),
            lambda x, mask: tf.where(mask if mask.shape.rank == 3 else mask[..., None], 0.0, x),
            [x, mask],
        )
        yield (
            f"`[mask].set(v)`, a mask of {list(mask.shape)}; `tf.tensor_scatter_nd_update`",
            lambda x, mask, v: te.at(x)[mask].set(v),
            lambda x, mask, v: tf.tensor_scatter_nd_update(x, tf.where(mask), v),
            [x, mask, -x[mask]],
        )


def arrays() -> None:
    rows = []
    for name, ours, peer, arguments in scatters():
        tensors = list(map(tf.constant, arguments))
        np.testing.assert_array_equal(ours(*tensors), peer(*tensors))
        our_time, peer_time = graph_time(ours, *tensors), graph_time(peer, *tensors)
        rows.append([name, ms(our_time), ms(peer_time), f"{peer_time / our_time:.2f}"])
    print_table(
        "Integer arrays and masks on float32; the masks are random, half true, on [540, 960, 16]",
        ["Work; peer", "`te.at`", "Peer", "Speed-up"],
        rows,
    )


def read(key: object, data: tf.Tensor) -> tf.Tensor:
    return te.CompressedTensor(data, dtype=tf.int8)[key]


def clear(key: object, data: tf.Tensor) -> tf.Tensor:
    return te.at(te.CompressedTensor(data, dtype=tf.int8))[key].set(0).data


def random_access(weights: np.ndarray) -> None:
    unchunked = len(te.encode(weights, chunk_shape=weights.shape).numpy())
    sizes, crops = [], []
    for chunk_shape in CHUNK_SHAPES:
        data = te.encode(weights, chunk_shape=chunk_shape)
        large = te.encode(np.tile(weights, (10, 1)), chunk_shape=chunk_shape)
        size = len(data.numpy())
        growth = percent(size / unchunked - 1)
        sizes.append([str(list(chunk_shape)), f"{size:,}", f"{unchunked:,}", growth])
        everything = graph_time(partial(te.decode, dtype=tf.int8), data)
        # Bands of whole rows suit only crops of whole rows.
        for name, key in list(CROPS.items())[: 1 if chunk_shape[1] == 512 else None]:
            np.testing.assert_array_equal(read(key, large), weights[key])
            crop, in_large = (graph_time(partial(read, key), each) for each in (data, large))
            crops.append(
                [
                    str(list(chunk_shape)),
                    name,
                    ms(crop),
                    ms(everything),
                    f"{everything / crop:.2f}",
                    f"{in_large / crop:.2f}",
                    f"{peak_memory(partial(read, key, large)) / 1e6:.1f} MB",
                    ms(graph_time(partial(clear, key), data)),
                ]
            )
    header = ["Chunks", "Crop", "Read", "Decode all", "Speed-up", "Time ratio at 10x"]
    print_table("A 1% crop of `weights`", [*header, "Peak memory at 10x", "`set`"], crops)
    print_table("Size of `weights` in chunks", ["Chunks", "Bytes", "As one chunk", "Growth"], sizes)


def embedding(weights: np.ndarray) -> None:
    table = tf.constant(weights, tf.float32)
    original = keras.layers.Embedding(*weights.shape, weights=table)
    layer = te.layers.CompressedEmbedding.from_embedding(original)
    memory = sum(weight.nbytes for weight in layer.get_weights())
    rows = [["Memory, of the int8 table's", percent(memory / weights.nbytes)]]
    for count in 256, 16384:
        ids = np.random.default_rng(0).integers(len(weights), size=count, dtype=np.int32)
        np.testing.assert_allclose(layer(ids), weights[ids], atol=0.501 * layer.scale.numpy())
        ours, peer = graph_time(layer, ids), graph_time(lambda ids: tf.gather(table, ids), ids)
        rows.append([f"{count:,} random rows, and by `tf.gather`", f"{ms(ours)}, {ms(peer)}"])
        rows.append([f"Time ratio for {count:,} rows", f"{ours / peer:.2f}"])
    rows.append(["A `tf.function` call that does nothing", ms(graph_time(tf.identity, 0))])
    print_table("`CompressedEmbedding` on `weights`, with one scale", ["Work", "Result"], rows)


def main() -> None:
    assignment()
    arrays()
    weights = workloads.weights()
    random_access(weights)
    embedding(weights)
