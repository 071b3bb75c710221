import os
from pathlib import Path

import pytest

from tf_entropy_lite._archives import coding, cutting


def pytest_configure(config):
    config.addinivalue_line("markers", "posix: about links, owners, devices, signals or fork")


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(tmp_path)


@pytest.fixture
def small_pieces(monkeypatch):
    """Small tensors are then cut as large ones are."""
    monkeypatch.setattr(cutting, "MAX_PIECE_SIZE", 256)
    monkeypatch.setattr(coding, "CHUNK_VALUES", 16)
