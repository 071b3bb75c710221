"""`tel.save` and `tel.load`: nested mappings of arrays, as an archive of a safetensors file."""

import bisect
import json
import math
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tf_entropy_lite._archives import mapping
from tf_entropy_lite._archives.index import damaged
from tf_entropy_lite._archives.layout import (
    MAX_TENSORS,
    Bytes,
    File,
    Runs,
    Tensor,
    obstacle,
    whole,
)
from tf_entropy_lite._archives.output import open_output
from tf_entropy_lite._archives.places import PATHS, Place, open_base
from tf_entropy_lite._archives.readers.safetensors import METADATA, SIZE_BYTES, TYPE_NAMES
from tf_entropy_lite._archives.tensor import plan_whole, run_tasks
from tf_entropy_lite._archives.writer import compress
from tf_entropy_lite._calls import usable_cores
from tf_entropy_lite._convert import Array, ArrayLike, as_array, with_exact_floats

TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
MAX_DEPTH = 100
MAX_FILLED = 2**30
"""Values of an archive that no piece holds. A short index can claim any number."""


def save(
    path: str | os.PathLike[str],
    state: Mapping[str, Any],
    base: Place | None = None,
    threads: int | None = None,
) -> None:
    """Writes arrays to an archive, which replaces `path` whole or not at all.

    `tf-entropy decompress` turns it into a safetensors file, whose names are the keys joined by
    slashes.

    Args:
        path: Of the archive.
        state: Nested mappings with text keys. The leaves are arrays of NumPy, TensorFlow, Keras,
            PyTorch or JAX, or numbers. They are fetched one at a time.
        base: An earlier version: an archive that has no base itself, a file or a folder. Arrays of
            the same name, shape and type are coded against it, and `load` then needs it.
        threads: The most to use, by default one for each core. It never changes the result.
    """
    threads = mapping.as_threads(threads) or usable_cores()
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be a mapping, not {type(state).__name__}")
    leaves: dict[str, Any] = {}
    tree = _flatten(state, (), leaves)
    if len(leaves) > MAX_TENSORS:
        raise ValueError(f"state holds {len(leaves):,} arrays, and at most {MAX_TENSORS:,} fit")
    content = _Safetensors(leaves)
    target = os.path.abspath(os.fsdecode(path))  # A lone dash would be standard output.
    if base is not None and _holds(base, target):
        raise ValueError("path must not be or lie in base, without which it could not be loaded")
    earlier = None if base is None else open_base(base)
    # A private checkpoint stays private when it is replaced.
    mode = os.stat(target).st_mode & 0o666 if os.path.isfile(target) else 0o666
    with open_output(target, None, force=True, mode=mode) as write:
        for part, _ in compress(content, content.tensors, threads, earlier, tree):
            write(part)


def load(path: Place, base: Place | None = None, threads: int | None = None) -> dict[str, Any]:
    """Returns what `save` was given, with dictionaries and NumPy arrays.

    For any other archive, it returns all that `tel.open` lists, by name.

    Args:
        path: As for `tel.open`.
        base: As for `tel.open`.
        threads: As for `save`.

    Raises:
        DataLossError: The archive is damaged, or was made against another base.
    """
    with mapping.open(path, base, max_elements=sys.maxsize, threads=threads) as archive:
        reader, tree = archive._reader, archive._reader.index.tree
        entries = [entry for entry in reader.entries if not entry.tensor.kept]
        if tree is None and not entries:
            raise ValueError("the archive holds no tensors that can be read: decompress it")
        reader.content_size()
        held = [sum(math.prod(piece.shape) for piece in entry.pieces) for entry in entries]
        claimed = [math.prod(entry.tensor.shape) for entry in entries]
        if sum(max(a - b, 0) for a, b in zip(claimed, held, strict=True)) > MAX_FILLED:
            raise ValueError(f"the archive has over {MAX_FILLED:,} unwritten values: use tel.open")
        plans = {name: plan_whole(archive[name]) for name in archive}
        run_tasks([task for _, tasks in plans.values() for task in tasks], threads)
    arrays = {name: finish() for name, (finish, _) in plans.items()}
    return arrays if tree is None else _nest(tree, arrays, depth=0)


def _holds(base: Place, target: str) -> bool:
    """Whether writing `target` would replace the base, or a file of it."""
    name = base if isinstance(base, PATHS) else getattr(base, "name", None)
    if not isinstance(name, PATHS) or not os.path.exists(target):
        return False
    inside = os.path.join(os.path.realpath(os.fsdecode(name)), "")
    return os.path.join(os.path.realpath(target), "").startswith(inside)


def _flatten(
    state: Mapping[str, Any], keys: tuple[str, ...], leaves: dict[str, Any]
) -> dict[str, Any]:
    """The nesting, with each leaf replaced by the name under which it is put in `leaves`."""
    if len(keys) >= MAX_DEPTH:
        raise ValueError(f"state is nested over {MAX_DEPTH} deep, or holds itself")
    tree: dict[str, Any] = {}
    for key, value in state.items():
        if not isinstance(key, str):
            place = "".join(f"[{each!r}]" for each in keys)
            raise TypeError(f"the keys of state{place} must be text, not {key!r}")
        if isinstance(value, Mapping):
            tree[key] = _flatten(value, (*keys, key), leaves)
            continue
        name = "/".join([*keys, key])
        while name in leaves or name == METADATA:  # Keys may hold slashes themselves.
            name += "'"
        tree[key], leaves[name] = name, value
    return tree


def _nest(tree: dict[str, Any], arrays: dict[str, Array], depth: int) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict) and depth < MAX_DEPTH:
            result[key] = _nest(value, arrays, depth + 1)
        elif isinstance(value, str) and value in arrays:
            result[key] = arrays[value]
        else:
            raise damaged(f"its index cannot be right about the key {key[:100]!r}")
    return result


class _Safetensors:
    """The bytes of a safetensors file, which are made only as they are fetched."""

    def __init__(self, leaves: dict[str, Any]) -> None:
        self._leaves = leaves
        header, size = {}, 0
        # The widest types come first, which aligns every value.
        tensors = sorted(map(_describe, leaves, leaves.values()), key=lambda t: -t.item_size)
        for tensor in tensors:
            span = [size, size := size + tensor.bytes_in(tensor.shape)]
            code = TYPE_CODES[tensor.type_name]
            header[tensor.name] = {"dtype": code, "shape": tensor.shape, "data_offsets": span}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        self._head = len(text).to_bytes(SIZE_BYTES, "little") + text
        self.files = [File("", 0, len(self._head) + size)]
        self.tensors, offset = [], len(self._head)
        for tensor in tensors:
            self.tensors.append(tensor._replace(blocks=whole(offset, tensor.shape)))
            offset += tensor.bytes_in(tensor.shape)
        self._stored = [tensor for tensor in self.tensors if tensor.blocks]
        self._current: tuple[Tensor, Array, bool] | None = None

    def fetch(self, runs: Runs) -> Callable[[], Bytes]:
        offset, size = runs[0][0], sum(runs[-1]) - runs[0][0]
        if offset < len(self._head):
            return lambda: self._head[offset : offset + size]
        at = bisect.bisect_right(self._stored, offset, key=lambda tensor: tensor.blocks[0].offset)
        tensor = self._stored[at - 1]
        if self._current is None or self._current[0] is not tensor:
            self._current = None  # It goes before the next one comes.
            self._current = tensor, *_values(tensor, self._leaves[tensor.name])
        start, (_, values, is_copy) = offset - tensor.blocks[0].offset, self._current
        part = values[start : start + size]
        if is_copy and start + 4 * size > len(values):
            part = part.copy()  # The last pieces would keep the whole copy alive beside the next.
        return lambda: part


def _describe(name: str, leaf: Any) -> Tensor:
    """Without fetching the values, if the leaf can tell its type and shape."""
    dtype, shape = getattr(leaf, "dtype", None), getattr(leaf, "shape", None)
    type_name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    if type_name not in TYPE_CODES or shape is None or None in tuple(shape):
        array = _as_array(name, leaf)
        type_name, shape = array.dtype.name, array.shape
    tensor = Tensor(name, type_name, tuple(map(int, shape)))
    if type_name not in TYPE_CODES:
        found = type(leaf).__name__ if dtype is None else type_name
        raise TypeError(f"state's {name!r} must hold bools, integers or real floats, not {found}")
    if reason := obstacle(tensor):
        raise ValueError(f"state's {name!r} cannot be saved: {reason}")
    return tensor


def _values(tensor: Tensor, leaf: Any) -> tuple[Array, bool]:
    """Its bytes, and whether they are a copy."""
    array = _as_array(tensor.name, leaf)
    if (array.dtype.name, array.shape) != (tensor.type_name, tensor.shape):
        raise ValueError(f"state's {tensor.name!r} changed its type or shape while it was saved")
    array = np.asarray(array, order="C")
    is_remote = "cpu" not in str(getattr(leaf, "device", "cpu")).lower()
    return array.reshape(-1).view(np.uint8), is_remote or (
        array.flags.owndata and array is not leaf
    )


def _as_array(name: str, leaf: ArrayLike) -> Array:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(leaf, torch.Tensor):
        leaf = leaf.detach().cpu()
    tf = sys.modules.get("tensorflow")
    if tf is not None and isinstance(leaf, tf.Variable):
        leaf = leaf.value()  # NumPy reads a tensor in place, but copies a variable.
    name = f"state's {name!r}"
    return as_array(with_exact_floats(leaf, name), name)
