"""tel's conditional coder against CompressAI's, from tensors to bytes and back.

`make torch` runs it, in the environment that has PyTorch.
"""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

import torch
import workloads
from harness import ms, print_table, times_in_turn

import tf_entropy_lite as tel


def their_gaussian() -> Any:
    """Skips CompressAI's `__init__`, which needs torchvision and torch_geometric for its data."""
    spec = importlib.util.find_spec("compressai")
    assert spec is not None
    package = sys.modules["compressai"] = importlib.util.module_from_spec(spec)
    vars(package)["available_entropy_coders"] = lambda: ["ans"]
    models = importlib.import_module("compressai.entropy_models")
    model = models.GaussianConditional(None, entropy_coder="ans")
    model.update_scale_table(workloads.SCALES.tolist())
    return model


def compare(name: str, theirs: Any) -> list[list[str]]:
    ours = tel.Conditional("gaussian")
    values, indexes = workloads.latents(name)
    symbols, scales = (
        torch.tensor(array, dtype=torch.float32).permute(2, 0, 1)[None].contiguous()
        for array in (values, workloads.SCALES[indexes])
    )
    means = torch.randn(symbols.shape, generator=torch.Generator().manual_seed(0))
    y = symbols + means

    def their_compress() -> Any:
        return theirs.compress(y, theirs.build_indexes(scales), means)

    compress = functools.partial(ours.compress, y, scales, means, threads=1)
    data, strings = compress(), their_compress()
    decoders: tuple[Callable[[], Any], ...] = (
        lambda: torch.from_numpy(ours.decompress(data, scales, means, threads=1)),
        lambda: theirs.decompress(strings, theirs.build_indexes(scales), means=means),
    )
    assert all(torch.equal(decode(), y) for decode in decoders)
    rows = []
    for step, calls in (("compress", (compress, their_compress)), ("decompress", decoders)):
        fast, slow = times_in_turn(calls, rounds=3)
        sizes = f"{len(data):,} / {len(strings[0]):,}"
        rows.append([name, step, ms(fast), ms(slow), f"{slow / fast:.0f}", sizes])
    return rows


def main() -> None:
    torch.set_num_threads(1)
    theirs = their_gaussian()
    rows = [row for name in ("kodak-low", "kodak-high") for row in compare(name, theirs)]
    header = ["Work", "Step", "tel", "CompressAI", "CompressAI / tel", "Bytes, tel / CompressAI"]
    print_table("Lite: latents from PyTorch", header, rows, one_core=["both"])


if __name__ == "__main__":
    main()
