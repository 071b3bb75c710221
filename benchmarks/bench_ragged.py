"""Ragged range against tf.ragged.range, with tf.fill as the limit; memory and scaling."""

import tensorflow as tf
import workloads
from harness import GROWTH_HEADER, graph_time, growth_row, ms, print_table

import tf_entropy as te


def parts(rows: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Both sides return plain tensors, since tf.function takes long to repack a ragged one."""
    return rows.row_splits, rows.values


def ours(limits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return parts(te.ragged_range(limits))


def fill_time(limits: tf.Tensor) -> float:
    """Seconds to write as many bytes as both parts have."""
    words = sum(part.numpy().nbytes for part in ours(limits)) // 4
    return graph_time(lambda size: tf.fill([size], 1), words)


def main() -> None:
    speed, growth = [], []
    for name in ("short", "long"):
        limits = workloads.row_limits(name)
        fill_seconds = fill_time(limits)
        for dtype in tf.int32, tf.float32:
            typed = tf.cast(limits, dtype)
            seconds = graph_time(ours, typed)
            peer_seconds = graph_time(lambda limits: parts(tf.ragged.range(limits)), typed)
            times = map(ms, (seconds, peer_seconds, fill_seconds))
            speed.append([f"{name}, {dtype.name}", *times, f"{peer_seconds / seconds:.2f}"])

        large = tf.tile(limits, [10])
        size = sum(part.numpy().nbytes for part in ours(large))
        growth.append(growth_row(name, ours, limits, large, ms(fill_time(large)), size))
    header = ["Input", "tf-entropy", "tf.ragged.range", "Limit: a fill", "Speed-up"]
    print_table("Ragged range", header, speed)
    print_table("Ragged range, ten times the input", GROWTH_HEADER, growth)
