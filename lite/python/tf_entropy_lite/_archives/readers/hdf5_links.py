"""The names in an HDF5 file. A dataset or a group may have any number of links, even in a loop."""

from collections.abc import Callable
from typing import Any

from tf_entropy_lite._archives.layout import Tensor

MAX_SOFT_LINKS = 16
"""On the way to one object, as in the HDF5 library."""

MAX_REPEATS = 2**16
"""Names by way of groups that were already listed. A few such links can make billions."""

Target = int | bytes | None
"""An object's address, a soft link's path, or None for a link into another file."""


class Links:
    """Follows soft links by itself, since the library would follow one into another file."""

    def __init__(self, root: Any, describe: Callable[[Any], Tensor]) -> None:
        from h5py import Dataset, h5d, h5g, h5o

        self._root: int = h5o.get_info(root.id).addr
        self._groups = {self._root: _targets(root.id)}
        self._datasets: dict[int, Tensor] = {}
        pending = [(root.id, self._root)]
        while pending:
            group, address = pending.pop()
            for name, target in self._groups[address].items():
                if isinstance(target, int) and not self._knows(target):
                    item = h5o.open(group, name)
                    if isinstance(item, h5d.DatasetID):
                        self._datasets[target] = describe(Dataset(item))
                    elif isinstance(item, h5g.GroupID):
                        self._groups[target] = _targets(item)
                        pending.append((item, target))

    def tensors(self) -> list[Tensor]:
        """One for each path to a dataset that passes through no group twice."""
        tensors = []
        listed, repeats = {self._root}, 0
        trail = {self._root: ("", iter(self._groups[self._root]))}
        while trail:
            group = next(reversed(trail))
            prefix, names = trail[group]
            if (name := next(names, None)) is None:
                del trail[group]
                continue
            path = prefix + name.decode(errors="surrogateescape")
            try:
                address = self._follow(group, name)
            except LookupError:  # A soft link to nothing.
                continue
            if address is None:
                tensors.append(Tensor(path, "?", (), kept="stored elsewhere"))
            elif address in self._datasets:
                tensors.append(self._datasets[address]._replace(name=path))
            elif address in self._groups and address not in trail:
                if address in listed:
                    repeats += len(self._groups[address])
                    if repeats > MAX_REPEATS:
                        tensors.append(Tensor(path, "?", (), kept="too many links"))
                        continue
                listed.add(address)
                trail[address] = f"{path}/", iter(self._groups[address])
        return tensors

    def _knows(self, address: int) -> bool:
        return address in self._groups or address in self._datasets

    def _follow(self, group: int, name: bytes) -> int | None:
        """The address that a link leads to, or None if it leaves the file."""
        address, steps, soft_links = group, [name], 0
        while steps:
            target = self._groups[address][steps.pop()]
            if target is None:
                return None
            if isinstance(target, int):
                address = target
                continue
            if (soft_links := soft_links + 1) > MAX_SOFT_LINKS:
                raise LookupError
            address = self._root if target.startswith(b"/") else address
            steps += (step for step in reversed(target.split(b"/")) if step not in (b"", b"."))
        return address


def _targets(group: Any) -> dict[bytes, Target]:
    from h5py import h5l

    targets: dict[bytes, Target] = {}
    names: list[bytes] = []
    group.links.iterate(names.append)
    for name in sorted(names):
        link = group.links.get_info(name)
        if link.type == h5l.TYPE_HARD:
            targets[name] = link.u
        else:
            targets[name] = group.links.get_val(name) if link.type == h5l.TYPE_SOFT else None
    return targets
