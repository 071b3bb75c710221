"""NumPy's .npy. Only the header is read, so nothing is unpickled."""

import io

from tf_entropy_lite._archives.layout import Tensor, are_sizes, whole
from tf_entropy_lite._archives.readers.window import Window

SIGNATURE = b"\x93NUMPY"

NAME = "arr_0"
"""The format has no names. This is what `np.savez` calls an array without one."""

HEAD_SIZE = 2**14
"""More than the longest header that NumPy reads."""


def matches(file: Window) -> bool:
    return file.read_at(0, len(SIGNATURE)) == SIGNATURE


def read(file: Window) -> list[Tensor]:
    from numpy.lib import format as npy_format

    head = io.BytesIO(file.read_at(0, HEAD_SIZE))
    # Version 3 differs from 2 only in the encoding of field names.
    if npy_format.read_magic(head) == (1, 0):
        shape, fortran_order, dtype = npy_format.read_array_header_1_0(head)
    else:
        shape, fortran_order, dtype = npy_format.read_array_header_2_0(head)
    if not are_sizes(shape):
        raise ValueError("its .npy header has an impossible shape")
    blocks = whole(file.start + head.tell(), shape)
    return [Tensor(NAME, dtype.name, shape, blocks, fortran_order, dtype.str[0] == ">")]
