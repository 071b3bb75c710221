"""A base, decoding into an array, and streams that are overwritten while they are read."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import tf_entropy_lite as tel

RNG = np.random.default_rng(0)
BASE = RNG.normal(size=(120, 120)).astype(np.float32)
VALUES = np.where(RNG.random(BASE.shape) < 0.02, -BASE, BASE)
DATA = tel.encode(VALUES, base=BASE, chunk_shape=(30, None))
RAMP = np.add.outer(np.arange(120), np.arange(120) ** 2)
KINDS = {
    "noise": (BASE, {}),
    "base": (VALUES, {"base": BASE}),
    "base, tolerance": (VALUES, {"base": BASE, "tolerance": 0.01}),
    "unhelpful base": (BASE.T, {"base": BASE}),
    "stored, base": (RNG.integers(2**63, size=BASE.shape), {"base": RAMP}),
    "differences": (np.int32(RAMP), {}),
    "ranks": (np.float32(RAMP // 99) / 7, {}),
    "interpolation": (np.sin(RAMP / 5000), {"tolerance": 1e-4}),
    "halves": (np.float16(BASE), {}),
    "mask": (RAMP < 5000, {}),
}
LAYOUTS = {
    "dense": np.zeros_like,
    "transposed": lambda x: np.zeros_like(x).T,
    "gaps": lambda x: np.zeros((240, 360), x.dtype)[::-2, 1::3],
    "big-endian": lambda x: np.zeros(x.shape, x.dtype.newbyteorder(">")),
    "misaligned": lambda x: np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape),
}


def test_a_base_in_any_layout():
    assert len(DATA) < 0.1 * VALUES.nbytes
    for layout in LAYOUTS.values():
        base = layout(BASE)
        base[...] = BASE
        assert tel.encode(VALUES, base=base, chunk_shape=(30, None)) == DATA
        assert_array_equal(tel.decode(DATA, base=base), VALUES)
        packed = tel.CompressedTensor(DATA, base=base)
        assert_array_equal(packed[100:20:-3, 5], VALUES[100:20:-3, 5])
        assert_array_equal(pickle.loads(pickle.dumps(packed)).gather([99, 1]), VALUES[[99, 1]])


@pytest.mark.parametrize("read", [tel.decode, tel.CompressedTensor])
@pytest.mark.parametrize("base", [None, BASE[0], np.float64(BASE)])
def test_a_missing_or_unfit_base_is_named(read, base):
    with pytest.raises(ValueError, match="base"):
        read(DATA, base=base)


def test_a_slice_reads_only_its_own_chunks_of_the_base():
    base = BASE.copy()
    tracemalloc.start()
    packed = tel.CompressedTensor(DATA, base=base)
    base[30:] = 0
    row, peak = packed[29], tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(row, VALUES[29])
    assert peak < base.nbytes / 4
    with pytest.raises(tel.DataLossError, match="base"):
        packed[30]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("chunk_shape", [None, (50, 70)])
def test_out_in_any_layout_and_as_the_base(kind, chunk_shape):
    values, options = KINDS[kind]
    data, base = tel.encode(values, chunk_shape=chunk_shape, **options), options.get("base")
    expected = tel.decode(data, base=base)
    for layout in LAYOUTS.values():
        out = layout(values)
        assert tel.decode(data, base=base, out=out) is out
        assert_array_equal(out, expected)
        if base is not None:
            out[...] = base
            assert_array_equal(tel.decode(data, base=out, out=out), expected)


def test_out_writes_nothing_between_its_elements():
    room = np.zeros((120, 240), np.float32)
    tel.decode(DATA, base=BASE, out=room[:, ::2])
    assert_array_equal(room, np.stack([VALUES, 0 * BASE], -1).reshape(120, 240))


@pytest.mark.parametrize("view", [lambda x: x[1:], lambda x: x[:120].T, lambda x: x[119::-1]])
def test_out_may_overlap_the_base(view):
    room = np.concatenate([BASE, BASE[:1]])
    assert_array_equal(tel.decode(DATA, base=room[:120], out=view(room)), VALUES)


def test_out_may_overlap_the_stream_and_the_indexes():
    values = np.uint8(RNG.integers(0, 3, 20_000))
    data, room = tel.encode(values, chunk_shape=[999]), np.zeros_like(values)
    room[: len(data)] = np.frombuffer(data, np.uint8)
    assert_array_equal(tel.decode(room[: len(data)], out=room), values)
    data = tel.encode(values, indexes=values[::-1], chunk_shape=[999])
    assert_array_equal(tel.decode(data, indexes=room[::-1], out=room), values)


def test_out_of_other_kinds(tmp_path):
    mapped = np.memmap(tmp_path / "out", np.float32, "w+", shape=BASE.shape)
    assert tel.decode(DATA, base=BASE, out=mapped) is mapped
    assert_array_equal(np.fromfile(tmp_path / "out", np.float32), VALUES.ravel())
    assert tel.decode(tel.encode(7), dtype=np.int8, out=np.zeros((), np.int8)) == 7
    assert tel.decode(tel.encode(BASE[:0]), out=np.zeros((0, 120), np.float32)).size == 0


@pytest.mark.parametrize(
    "out",
    [
        BASE.tolist(),
        np.broadcast_to(BASE, BASE.shape),
        as_strided(BASE.copy(), strides=(4, 4)),
        BASE.flatten(),
        np.float64(BASE),
        np.complex64(BASE),
    ],
)
def test_an_unfit_out_is_named_and_left_alone(out):
    before = np.array(out)
    with pytest.raises((TypeError, ValueError), match=r"^out "):
        tel.decode(DATA, base=BASE, out=out)
    assert_array_equal(out, before)


def twins(chunk_shape):
    """Two streams that differ in nothing but their values and checks."""
    values = RNG.integers(0, 256, (2, 8, 64), np.uint8)
    old, new = (tel.encode(each, chunk_shape=chunk_shape) for each in values)
    assert len(old) == len(new)
    return values, old, new


def test_an_interrupted_overwrite_gives_one_version_or_an_error():
    values, old, new = twins((2, None))
    whole = 0
    for cut in range(len(old)):
        versions = {0, 1}
        for row in range(0, 8, 2):
            try:
                read = tel.CompressedTensor(new[:cut] + old[cut:])[row]
            except tel.DataLossError:
                continue
            whole += 1
            versions &= {i for i in (0, 1) if np.array_equal(read, values[i, row])}
        assert versions, cut
    assert whole > len(old)


@pytest.mark.parametrize("chunk_shape", [None, (2, None)])
def test_a_mapped_file_that_is_rewritten_is_an_error(tmp_path, chunk_shape):
    values, old, new = twins(chunk_shape)
    (tmp_path / "stream").write_bytes(old)
    packed = tel.CompressedTensor(np.memmap(tmp_path / "stream", mode="r"))
    assert_array_equal(packed, values[0])
    with open(tmp_path / "stream", "r+b") as file:
        file.write(new)
    for read in (lambda: packed[0], lambda: packed.gather([0]), lambda: pickle.dumps(packed)):
        with pytest.raises(tel.DataLossError):
            read()


@pytest.mark.parametrize("values", [np.int32([[0, 1], [2, 3]]), np.int32([1]), np.int32(1)])
def test_in_looks_at_every_element(values):
    packed = tel.CompressedTensor(tel.encode(values))
    assert 1 in packed and 4 not in packed
