"""Writers of the formats in docs/spec/stepwise.md, made from that page with big integers."""

import itertools
import struct

import numpy as np

f32 = np.float32


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def words(numbers):
    return b"".join(struct.pack("<I", int(number) % 2**32) for number in numbers)


def varints(*numbers):
    out = bytearray()
    for number in numbers:
        while number >= 128:
            out.append(number % 128 + 128)
            number //= 128
        out.append(number)
    return bytes(out)


def envelope(tag, body, content_check, version=1):
    stream = bytes([tag, version]) + body + words([content_check])
    return stream + words([crc32c(stream)]) + bytes([tag])


def range_code(intervals):
    low, width, size = 0, 2**64 - 1, 1
    for start, count, total in intervals:
        unit = width // total
        low, width = low + unit * start, unit * count
        while width < 2**56:
            low, width, size = low * 256, width * 256, size + 1
    return (-(-low // 2**56)).to_bytes(size, "big")


def step_stream(symbols, pmfs):
    records = []
    for symbol, pmf in zip(symbols, pmfs, strict=True):
        masses, sums = np.asarray(pmf, np.float64), np.zeros(16)
        for i, mass in enumerate(masses):
            sums[i % 16] += mass
        for half in (8, 4, 2, 1):
            sums = sums[:half] + sums[half:]
        counts = [int(mass * (2**24 / sums[0])) + 1 for mass in masses]
        records.append((symbol, sum(counts[:symbol]), counts[symbol], sum(counts)))
    code = range_code(record[1:] for record in records)
    check = crc32c(b"".join(map(words, records)))
    return envelope(0xE6, varints(len(records)) + code, check)


# The tag, the window's radius in scales, the largest z, the polynomial, and the tail's offset.
GAUSSIAN = 0xE7, 6, 8, (8.588598e-5, 9.51532e-4, 1.06664e-2, 2.483506e-2), 1
LOGISTIC = 0xE8, 12, 24, (1 / 25165824, 1 / 196608, 1 / 2048, 1 / 32), 2


def mixture_intervals(value, scale, loc, weights, scale_range, kind, bounds=None):
    """`bounds` are the ends of a value_range, in steps."""
    _, radius, largest_z, coefficients, tail_offset = kind
    scale, loc, weights = np.clip(f32(scale), *f32(scale_range)), f32(loc), f32(weights)
    share = weights / np.cumsum(weights)[-1]
    centre = int(np.clip(loc[np.argmax(weights)], f32(128 - 2**31), f32(2**31 - 128)))
    if bounds is not None:
        bounds = [int(np.rint(np.clip(f32(end), 64 - 2**30, 2**30 - 64))) for end in bounds]
        centre = min(max(centre, bounds[0]), bounds[1])
    offset, counted = loc - f32(centre), share >= 2.0**-29
    first = int(np.clip((offset - f32(radius) * scale)[counted].min(), -(2**21), 2**21)) - 2
    last = int(np.clip((offset + f32(radius) * scale)[counted].max(), -(2**21), 2**21)) + 2
    if bounds is not None:
        first, last = max(min(first, -1), bounds[0] - centre), min(max(last, 1), bounds[1] - centre)
    last -= first
    half = np.trunc(share * f32((2**30 - 128 * (len(share) + 2) - last) // 2))

    def below(i):
        if i == 0 or i > last:
            return 2**30 if i else 0
        edge = f32(first + i - 0.5)
        z = np.minimum(np.abs(edge - offset) * (f32(1) / scale), f32(largest_z))
        e = f32(0)
        for coefficient in coefficients:
            e = (e + f32(coefficient)) * z
        for _ in range(5):
            e = e * (e + f32(2))
        tail = (f32(tail_offset) * half / (e + f32(tail_offset))).astype(np.int64)
        return i + int(np.where(edge < offset, tail, 2 * half.astype(np.int64) - tail).sum())

    position = (int(value) - centre - first + 2**31) % 2**32 - 2**31
    i = min(max(position, 0), last)
    intervals = [(below(i), below(i + 1) - below(i), 2**30)]
    if i in (0, last) and centre + first + i not in (bounds or ()):
        number = abs(position - i) + 1
        n = number.bit_length() - 1
        intervals += [(n, 1, 32), (number - 2**n, 1, 2**n)]
    return intervals


def coded_mixtures(values, scale, loc, weights, scale_range, kind, where, step, value_range):
    """For each value its intervals, or None outside `where`; and the bits of its step."""
    rows = (x.reshape(values.size, -1) for x in (scale, loc, weights))
    kept, steps = (np.broadcast_to(x, values.shape).ravel() for x in (where, f32(step)))
    coded = [
        mixture_intervals(*one, scale_range, kind, value_range and f32(value_range) / width)
        if keep
        else None
        for keep, width, *one in zip(kept, steps, values.flat, *rows, strict=True)
    ]
    return coded, steps.view(np.uint32).tolist()


def mixture_stream(
    values,
    scale,
    loc,
    weights,
    chunk_size,
    lanes,
    scale_range=(0.11, 256),
    kind=GAUSSIAN,
    where=True,
    step=1,
    value_range=None,
    version=2,
):
    """`values`, `scale` and `loc` are in steps."""
    model = scale, loc, weights, scale_range, kind, where, step, value_range
    (coded, steps), kept = (
        coded_mixtures(values, *model),
        np.broadcast_to(where, values.shape).ravel(),
    )
    codes, checks = [], []
    for begin in range(0, values.size, chunk_size):
        span = slice(begin, begin + chunk_size)
        chunk = coded[span]
        blocks = [list(filter(None, chunk[i : i + 256])) for i in range(0, len(chunk), 256)]
        for lane in range(lanes):
            dealt = [value for block in blocks for value in block[lane::lanes]]
            codes.append(range_code(part for value in dealt for part in value))
        checks.append(crc32c(words(np.where(kept, values.flat, 0)[span])))
        checks.append(crc32c(words(value[0][0] for value in chunk if value)))
        if version > 1:
            checks.append(crc32c(words(itertools.compress(steps[span], chunk))))
    header = varints(values.ndim, *values.shape, chunk_size, lanes, *map(len, codes))
    return envelope(kind[0], header + b"".join(codes), crc32c(words(checks)), version)


def mixture_section(values, coded, steps, segment_size, lanes):
    """The last two may be any. `coded` and `steps` are from `coded_mixtures`."""
    golden, summary, segments = 0x9E3779B97F4A7C15, 0, b""
    for place in itertools.compress(itertools.count(), coded):
        code = int(values[place]) % 2**32 * 2**32 + coded[place][0][0]
        mixed = (code + golden * (place * 2**32 + steps[place])) * golden % 2**64
        summary += (mixed ^ mixed >> 32) * golden % 2**64 >> 32
    size = segment_size or len(coded)
    for begin in range(0, len(coded), size):
        kept = list(filter(None, coded[begin : begin + size]))
        codes = [range_code(itertools.chain(*kept[lane::lanes])) for lane in range(lanes)]
        segment = varints(lanes, *map(len, codes)) + b"".join(codes)
        segments += varints(len(segment)) + segment
    return varints(len(coded), segment_size, summary % 2**32) + segments
