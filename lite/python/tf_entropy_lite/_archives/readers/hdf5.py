"""HDF5, through h5py. No filter runs, and no other file is opened."""

from typing import Any

from tf_entropy_lite._archives.layout import (
    MAX_BLOCKS,
    Block,
    Shape,
    Tensor,
    are_sizes,
    obstacle,
    whole,
)
from tf_entropy_lite._archives.readers.hdf5_links import Links
from tf_entropy_lite._archives.readers.window import Window

SIGNATURE = b"\x89HDF\r\n\x1a\n"


def matches(file: Window) -> bool:
    return _user_block_size(file) is not None


def read(file: Window) -> list[Tensor]:
    import h5py

    # HDF5's releases disagree on whether a chunk's offset counts the user block, so hide it.
    skipped = _user_block_size(file) or 0
    content = file.part(skipped, file.size - skipped)
    with h5py.File(content, "r") as root:
        links = Links(root, lambda dataset: _tensor(dataset, content))
    return links.tensors()


def _user_block_size(file: Window) -> int | None:
    sizes = [0, *(2**power for power in range(9, file.size.bit_length()))]
    return next((size for size in sizes if file.read_at(size, len(SIGNATURE)) == SIGNATURE), None)


def _tensor(dataset: Any, file: Window) -> Tensor:
    """Its links will name it."""
    from h5py import h5d, h5z

    type_name = _type_name(dataset)
    if not are_sizes(dataset.shape):
        return Tensor("", type_name, (), kept="no shape")
    tensor = Tensor("", type_name, dataset.shape)
    if reason := obstacle(tensor):
        return tensor.as_bytes(reason)
    if not all(tensor.shape):
        return tensor

    settings = dataset.id.get_create_plist()
    filters = {settings.get_filter(number)[0] for number in range(settings.get_nfilters())}
    if filters - {h5z.FILTER_FLETCHER32}:  # That one only appends a checksum.
        return tensor.as_bytes("already compressed or filtered")
    if settings.get_layout() == h5d.COMPACT:
        return tensor.as_bytes("stored among the metadata")
    if dataset.is_virtual or dataset.external:
        return tensor.as_bytes("stored elsewhere")

    blocks = []
    if chunks := dataset.chunks:
        if dataset.id.get_num_chunks() > MAX_BLOCKS:
            return tensor.as_bytes("too many chunks")
        places: list[Any] = []
        dataset.id.chunk_iter(places.append)
        if None in dataset.maxshape[1:] and not all(_is_right(p, dataset, file) for p in places):
            return tensor.as_bytes("HDF5 misplaces its chunks")
        blocks = _blocks(places, tensor, chunks, file.start)
    elif dataset.id.get_storage_size():
        blocks = whole(file.start + dataset.id.get_offset(), tensor.shape)
    big_endian = dataset.dtype.str[0] == ">"
    return tensor._replace(blocks=blocks, big_endian=big_endian, fill=_fill(dataset, settings))


def _blocks(places: list[Any], tensor: Tensor, chunks: Shape, start: int) -> list[Block]:
    """Chunks that follow each other, in the file and along the first axis, make one block."""
    size, rows = tensor.bytes_in(chunks), chunks[0]
    runs: list[list[Any]] = []
    expected = None
    for corner, _, offset, _ in places:
        if (offset, corner) == expected:
            runs[-1][2] += rows
        else:
            runs.append([offset, corner, rows])
        expected = offset + size, (corner[0] + rows, *corner[1:])
    return [Block(start + offset, corner, (count, *chunks[1:])) for offset, corner, count in runs]


def _is_right(place: Any, dataset: Any, file: Window) -> bool:
    """In its newer layout, HDF5 1.14 lists wrong corners if a later axis is the unlimited one."""
    try:
        _, chunk = dataset.id.read_direct_chunk(place.chunk_offset)
    except (OSError, RuntimeError, ValueError):  # There is none at that corner.
        return False
    return bool(chunk == file.read_at(place.byte_offset, place.size))


def _type_name(dataset: Any) -> str:
    import numpy as np
    from h5py import h5t

    try:
        dtype = dataset.dtype
    except (TypeError, ValueError):  # NumPy has nothing like it.
        return "?"
    if dtype == np.dtype("V2") and str(dataset.attrs.get("dtype")) == "bfloat16":  # Keras's way.
        return "bfloat16"
    # h5py also reports such a type for a 12-bit integer or an odd float, which it would convert.
    stored = dataset.id.get_type()
    if isinstance(stored, h5t.TypeEnumID):
        stored = stored.get_super()
    if dtype.kind in "iuf" and not _same_bits(stored, h5t.py_create(np.dtype(dtype.str))):
        return f"nonstandard {dtype.name}"
    return str(dtype.name)


def _same_bits(stored: Any, standard: Any) -> bool:
    if stored.get_size() == 1 == standard.get_size():  # Byte order counts even here.
        standard = standard.copy()
        standard.set_order(stored.get_order())
    return bool(stored == standard)


def _fill(dataset: Any, settings: Any) -> int:
    import numpy as np
    from h5py import h5d

    if settings.fill_value_defined() != h5d.FILL_VALUE_USER_DEFINED:
        return 0
    value = np.array(dataset.fillvalue, dataset.dtype.newbyteorder("<"))
    return int.from_bytes(value.tobytes(), "little")
