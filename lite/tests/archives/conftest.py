from pathlib import Path

import pytest

from tf_entropy_lite._archives import writer


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(tmp_path)


@pytest.fixture
def small_pieces(monkeypatch):
    """Small tensors are then cut as large ones are."""
    monkeypatch.setattr(writer, "MAX_PIECE_SIZE", 256)
    monkeypatch.setattr(writer, "CHUNK_VALUES", 16)
