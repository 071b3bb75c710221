"""Compiles the native module, by the rules in library.mk, as part of the package build."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

# The build needs files from above this folder, so an sdist holds its own copy of them.
COPY = Path("repository")
ROOT = COPY if COPY.exists() else Path("..")
[VERSION] = re.findall(r'TE_VERSION "(.*)"', (ROOT / "lite/include/tf_entropy.h").read_text())
SOURCES = [
    "flags.bzl",
    "library.mk",
    "kernels",
    "lite/library.mk",
    "lite/include",
    "lite/c",
    "lite/python/native",
]


class BuildWithMake(build_ext):
    def build_extension(self, extension: Extension) -> None:
        module = Path(self.get_ext_fullpath(extension.name)).resolve()
        module.parent.mkdir(parents=True, exist_ok=True)
        # make cannot name a file whose path has a space, so it works elsewhere.
        with tempfile.TemporaryDirectory() as work:
            settings = [f"PYTHON={sys.executable}", f"BUILD_DIR={work}", f"MODULE_DIR={work}"]
            make = ["make", "-f", "lite/library.mk", f"-j{min(os.cpu_count() or 1, 8)}"]
            subprocess.run([*make, *settings, "python-module"], cwd=ROOT, check=True)
            shutil.copy(Path(work, module.name), module)


class SelfContainedSdist(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        for name in SOURCES:
            source, target = ROOT / name, base_dir / COPY / name
            target.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, target)


setup(
    version=VERSION,
    ext_modules=[Extension("tf_entropy_lite._native", [], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithMake, "sdist": SelfContainedSdist},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
