"""Prints what a build needs to know of the installed TensorFlow: version, compile or link."""

import importlib.metadata
import importlib.util
import os
import shlex
import sys
from pathlib import Path


def version() -> str:
    """Reads the version from the package metadata, which is far quicker than an import."""
    spec = importlib.util.find_spec("tensorflow")
    if spec is None or spec.origin is None:
        sys.exit("TensorFlow is not installed")
    installed = importlib.metadata.distributions(path=[str(Path(spec.origin).parents[1])])
    names = {"tensorflow", "tensorflow_cpu", "tensorflow_aarch64"}
    return next(each.version for each in installed if each.name.replace("-", "_") in names)


def flags(step: str) -> list[str]:
    """Flags for the compile or link step. As system headers, TensorFlow's raise no warnings."""
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # Or else the import prints a notice.
    import tensorflow as tf

    if step == "link":
        return list(tf.sysconfig.get_link_flags())
    return [f'-DTF_ENTROPY_BUILT_FOR="{tf.__version__}"'] + [
        "-isystem" + flag[2:] if flag.startswith("-I") else flag
        for flag in tf.sysconfig.get_compile_flags()
    ]


if __name__ == "__main__":
    print(version() if sys.argv[1] == "version" else shlex.join(flags(sys.argv[1])))
