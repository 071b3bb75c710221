"""Compiles the op library, by the rules in library.mk, as part of the package build."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

SOURCE = Path("python/tf_entropy")
[VERSION] = re.findall(r'TE_VERSION "(.*)"', Path("lite/include/tf_entropy.h").read_text())


class BuildOps(build_ext):
    def run(self) -> None:
        package = SOURCE if self.inplace else Path(self.build_lib, SOURCE.name)
        if not self.inplace:
            for left_by_an_earlier_build in package.glob("*.so"):
                left_by_an_earlier_build.unlink()
        if prebuilt := os.environ.get("TF_ENTROPY_PREBUILT"):  # One for each TensorFlow minor.
            for library in Path(prebuilt).glob("*.so"):
                shutil.copy(library, package)
            return
        # Objects are not kept: they name the TensorFlow of pip's temporary build environment.
        with tempfile.TemporaryDirectory() as objects:
            settings = [
                f"PYTHON={sys.executable}",
                f"BUILD_DIR={objects}",
                f"LIBRARY_DIR={package}",
            ]
            make = ["make", "-f", "library.mk", f"-j{min(os.cpu_count() or 1, 8)}"]
            subprocess.run([*make, *settings, "library"], check=True)


class AnyPythonWheel(bdist_wheel):
    """The libraries use nothing of Python's, so one wheel serves all its versions."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    version=VERSION,
    cmdclass={"build_ext": BuildOps, "bdist_wheel": AnyPythonWheel},
    distclass=BinaryDistribution,
)
