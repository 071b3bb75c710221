"""tf_entropy_lite against the TensorFlow ops and constriction, and node against native code."""

import functools
import gzip
import json
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import workloads
from harness import best_time, ms, peak_memory, percent, print_table, times_in_turn

import tf_entropy_lite as tel

JS = Path(__file__).parents[1] / "build/lite/js"
LARGE = ["4k-low", "4k-high", "weights", "exponents"]

IMPORT = """
import time
status = open("/proc/self/status")
start = time.perf_counter()
{}
print(time.perf_counter() - start, status.read().split("VmHWM:")[1].split()[0])
"""

NODE = """
import {{ readFileSync }} from "node:fs";
import * as te from "{module}";
const shape = {shape}, read = (name) => new Uint8Array(readFileSync(name));
const tables = new te.Tables(read("tables")), data = read("data");
const options = {{ tables, indexes: {{ data: new Int32Array(read("indexes").buffer), shape }} }};
const values = te.decode(data, options);
if (Buffer.compare(te.encode(values, options), data)) throw new Error("the streams differ");
function bestTime(call) {{
  let best = Infinity;
  for (const end = performance.now() + 1500; performance.now() < end; ) {{
    const start = performance.now();
    call();
    best = Math.min(best, performance.now() - start);
  }}
  return best / 1e3;
}}
const calls = [() => te.encode(values, options), () => te.decode(data, options)];
console.log(JSON.stringify(calls.map(bestTime)));
"""


def imports() -> None:
    rows = []
    # The package loads its parts on first use, so this takes them all.
    for statement in (
        "import numpy",
        "from tf_entropy_lite import *",
        "import constriction, numpy",
    ):
        command = [sys.executable, "-c", IMPORT.format(statement)]
        runs = [map(float, subprocess.check_output(command).split()) for _ in range(5)]
        seconds, kibibytes = map(min, zip(*runs, strict=True))
        rows.append([f"`{statement}`", ms(seconds), f"{kibibytes * 1024 / 1e6:.1f} MB"])
    print_table("Lite: importing", ["Statement", "Time", "Process's peak memory"], rows)


def large() -> None:
    import tensorflow as tf

    import tf_entropy as te

    rows = []
    for name in LARGE:
        encode, decode, values, *rest = workloads.coders(tel, name)
        data = encode(values, *rest)
        assert np.array_equal(decode(data, *rest), values)
        steps = (
            ("encode", "decode"),
            (encode, decode),
            workloads.coders(te, name)[:2],
            (values, data),
        )
        for step, function, op, first in zip(*steps, strict=True):
            call = functools.partial(function, first, *rest)
            tensors = map(tf.convert_to_tensor, (first, *rest))
            graph = functools.partial(tf.function(op, autograph=False), *tensors)
            ours, theirs = times_in_turn([call, graph], rounds=8, at_least=0.1)
            memory = percent(peak_memory(call) / values.nbytes)
            rows.append([name, step, ms(ours), ms(theirs), f"{ours / theirs:.2f}", memory])
    header = ["Work", "Step", "tel", "te", "tel / te", "tel's peak memory / the values' size"]
    print_table("Lite: large tensors", header, rows)


def short_time(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=200, repeat=200)) / 200


def small() -> None:
    import constriction

    models, coder_type = constriction.stream.model, constriction.stream.stack.AnsCoder
    rows = []

    def compare(work: str, values: Any, tables: tel.Tables, indexes: Any, *model: Any) -> None:
        def their_encode() -> Any:
            coder = coder_type()
            coder.encode_reverse(values, *model)
            return coder.get_compressed()

        words, reading = their_encode(), model if len(model) > 1 else (*model, values.size)
        data = tel.encode(values, tables, indexes=indexes)
        encoders = (lambda: tel.encode(values, tables, indexes=indexes), their_encode)
        decoders = (
            lambda: tel.decode(data, tables, indexes=indexes),
            lambda: coder_type(words).decode(*reading),
        )
        assert all(np.array_equal(decode(), values) for decode in decoders)
        for step, calls in (("encode", encoders), ("decode", decoders)):
            ours, theirs = map(short_time, calls)
            times = [f"{seconds * 1e6:.1f} µs" for seconds in (ours, theirs)]
            rows.append([work, step, *times, f"{ours / theirs:.2f}"])

    values, indexes = (each.ravel()[:100] for each in workloads.latents("kodak-high"))
    gaussian = models.QuantizedGaussian(int(values.min()), int(values.max()))
    ladder, scales = tel.Tables.gaussian(workloads.SCALES), workloads.SCALES[indexes]
    compare("A scale for each", values, ladder, indexes, gaussian, np.zeros(100), scales)
    symbols = workloads.weights()[0, :100].astype(np.int32) + 127
    pmf = np.exp(-np.abs(np.arange(-127, 128)) / 6)
    table = models.Categorical(pmf / pmf.sum(), perfect=False)
    compare("One table", symbols, tel.Tables.from_pmf(pmf), None, table)
    header = ["Model", "Step", "tel", "constriction", "tel / constriction"]
    print_table("Lite: 100 values, given tables", header, rows, one_core=["both"])


def passes() -> None:
    """An autoregressive model's. constriction's range coder is its one that decodes in order."""
    import constriction

    values, indexes = (each.reshape(-1, 192) for each in workloads.latents("kodak-high"))
    scales = workloads.SCALES[indexes].astype(np.float32)
    locs = np.random.default_rng(0).normal(size=values.shape).astype(np.float32)
    rows_of = list(zip(values, (values + locs).astype(np.float32), scales, locs, strict=True))
    ours, queue = tel.Conditional("gaussian"), constriction.stream.queue
    theirs = constriction.stream.model.QuantizedGaussian(int(values.min()), int(values.max()))
    zeros = np.zeros(192, np.float32)

    def put() -> bytes:
        encoder = tel.StepEncoder(threads=1)
        for _, y, scale, loc in rows_of:
            _, encoder = ours.put(encoder, y, scale, loc)
        return encoder.finish()

    def their_put() -> Any:
        encoder = queue.RangeEncoder()
        for symbols, _, scale, _ in rows_of:
            encoder.encode(symbols, theirs, zeros, scale)
        return encoder.get_compressed()

    data, words = put(), their_put()

    def get() -> Any:
        decoder = tel.StepDecoder(data, threads=1)
        for _, _, scale, loc in rows_of:
            y_hat, decoder = ours.get(decoder, scale, loc)
        return y_hat

    def their_get() -> Any:
        decoder = queue.RangeDecoder(words)
        for _, _, scale, _ in rows_of:
            symbols = decoder.decode(theirs, zeros, scale)
        return symbols

    assert np.array_equal(get(), rows_of[-1][1]) and np.array_equal(their_get(), values[-1])
    rows = []
    for step, calls in (("put", (put, their_put)), ("get", (get, their_get))):
        fast, slow = times_in_turn(calls) / len(rows_of)
        rows.append([step, f"{fast * 1e6:.1f} µs", f"{slow * 1e6:.1f} µs", f"{slow / fast:.1f}"])
    header = ["A pass", "tel", "constriction", "constriction / tel"]
    print_table("Lite: 1,536 passes of 192 values", header, rows, one_core=["both"])


def mixtures() -> None:
    import tensorflow as tf

    import tf_entropy as te

    random, shape = np.random.default_rng(0), (1, 32, 48, 192, 3)
    scale, loc, weights = (random.uniform(0.2, 4, shape).astype(np.float32) for _ in range(3))
    y = random.normal(loc[..., 0], scale[..., 0]).astype(np.float32)
    model, layer = tel.Mixture("gaussian"), te.layers.GaussianMixtureConditional()
    data = model.compress(y[0], scale[0], loc[0], weights[0])
    rows = []
    for step, item, batch in (("compress", y[0], y), ("decompress", data, [data])):
        call = functools.partial(getattr(model, step), item, scale[0], loc[0], weights[0])
        tensors = map(tf.convert_to_tensor, (batch, scale, loc, weights))
        graph = functools.partial(tf.function(getattr(layer, step), autograph=False), *tensors)
        ours, theirs = times_in_turn([call, graph], rounds=8, at_least=0.1)
        rows.append([step, ms(ours), ms(theirs), f"{ours / theirs:.2f}"])
    print_table("Lite: 294,912 mixtures of three", ["Step", "tel", "te", "tel / te"], rows)


def node() -> None:
    values, indexes = workloads.latents("kodak-high")
    tables = tel.Tables.gaussian(workloads.SCALES)
    data = tel.encode(values, tables, indexes=indexes)
    script = NODE.format(module=(JS / "tf_entropy.js").as_uri(), shape=list(values.shape))
    with tempfile.TemporaryDirectory() as folder:
        for name, content in {
            "tables": tables.data,
            "data": data,
            "indexes": indexes.tobytes(),
        }.items():
            Path(folder, name).write_bytes(content)
        command = ["node", "--input-type=module", "--eval", script]
        in_node = json.loads(subprocess.check_output(command, cwd=folder))
    native = (
        best_time(lambda: tel.encode(values, tables, indexes=indexes, threads=1)),
        best_time(lambda: tel.decode(data, tables, indexes=indexes, threads=1)),
    )
    rows = [
        [step, ms(slow), ms(fast), percent(fast / slow)]
        for step, slow, fast in zip(("encode", "decode"), in_node, native, strict=True)
    ]
    header = ["Step", "node", "Native", "node's share of the speed"]
    print_table("Lite: kodak-high in WebAssembly", header, rows, one_core=["both"])
    size = sum(
        len(gzip.compress(file.read_bytes())) for file in [*JS.glob("*.js"), *JS.glob("*.wasm")]
    )
    print(f"\nThe module and its scripts take {size / 1e3:.0f} KB gzipped.")


def main() -> None:
    imports()
    large()
    small()
    passes()
    mixtures()
    node()
