"""Compresses a file with a language model, or decompresses one."""

import argparse
import lzma
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from safetensors import SafetensorError

import tf_entropy as te

from .codec import TextCodec


def write_new(target: Path, data: bytes) -> None:
    """The file is whole or absent."""
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        (draft := Path(scratch, "draft")).write_bytes(data)
        require_new(target)  # Minutes have passed since the first look.
        draft.rename(target)


def require_new(target: Path) -> None:
    if os.path.lexists(target):
        raise ValueError(f"{target} exists already")
    if not os.access(target.parent, os.W_OK):
        raise ValueError(f"{target.parent} is not a folder that can be written to")


def compress(model: str, source: Path, target: Path) -> None:
    text, codec = source.read_bytes(), TextCodec(model)
    tokens, start = codec.tokenizer.encode(text), time.perf_counter()
    write_new(target, data := codec.compress(tokens))
    speed, xz = len(tokens) / (time.perf_counter() - start), len(lzma.compress(text, preset=9))
    print(f"original   {len(text):>11,} bytes, {len(tokens):,} tokens")
    print(f"xz -9      {xz:>11,} bytes")
    print(f"tf-entropy {len(data):>11,} bytes, {len(data) / xz:.1%} of xz's")
    print(f"Compressed {speed:,.0f} tokens a second, with {te.build_info()['isa']}.", flush=True)


def decompress(model: str, source: Path, target: Path) -> None:
    data, codec = source.read_bytes(), TextCodec(model)
    start = time.perf_counter()
    tokens = codec.decompress(data)
    speed = len(tokens) / (time.perf_counter() - start)
    write_new(target, codec.tokenizer.decode(tokens))
    print(f"Decompressed {speed:,.0f} tokens a second, with {te.build_info()['isa']}.")


def round_trip(model: str, source: Path) -> None:
    other_settings = {
        "TF_ENTROPY_ISA": "avx2",  # Where the CPU has it.
        "TF_NUM_INTRAOP_THREADS": str((os.cpu_count() or 1) + 1),
        "TF_ENABLE_ONEDNN_OPTS": "1" if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0" else "0",
    }
    with tempfile.TemporaryDirectory() as folder:
        packed, copy = Path(folder, "packed"), Path(folder, "copy")
        compress(model, source, packed)
        command = [sys.executable, "-m", str(__package__), "decompress", str(packed), str(copy)]
        run = subprocess.run([*command, "--model", model], env=os.environ | other_settings)
        if run.returncode != 0 or copy.read_bytes() != source.read_bytes():
            sys.exit("the file did not come back")
    print("A fresh process with other settings decoded it, and every byte matches.")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.text_codec", description=__doc__)
    actions = parser.add_subparsers(required=True)
    for action, files, description in [
        (compress, ["source", "target"], "write a compressed file"),
        (decompress, ["source", "target"], "restore the original"),
        (round_trip, ["source"], "compress, and decompress in a process with other settings"),
    ]:
        command = actions.add_parser(action.__name__.replace("_", "-"), help=description)
        command.set_defaults(action=action)
        for name in files:
            command.add_argument(name, type=lambda text: Path(text).expanduser())
        command.add_argument(
            "--model",
            default="distilbert/distilgpt2",
            help="a GPT-2 on Hugging Face, or a folder (default: %(default)s)",
        )
    options = vars(parser.parse_args(arguments))
    try:
        if target := options.get("target"):
            require_new(target)
        options.pop("action")(**options)
    except (OSError, ValueError, SafetensorError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
