"""Pickles name the modules of their classes. These are the first release's, never regenerated."""

import pickle

import numpy as np
from harness import DATA

import tf_entropy as te


def load(name):
    return pickle.loads((DATA / f"pickles/{name}.pickle").read_bytes())


def test_a_compressed_tensor_with_its_tables():
    packed = load("compressed_tensor")
    assert isinstance(packed, te.CompressedTensor)
    assert packed.tables.data == te.Tables.gaussian([2.0]).data
    assert np.asarray(packed).tolist() == [[1, 2], [3, 4]]


def test_stream_info():
    info = load("stream_info")
    assert isinstance(info, te.StreamInfo)
    assert list(info.shape) == [2, 2]
