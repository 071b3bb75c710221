"""Streams that no encoder would write."""

from reference_decoder import crc32c

import tf_entropy as te

ONE = te.Tables.gaussian(2)


def claiming(*sizes):
    """A stream with a sound header for this shape."""
    varints = b"".join(
        bytes([*(size >> 7 * i & 127 | 128 for i in range(8)), size >> 56]) for size in sizes
    )
    fingerprint = ONE.data.numpy()[-4:]
    header = bytes([0xE5, 1, 4, len(sizes)]) + varints + fingerprint
    return header + crc32c(header + fingerprint).to_bytes(4, "little") + bytes(20) + b"\xe5"
