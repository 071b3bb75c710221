"""Runs `main` of each bench_NAME.py, or of those named, each in a process of its own."""

import importlib
import sys
from pathlib import Path

from harness import in_process

if __name__ == "__main__":
    found = sorted(path.stem for path in Path(__file__).parent.glob("bench_*.py"))
    for module in [f"bench_{name}" for name in sys.argv[1:]] or found:
        in_process(importlib.import_module(module).main)
