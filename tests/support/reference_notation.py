"""The types and the notation of docs/spec, for reference_decoder.py."""

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
# The bits of the fraction, the exponent's bias, and the largest finite magnitude.
FLOATS = {
    "float8_e4m3fn": (3, 7, 0x7E),
    "float8_e5m2": (2, 15, 0x7B),
    "float16": (10, 15, 0x7BFF),
    "bfloat16": (7, 127, 0x7F7F),
    "float32": (23, 127, 0x7F7FFFFF),
    "float64": (52, 1023, 0x7FEFFFFFFFFFFFFF),
}
TYPES = [*INTEGERS, "bool", *FLOATS]
SIZES = dict(zip(TYPES, [1, 1, 2, 2, 4, 4, 8, 8, 1, 1, 1, 2, 2, 4, 8], strict=True))
BLOCK = 4096


def crc32c(data, crc=0):
    crc ^= 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def seal(crc):
    return crc * 0x9E3779B1 % 2**32


def fold(x):
    return x ^ x >> 16


def digest(checks):
    starts = ((check + seal(n)) % 2**32 for n, check in enumerate(checks))
    return sum(fold(seal(fold(seal(fold(x))))) for x in starts) % 2**32


def zigzag(code):
    return code // 2 if code % 2 == 0 else -(code + 1) // 2


def wrap(number, bits):
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def little(size, *numbers):
    return b"".join(number.to_bytes(size, "little") for number in numbers)


class Reader:
    def __init__(self, data):
        self.data, self.place = data, 0

    def take(self, size):
        self.place += size
        assert self.place <= len(self.data)
        return self.data[self.place - size : self.place]

    def fixed(self, size, signed=False):
        return int.from_bytes(self.take(size), "little", signed=signed)

    def varint(self, ninth_byte_is_whole=False):
        number = 0
        for shift in range(0, 63, 7):
            byte = self.fixed(1)
            if byte < 128 or (shift == 56 and ninth_byte_is_whole):
                return number + (byte << shift)
            number += byte - 128 << shift
        raise AssertionError("a varint of ten bytes")

    def padding(self):
        assert self.fixed(self.place % 2) == 0

    def rest(self):
        return self.data[self.place :]


class BitReader:
    def __init__(self, data):
        self.rest, self.left = int.from_bytes(data, "little"), 8 * len(data)

    def bits(self, n):
        taken, self.rest, self.left = self.rest & 2**n - 1, self.rest >> n, self.left - n
        assert self.left >= 0
        return taken

    def number(self, order=0):
        width = 0
        while self.bits(1) == 0:
            width += 1
        assert width + order <= 64
        top = 2 ** (width - 1) + self.bits(width - 1) if width else 0
        return top * 2**order + self.bits(order)

    def column(self, size):
        order = self.number() - 1 if size else -1
        return [self.number(order) if order >= 0 else 0 for _ in range(size)]
