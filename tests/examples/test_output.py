"""The photo examples' output is whole or absent, and replaces nothing unasked."""

import errno
import os

import pytest
from image_codec import output


def test_what_is_there_is_refused(tmp_path):
    (photo := tmp_path / "photo").touch()
    (tmp_path / "link").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe")
    for name, force, sources, cause in [
        ("photo", False, [], "exists already; --force"),
        ("link", False, [], "exists already"),
        ("photo", True, [photo], "both the source and the target"),
        ("pipe", True, [], "not a regular file"),
        ("no/photo", True, [], "there is no folder"),
    ]:
        with pytest.raises(ValueError, match=cause):
            output.check(tmp_path / name, force, sources)


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "photo").write_text("old")
    with (
        pytest.raises(OSError, match=r"cannot write .*photo: No space"),
        output.writing(target, force=True) as draft,
    ):
        draft.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert target.read_text() == "old" and os.listdir(tmp_path) == ["photo"]
    with output.writing(target, force=True) as draft:
        draft.write_text("new")
    assert target.read_text() == "new" and os.listdir(tmp_path) == ["photo"]


def test_a_file_that_appears_meanwhile_stays(tmp_path):
    target = tmp_path / "photo"
    with pytest.raises(ValueError, match="exists already"), output.writing(target) as draft:
        draft.write_text("ours")
        target.write_text("theirs")
    assert target.read_text() == "theirs"
