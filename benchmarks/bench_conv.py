"""Integer convolutions against TensorFlow's float32 ones and TFLite's int8 ones; scratch memory."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from harness import CORES, best_time, graph_time, in_process, ms, peak_memory, print_table

import tf_entropy as te

CHANNELS = 192

WITHOUT_AVX512 = {
    "TF_ENTROPY_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}
"""What a CPU with AVX2 alone gets, where TensorFlow leaves oneDNN off. TFLite has no switch."""


class Workload(NamedTuple):
    height: int
    width: int
    window: int
    upsampling: int


WORKLOADS = {
    "3x3, 32x48": Workload(32, 48, 3, 1),
    "5x5 transposed, 16x24 to 32x48": Workload(16, 24, 5, 2),
}


def operands(work: Workload, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
    rng = np.random.default_rng(0)
    x = rng.integers(-128, 128, (1, work.height, work.width, CHANNELS))
    filters = rng.integers(-127, 128, (work.window, work.window, CHANNELS, CHANNELS))
    return tf.cast(x, dtype), tf.cast(filters, dtype if dtype.is_floating else tf.int8)


def output_shape(work: Workload) -> list[int]:
    return [1, work.height * work.upsampling, work.width * work.upsampling, CHANNELS]


def float_conv(work: Workload, x: tf.Tensor, filters: tf.Tensor) -> tf.Tensor:
    if work.upsampling == 1:
        return tf.nn.conv2d(x, filters, 1, "SAME")
    return tf.nn.conv2d_transpose(x, filters, output_shape(work), work.upsampling)


def integer_conv(work: Workload, dtype: tf.DType) -> Callable[..., tf.Tensor]:
    """Unlike the float32 side, this also adds a bias and rescales."""
    zero_point = 0 if dtype == tf.int16 else -5
    params = te.quant.conv_params(
        te.quant.Affine(1, zero_point, dtype),
        te.quant.Affine(np.linspace(1, 2, CHANNELS), 0, tf.int8),
        te.quant.Affine(10_000, zero_point, dtype),
    )
    conv = partial(te.quant.conv2d)
    if work.upsampling > 1:
        shape = output_shape(work)
        conv = partial(te.quant.conv2d_transpose, output_shape=shape, strides=work.upsampling)
    return lambda x, filters: conv(x, filters, np.arange(CHANNELS), params)


def tflite_time(work: Workload) -> float:
    """The default interpreter, which packs its filters once, ahead of the timed calls."""
    x, filters = operands(work, tf.float32)
    function = tf.function(lambda x: float_conv(work, x, filters), autograph=False)
    concrete = function.get_concrete_function(x)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], function)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[x]]
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    interpreter = tf.lite.Interpreter(model_content=converter.convert(), num_threads=CORES)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], tf.cast(x, tf.int8))
    return best_time(interpreter.invoke)


def integer_time(work: Workload, dtype: tf.DType) -> float:
    return graph_time(integer_conv(work, dtype), *operands(work, dtype))


def speed_rows(with_tflite: bool) -> list[list[str]]:
    rows = []
    for name, work in WORKLOADS.items():
        narrow, wide = integer_time(work, tf.int8), integer_time(work, tf.int16)
        real = graph_time(partial(float_conv, work), *operands(work, tf.float32))
        tflite = ms(tflite_time(work)) if with_tflite else ""
        times = map(ms, (narrow, wide, real))
        rows.append([name, te.build_info()["isa"], *times, tflite, f"{real / narrow:.2f}"])
    return rows


def memory_row(name: str, work: Workload) -> list[str]:
    x, filters = operands(work, tf.int8)
    call = partial(integer_conv(work, tf.int8), x, filters)
    size, output = x.numpy().nbytes, call().numpy().nbytes
    scratch = peak_memory(call) - output
    sizes = (f"{value / 1e6:.2f} MB" for value in (size, filters.numpy().nbytes, output, scratch))
    return [name, ms(integer_time(work, tf.int8)), *sizes, f"{scratch / size:.1f}"]


def memory_rows() -> list[list[str]]:
    return [
        memory_row(f"{name}, {times}x", work._replace(height=times * work.height))
        for name, work in WORKLOADS.items()
        for times in (1, 10)
    ]


def main() -> None:
    rows = in_process(speed_rows, True)
    if te.build_info()["isa"] == "avx512":
        rows += in_process(speed_rows, False, python=None, **WITHOUT_AVX512)
    header = ["Convolution", "Both held to", "int8", "int16", "TensorFlow float32", "TFLite int8"]
    print_table("Integer convolution, 192 channels", [*header, "int8 over float32"], rows)
    header = ["Convolution", "Time", "Input", "Filters", "Output", "Scratch", "Scratch over input"]
    print_table("Integer convolution, ten times the input", header, memory_rows())
