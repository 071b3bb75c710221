"""The calls that bench_sweep.py times. Nothing is traced or coded until its row is picked."""

import ctypes
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import keras
import ml_dtypes
import numpy as np
import tensorflow as tf
import workloads

import tf_entropy as te
import tf_entropy_lite as tel
from tf_entropy_lite._archives.command import run as command

LITE = Path(__file__).parents[1] / "build/lite"
FOLDER = tempfile.TemporaryDirectory()
N = 2**20
RNG = np.random.default_rng(0)
Call: TypeAlias = Callable[[], object]
"""Returns a float only to report the seconds that it measured itself."""
Cases: TypeAlias = Iterator[tuple[str, "Work", str, "Work", int]]
"""A name and its work, what it is compared with, and how many times as long it may take."""


class Work(NamedTuple):
    values: int
    prepare: Callable[[], Call]


def noise(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, np.float32)


def eager(values: int, function: Callable[..., Any], *arguments: Any, times: int = 1) -> Work:
    return Work(values * times, lambda: lambda: [function(*arguments) for _ in range(times)])


def graph(values: int, function: Callable[..., Any], *arguments: Any, xla: bool = False) -> Work:
    traced = tf.function(partial(function), autograph=False, jit_compile=xla)
    return Work(values, lambda: partial(traced, *map(tf.convert_to_tensor, arguments)))


def plainly(name: str, ours: Work, plain: str, theirs: Work) -> Cases:
    yield name, ours, plain, theirs, 2


def against_first(calls: str, works: dict[str, Work]) -> Cases:
    (first, usual), *others = works.items()
    for name, work in others:
        yield f"{calls}: {name}", work, first, usual, 25 if "short" in name else 4


# Streams

WEIGHTS, FLOATS = workloads.weights()[:2048], noise(1024, 1024)
LATENTS, INDEXES = (each.reshape(-1, 192) for each in workloads.latents("kodak-high"))
SMOOTH = FLOATS.cumsum(0).cumsum(1)
LADDER = {"tables": workloads.SCALES}

# The first of each group is the benchmarked input. "tables" holds the scales of Gaussians.
STREAMS: list[dict[str, tuple[Any, dict[str, Any]]]] = [
    {
        "int8 weights": (WEIGHTS, {}),
        "int8, transposed": (WEIGHTS.T, {}),
        "int8, every second column": (WEIGHTS[:, ::2], {}),
        "int8, 16,384 values": (WEIGHTS[:32], {}),
        "int8, chunks of 8 rows": (WEIGHTS, {"chunk_shape": [8, 512]}),
        "int8, tiles of 64 x 64": (WEIGHTS, {"chunk_shape": [64, 64]}),
        "int8, items of 512": (WEIGHTS[:256], {"batch_dims": 1}),
        "int8, short items": (WEIGHTS[:64].reshape(-1, 16), {"batch_dims": 1}),
        "int8, with a base": (WEIGHTS, {"base": WEIGHTS ^ (WEIGHTS > 20)}),
        "uint8 image": ((SMOOTH[:, :1023] / 8 % 256).astype(np.uint8).reshape(1024, -1, 3), {}),
        "bool": (FLOATS > 1, {}),
        "int16": ((300 * FLOATS).astype(np.int16), {}),
    },
    {
        "float32": (FLOATS, {}),
        "float32, transposed": (FLOATS.T, {}),
        "float32, channels first": (FLOATS.reshape(128, 128, 64).transpose(2, 0, 1), {}),
        "float32, mostly zeros": (FLOATS * (FLOATS > 1.5), {}),
        "float32, smooth": (SMOOTH, {}),
        "float32, an index for each row": (FLOATS, {"indexes": np.arange(1024)[:, None]}),
        "float32, an index for each column": (FLOATS, {"indexes": np.arange(1024)}),
        "float32, an index for each column, with its own mean": (
            FLOATS + np.linspace(10, 1000, 1024, dtype=np.float32),
            {"indexes": np.arange(1024)},
        ),
        "float32, smooth items of 1,024": (SMOOTH[:128], {"batch_dims": 1}),
        "float32, items of 768": (noise(256, 768), {"batch_dims": 1}),
        "float32, short items": (noise(2048, 16), {"batch_dims": 1}),
        "float32, with a base": (FLOATS, {"base": FLOATS + 1e-4}),
        "float32, tolerance": (FLOATS, {"tolerance": 0.01}),
        "float32, smooth, tolerance": (SMOOTH, {"tolerance": 0.5}),
        "float32, tolerance, short items": (noise(512, 16), {"tolerance": 0.01, "batch_dims": 1}),
        "float16": (FLOATS.astype(np.float16), {}),
        "bfloat16": (FLOATS.astype(ml_dtypes.bfloat16), {}),
        "float64": (RNG.standard_normal(N), {}),
        "int32, heavy tails": (RNG.standard_cauchy(N).astype(np.int32), {}),
        "int64 token ids": (RNG.zipf(1.2, N) % 50257, {}),
    },
    {
        "latents": (LATENTS, LADDER | {"indexes": INDEXES}),
        "latents, int64": (LATENTS.astype(np.int64), LADDER | {"indexes": INDEXES.astype(int)}),
        "latents, transposed": (LATENTS.T, LADDER | {"indexes": INDEXES.T}),
        "latents, an index for each channel": (LATENTS, LADDER | {"indexes": np.full(192, 44)}),
        "latents, outliers": (LATENTS * (1 + 99 * (INDEXES == 30)), LADDER | {"indexes": INDEXES}),
        "latents, items of 192": (LATENTS, LADDER | {"indexes": INDEXES, "batch_dims": 1}),
        "one table of scale 1e5": ((1e5 * FLOATS[:256]).astype(np.int32), {"tables": [1e5]}),
        "one table, short items": (LATENTS.reshape(-1, 16), {"tables": [9], "batch_dims": 1}),
        "one table, short and bare": (
            LATENTS.reshape(-1, 16),
            {"tables": [9], "batch_dims": 1, "bare": True},
        ),
    },
]


def in_python(side: Any, step: str, values: Any, options: dict[str, Any]) -> Call:
    options = options | ({"threads": 1} if side is tel else {})
    if "tables" in options:
        options["tables"] = side.Tables.gaussian(options["tables"])
    if side is te:
        options = {k: tf.constant(v) if type(v) is np.ndarray else v for k, v in options.items()}
        values = tf.constant(values)
    if step == "encode":
        return partial(side.encode, values, **options)
    reading = {k: options[k] for k in options.keys() - {"batch_dims", "chunk_shape", "tolerance"}}
    reading |= {"shape": values.shape[1:]} if "bare" in options else {}
    return partial(side.decode, side.encode(values, **options), **reading)


def in_c(step: str, values: np.ndarray, _: object) -> Call:
    """The structs of tf_entropy.h, as arrays of 64-bit words."""
    library, word = ctypes.CDLL(str(LITE / "linux/libtf_entropy.so")), ctypes.c_int64
    library.te_context_new.restype = word
    context = word(library.te_context_new(1))
    kind = {"int8": 1, "uint8": 2, "int16": 3, "int32": 5, "int64": 7, "bool": 9, "float16": 12}
    kind |= {"bfloat16": 13, "float32": 14, "float64": 15}
    sizes = np.array([values.shape, np.array(values.strides) // values.itemsize], np.int64)
    rooms = {name: np.ones(2 * values.nbytes, np.uint8) for name in ("encode", "decode")}

    def call(step: str, *given: Any) -> int:
        output = (word * 260)(0, 0, rooms[step].ctypes.data, rooms[step].size)
        assert getattr(library, f"te_{step}")(context, *given, None, output) == 0
        return int(output[4])

    def encode() -> int:
        head = values.ctypes.data, kind[values.dtype.name] | values.ndim << 32
        return call("encode", (word * 4)(*head, *(each.ctypes.data for each in sizes)))

    stream = word(rooms["encode"].ctypes.data), word(encode())
    return encode if step == "encode" else partial(call, "decode", *stream)


NODE = """
import { readFileSync } from "node:fs";
import * as te from "%s";
const [path, step, options, tensor, array] = %s, times = [];
const { buffer } = new Uint8Array(readFileSync(path));
const values = { ...tensor, data: new globalThis[array](buffer) };
const data = te.encode(values, options);
for (let i = 0; i < 6; ++i) {
  const start = performance.now();
  step == "encode" ? te.encode(values, options) : te.decode(data);
  times.push(performance.now() - start);
}
console.log(Math.min(...times) / 1e3);
"""


def in_node(step: str, values: np.ndarray, options: dict[str, Any]) -> Call:
    path, name = f"{FOLDER.name}/values", values.dtype.name
    values.tofile(path)
    kinds = {"bool": "Uint8", "float16": "Uint16", "bfloat16": "Uint16", "int64": "BigInt64"}
    tensor, array = {"shape": values.shape, "dtype": name}, kinds.get(name, name.title()) + "Array"
    given = json.dumps([path, step, options, tensor, array])
    script = NODE % ((LITE / "js/tf_entropy.js").as_uri(), given)
    seconds = float(subprocess.check_output(["node", "--input-type=module", "--eval", script]))
    return lambda: seconds


def in_command(step: str, values: np.ndarray, _: object) -> Call:
    path = f"{FOLDER.name}/values.npy"
    np.save(path, values)

    def call(*arguments: str) -> None:
        assert command([*arguments, "--force", "--quiet", "--threads", "1"]) == 0

    call("compress", path)
    return partial(
        call, *(["compress", path] if step == "encode" else ["decompress", f"{path}.te"])
    )


def streams() -> Cases:
    # Each way to code, and whether it takes such values and options.
    sides: dict[str, tuple[Callable[..., Call], Callable[[Any, set[str]], bool]]] = {
        "te": (partial(in_python, te), lambda values, _: values.flags.c_contiguous),
        "tel": (partial(in_python, tel), lambda _, options: "batch_dims" not in options),
        "C": (in_c, lambda _, options: not options),
        "JavaScript": (
            in_node,
            lambda x, options: x.flags.c_contiguous and options <= {"tolerance"},
        ),
        "command": (in_command, lambda values, options: values.size >= N and not options),
    }
    for side, (prepare, takes) in sides.items():
        for step in ("encode", "decode"):
            for group in STREAMS:
                works = {
                    name: Work(values.size, partial(prepare, step, values, options))
                    for name, (values, options) in group.items()
                    if takes(values, set(options))
                }
                yield from against_first(f"{side} {step}", works) if works else ()

    table, flat = te.Tables.gaussian([9]), tf.constant(LATENTS.ravel())
    rows = tf.RaggedTensor.from_row_lengths(flat, np.tile([4, 28, 10, 22], LATENTS.size // 64))
    strings, whole = te.encode(rows, table, batch_dims=1), te.encode(flat, table)
    count = LATENTS.size
    encode = {"one table": eager(count, te.encode, flat, table)}
    encode["short ragged rows"] = eager(count, partial(te.encode, batch_dims=1), rows, table)
    decode = {"one table": eager(count, te.decode, whole, table)}
    decode["short ragged rows"] = eager(count, partial(te.decode, ragged=True), strings, table)
    yield from against_first("te encode", encode)
    yield from against_first("te decode", decode)


def slices() -> Cases:
    data, picks = tel.encode(WEIGHTS, chunk_shape=[64, 512]), RNG.permutation(2048)
    reads = {"whole": lambda x: x[:], "backwards": lambda x: x[::-1, ::-1]}
    reads |= {"every third column": lambda x: x[:, ::3], "gather": lambda x: x.gather(picks)}
    for name, packed in (
        ("te", te.CompressedTensor(data)),
        ("tel", tel.CompressedTensor(data, threads=1)),
    ):
        reads |= {"iterated": list, "reversed": lambda x: [*reversed(x)]} if name == "tel" else {}
        works = {key: eager(N, read, packed) for key, read in reads.items()}
        yield from against_first(f"{name}.CompressedTensor", works)

    def loop(step: Callable[..., tf.Tensor], x: np.ndarray, xla: bool) -> Work:
        def run(x: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
            body = lambda k, x: (k + 1, step(x, k, x.shape[1:]))  # noqa: E731
            return tf.while_loop(lambda k, _: k < count, body, (0, x))[1]

        return graph(1000, run, x, 1000, xla=xla)

    def scatter(x: Any, k: Any, row: Any) -> Any:
        return tf.tensor_scatter_nd_update(x, [[k], [k + 1]], tf.ones([2, *row]))

    steps = {
        "[k].set": lambda x, k, row: te.at(x)[k].set(tf.ones(row)),
        "[k:k + 2].set": lambda x, k, row: te.at(x)[k : k + 2].set(tf.ones([2, *row])),
        "[k:k + 2].set of a number": lambda x, k, _: te.at(x)[k : k + 2].set(1.0),
        "[k:k + 2].add of a number": lambda x, k, _: te.at(x)[k : k + 2].add(1.0),
        "[array].set": lambda x, k, row: te.at(x)[[k, k + 5]].set(tf.ones([2, *row])),
    }
    for x, xla in (FLOATS, False), (FLOATS, True), (FLOATS.ravel(), True):
        plain = loop(scatter, x, xla)
        for name, step in steps.items():
            title = f"te.at{name} in a loop, {x.shape}{', compiled' * xla}"
            yield from plainly(title, loop(step, x, xla), "a scatter", plain)


def lists() -> Cases:
    x, count = tf.constant(FLOATS.ravel()), 2**16
    integers, reals = RNG.integers(0, 99, count).tolist(), noise(count).tolist()
    strings = [tel.encode(np.array([1, 2], np.int8))] * 4096
    calls: dict[str, tuple[Any, Callable[[Any], Any]]] = {
        "te.at key": (integers, lambda key: te.at(x)[key].get()),
        "te.at value": (reals, lambda value: te.at(x)[:count].set(value)),
        "te.at integer value": (integers, lambda value: te.at(x)[:count].set(value)),
        "te.encode integers": (integers, te.encode),
        "te.encode floats": (reals, te.encode),
        "te.encode nested": (np.reshape(integers, [-1, 4]).tolist(), te.encode),
        "te.ragged_range": (integers, te.ragged_range),
        "te.pack": (strings, te.pack),
        "te.stream_info": (strings, te.stream_info),
        "tel.encode": (integers, partial(tel.encode, threads=1)),
        "tel.encode nested": (np.reshape(reals, [-1, 4]).tolist(), partial(tel.encode, threads=1)),
    }
    for name, (given, call) in calls.items():
        convert = tf.constant if given is strings else np.array
        first = eager(len(given), lambda f, convert, x: f(convert(x)), call, convert, given)
        ours = eager(len(given), call, given)
        yield from plainly(f"A list: {name}", ours, "converting it first", first)


def layers() -> Cases:
    class OwnPrior(te.layers.Conditional):
        def log_cdf(self, x: tf.Tensor) -> tf.Tensor:
            return tf.math.log_sigmoid(x)

    def erfc_bits(y: Any, scale: Any) -> Any:
        away, width = tf.abs(y + tf.random.uniform(y.shape, -0.5, 0.5)), scale * 2**0.5
        mass = (tf.math.erfc((away - 0.5) / width) - tf.math.erfc((away + 0.5) / width)) / 2
        return -tf.reduce_sum(tf.math.log(tf.maximum(mass, 1e-9)))

    def gradients(bits: Callable[..., Any], *inputs: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            return tape.gradient(bits(*inputs), inputs)

    def decompress(layer: Any, y: Any, *scale: Any) -> Call:
        return partial(layer.decompress, layer.compress(y, *scale), *scale)

    gaussian, bottleneck, own = (
        te.layers.GaussianConditional(),
        te.layers.EntropyBottleneck(),
        OwnPrior(),
    )
    bottleneck.build((None, 192))
    shapes = {"a photo": (1, -1, 192), "items of 192": (-1, 192), "short items": (-1, 16)}
    y, scale = LATENTS.astype(np.float32), workloads.SCALES[INDEXES].astype(np.float32)
    inputs = {k: [tf.reshape(each, shape) for each in (y, scale)] for k, shape in shapes.items()}
    works = {name: eager(y.size, gaussian.compress, *each) for name, each in inputs.items()}
    yield from against_first("GaussianConditional.compress", works)
    works = {k: Work(y.size, partial(decompress, gaussian, *each)) for k, each in inputs.items()}
    yield from against_first("GaussianConditional.decompress", works)

    few = tf.constant(y[None, :2]), tf.constant(scale[None, :2])
    usual = eager(384, gaussian.compress, *few, times=10)
    for name, layer, given in ("EntropyBottleneck", bottleneck, few[:1]), ("Own prior", own, few):
        work = eager(384, layer.compress, *given, times=10)
        yield f"{name}.compress, 384 values", work, "the Gaussian layer", usual, 4
    one = tf.constant(y[:1]), tf.constant(scale[:1])
    dense = eager(192, keras.layers.Dense(192), one[0], times=10)
    for name, layer, given in ("Gaussian", gaussian, one), ("Bottleneck", bottleneck, one[:1]):
        work = eager(192, layer, *given, times=10)
        yield from plainly(f"{name} layer, eager, 192 values", work, "Dense", dense)
    train = partial(gradients, lambda *x: tf.reduce_sum(gaussian(*x, training=True)[1]))
    for name, both in ("192 values", one), ("a photo", inputs["a photo"]):
        count = both[0].shape.num_elements()
        ours, theirs = (graph(count, f, *both) for f in (train, partial(gradients, erfc_bits)))
        yield from plainly(f"Gaussian layer, training, {name}", ours, "the erfc formula", theirs)


def probabilities() -> Cases:
    def steps(pmf: Any, symbols: Any) -> Any:
        return te.StepEncoder().put(symbols, pmf).finish()

    pixels = workloads.pmfs("pixels")[0]
    pmfs = {
        "pixels": pixels,
        "tokens": workloads.pmfs("tokens")[0],
        "float64": pixels.astype(float),
    }
    pmfs |= {"float16": pixels.astype(np.float16), "equal weights": np.ones_like(pixels)}
    pmfs |= {f"short rows of {n}": np.exp(noise(2**17 // n, n)) for n in (2, 16)}
    quantize = partial(te.pmf_to_quantized_cdf, precision=16, normalize=True)
    works = {name: graph(pmf.size, quantize, pmf) for name, pmf in pmfs.items()}
    yield from against_first("te.pmf_to_quantized_cdf", works)
    works = {k: graph(pmf.size, steps, pmf, np.ones(len(pmf), np.int32)) for k, pmf in pmfs.items()}
    yield from against_first("te.StepEncoder", works)
    for longest in (2, 16, 20_000):
        limits = RNG.integers(0, longest + 1, N // longest, np.int32)
        ours, theirs = (graph(limits.sum(), f, limits) for f in (te.ragged_range, tf.ragged.range))
        yield from plainly(f"te.ragged_range, up to {longest}", ours, "TensorFlow", theirs)


def portable() -> Cases:
    functions: dict[str, tuple[Callable[..., Any], list[Any]]] = {
        f"x ** {y}": (partial(tf.pow, y=y), [np.abs(FLOATS)]) for y in (0.5, -0.5, 2.0, 1.7)
    }
    for f in (tf.exp, tf.tanh, tf.sin, tf.nn.gelu, tf.nn.softplus, tf.cumsum):
        functions[f.__name__] = f, [FLOATS]
    for n in (3, 10, 40, 1024):
        for f in (tf.reduce_sum, tf.reduce_max, tf.nn.softmax):
            functions[f"{f.__name__} over {n}"] = partial(f, axis=-1), [noise(N // 2 // n, n)]
    window = {"strides": 1, "padding": "SAME"}
    for side, channels in (384, 1), (384, 3), (96, 64):
        of_image = {
            "max_pool2d": [partial(tf.nn.max_pool2d, ksize=2, strides=2, padding="VALID")],
            "avg_pool2d": [partial(tf.nn.avg_pool2d, ksize=3, **window)],
            "mean of the pixels": [partial(tf.reduce_mean, axis=[1, 2])],
            "resize up": [partial(tf.image.resize, size=[2 * side] * 2)],
            "resize down": [partial(tf.image.resize, size=[side // 3] * 2)],
            "bias_add": [tf.nn.bias_add, noise(channels)],
            "conv2d to 3": [partial(tf.nn.conv2d, **window), noise(3, 3, channels, 3)],
            "conv2d to 32": [partial(tf.nn.conv2d, **window), noise(3, 3, channels, 32)],
            "depthwise_conv2d": [
                partial(tf.nn.depthwise_conv2d, strides=[1] * 4, padding="SAME"),
                noise(3, 3, channels, 1),
            ],
        }
        image = noise(1, side, side, channels)
        for name, (f, *weights) in of_image.items():
            functions[f"{name}, {channels} channels"] = f, [image, *weights]
    for name, (function, inputs) in functions.items():
        ours, theirs = (
            graph(inputs[0].size, f, *inputs) for f in (te.portable(function), function)
        )
        yield from plainly(f"te.portable: {name}", ours, "TensorFlow", theirs)


def all_cases() -> Cases:
    for cases in (streams, slices, lists, layers, probabilities, portable):
        yield from cases()
