"""Timing, memory and tables for the benchmarks. Imports in the peer's environment too."""

import contextlib
import ctypes
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

PEER_PYTHON = Path(__file__).parents[1] / ".venv-peer/bin/python"

CORES = len(os.sched_getaffinity(0))
"""How many cores TensorFlow's thread pools may use, ours and the peer's alike."""

_PR_SET_THP_DISABLE = 41


def best_time(call: Callable[[], object], repeats: int = 5, at_least: float = 1.5) -> float:
    """Seconds of the quickest warm call, out of `repeats` or as many as fill `at_least` seconds."""
    call()
    times: list[float] = []
    while len(times) < repeats or sum(times) < at_least:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def times_in_turn(
    calls: Sequence[Callable[[], object]], rounds: int = 12, at_least: float = 0.01
) -> np.ndarray:
    """The best time of each call. They take turns, so that a slow spell hits all alike."""
    times = [[best_time(call, 2, at_least) for call in calls] for _ in range(rounds)]
    return np.asarray(np.min(times, 0))


def graph_time(function: Callable[..., object], *arguments: Any, repeats: int = 5) -> float:
    """`best_time` inside tf.function. Arguments enter as tensors, so nothing is folded away."""
    import tensorflow as tf

    tensors = [tf.convert_to_tensor(argument) for argument in arguments]
    graph = tf.function(function, autograph=False)
    return best_time(lambda: graph(*tensors), repeats)


def resident_memory(field: str = "VmRSS") -> int:
    """Bytes now, or with "VmHWM" at the peak."""
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def _pooled(field: str) -> int:
    """The "current" or "peak" bytes of oneDNN's pool, from which TensorFlow takes large tensors.

    The pool stays resident, so their use never shows there. Each reading resets the peak.
    """
    if "tensorflow" not in sys.modules:
        return 0
    config = sys.modules["tensorflow"].config.experimental
    with contextlib.suppress(ValueError):  # Without oneDNN there is no pool.
        used: int = config.get_memory_info("CPU:0")[field]
        config.reset_memory_stats("CPU:0")
        return used
    return 0


def peak_memory(call: Callable[[], object]) -> int:
    """Bytes by which a warm call raises the memory in use at its peak, its result included."""
    libc = ctypes.CDLL(None)
    call()
    libc.prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)  # Huge pages would count in steps of 2 MB.
    libc.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = resident_memory() + _pooled("current")
    result = call()
    peak = resident_memory("VmHWM") + _pooled("peak")
    del result
    libc.prctl(_PR_SET_THP_DISABLE, 0, 0, 0, 0)
    return peak - before


def in_process(
    function: Callable[..., T], *arguments: Any, python: Path | None = None, **environment: str
) -> T:
    """Calls a module-level function in a new interpreter: `python=PEER_PYTHON` for the peer's.

    Pass and return plain Python values: the two sides cannot unpickle each other's NumPy arrays.
    """
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "call")
        exchange.write_bytes(pickle.dumps((function, arguments)))
        command = [python or sys.executable, __file__, exchange]
        subprocess.run(command, env=os.environ | environment, check=True)
        result: T = pickle.loads(exchange.read_bytes())
    return result


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.{2 if seconds < 0.01 else 1}f} ms"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


GROWTH_HEADER = [
    "Input",
    "Time at 1x, 10x",
    "Ratio",
    "Limit at 10x",
    "Output at 10x",
    "Peak memory at 10x",
]


def growth_row(
    name: str, function: Callable[[Any], object], small: Any, large: Any, limit: str, size: int
) -> list[str]:
    """Compares an input with ten times as much, of which `function` makes `size` bytes."""
    once, tenfold = graph_time(function, small), graph_time(function, large)
    peak = peak_memory(lambda: function(large))
    times = f"{ms(once)}, {ms(tenfold)}", f"{tenfold / once:.1f}"
    return [name, *times, limit, f"{size / 1e6:.1f} MB", f"{peak / 1e6:.1f} MB"]


def print_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], one_core: Sequence[str] = ()
) -> None:
    """Prints Markdown. `one_core` names the sides held to one thread; the rest may use `CORES`."""
    limited = "".join(f"1 for {side}; " for side in one_core)
    print(f"\n### {title}\n\nCores: {limited}{CORES} for each {'other ' * bool(one_core)}side.\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    _function, _arguments = pickle.loads(Path(sys.argv[1]).read_bytes())
    Path(sys.argv[1]).write_bytes(pickle.dumps(_function(*_arguments)))
