import re

import pytest
import tensorflow as tf
from harness import ROOT, in_fresh_process

import tf_entropy as te
import tf_entropy_lite as tel
from tf_entropy._base._loader import find_library


def test_build_info_names_the_tensorflow_minor():
    assert te.build_info()["tensorflow"].split(".")[:2] == tf.__version__.split(".")[:2]


def test_both_packages_have_the_version_of_the_changelog():
    newest = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert te.__version__ == tel.__version__ == newest


def test_the_portable_path_can_be_forced():
    assert in_fresh_process(te.build_info, TF_ENTROPY_ISA="portable")["isa"] == "portable"


def test_the_library_of_the_installed_minor_is_picked(tmp_path):
    for name in ("_ops_tf2_9.so", "_ops_tf2_21.so", "_ops_tf2_22.so"):
        (tmp_path / name).touch()
    assert find_library(tmp_path, "2.21.3").name == "_ops_tf2_21.so"
    with pytest.raises(ImportError, match=r"2\.23\.0-rc1.*2\.9, 2\.21, 2\.22.*tensorflow==2\.22"):
        find_library(tmp_path, "2.23.0-rc1")


def test_a_missing_library_names_the_command(tmp_path):
    with pytest.raises(ImportError, match="make build"):
        find_library(tmp_path, "2.22.0")
