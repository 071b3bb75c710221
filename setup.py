"""Compiles the op library, by the rules in library.mk, as part of the package build."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_ext import build_ext


class BuildOps(build_ext):
    def run(self) -> None:
        root = Path("python" if self.inplace else self.build_lib)
        make = ["make", "-f", "library.mk", f"-j{os.cpu_count()}", f"PYTHON={sys.executable}"]
        subprocess.run([*make, f"LIBRARY_DIR={root / 'tf_entropy'}", "library"], check=True)


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(cmdclass={"build_ext": BuildOps}, distclass=BinaryDistribution)
