"""The text example, on a tiny random model."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import scipy.special
import tensorflow as tf
from harness import DATA, in_fresh_process
from text_codec.__main__ import main, write_new
from text_codec.codec import TextCodec
from text_codec.tokenizer import BYTE_OF_LETTER

WIDTH, HEADS, CONTEXT = 8, 2, 16
MERGES = ["h e", "Ġ t", "Ġt he", "a a"]
TEXT = "\ufeffIt's the other café,\r\n\t  naïve_42 ² 日本 ".encode() + b"\0\xff\xc3"


def write_model(folder, seed, dtype=np.float32):
    pieces = [*BYTE_OF_LETTER, *(merge.replace(" ", "") for merge in MERGES), "<|endoftext|>"]
    config = {"model_type": "gpt2", "n_layer": 1, "n_head": HEADS, "n_embd": WIDTH}
    config |= {"n_positions": CONTEXT, "layer_norm_epsilon": 1e-5, "bos_token_id": len(pieces) - 1}
    shapes = {"wte": [len(pieces), WIDTH], "wpe": [CONTEXT, WIDTH], "ln_f": [WIDTH]}
    shapes |= {"h.0.ln_1": [WIDTH], "h.0.ln_2": [WIDTH], "h.0.attn.c_attn": [WIDTH, 3 * WIDTH]}
    shapes |= {f"h.0.{name}": [WIDTH, WIDTH] for name in ("attn.c_proj", "mlp.c_fc", "mlp.c_proj")}
    rng = np.random.default_rng(seed)
    weights = {
        f"transformer.{name}.{kind}": rng.normal(0, 0.5, size).astype(dtype)
        for name, shape in shapes.items()
        for kind, size in [("weight", shape), ("bias", shape[-1])]
    }
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.json").write_text(json.dumps({piece: i for i, piece in enumerate(pieces)}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *MERGES]), encoding="utf-8")
    return str(folder)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"), 0)


@pytest.fixture(scope="module")
def codec(model):
    return TextCodec(model)


def test_the_model_is_gpt_2(codec):
    weights = {name: np.float64(values) for name, values in codec.model.weights.items()}

    def dense(name, x):
        return x @ weights[f"h.0.{name}.weight"] + weights[f"h.0.{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    tokens = np.arange(5, 50, 5, np.int32)
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][:9]
    q, k, v = dense("attn.c_attn", norm("h.0.ln_1", x)).reshape(9, 3, HEADS, -1).swapaxes(0, 1)
    scores = np.einsum("qhd,khd->hqk", q, k) / np.sqrt(WIDTH / HEADS) - 1e9 * (1 - np.tri(9))
    attended = np.einsum("hqk,khd->qhd", scipy.special.softmax(scores, -1), v)
    x += dense("attn.c_proj", attended.reshape(9, -1))
    h = dense("mlp.c_fc", norm("h.0.ln_2", x))
    x += dense("mlp.c_proj", h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))))
    expected = scipy.special.softmax(norm("ln_f", x) @ weights["wte.weight"].T, -1)
    np.testing.assert_allclose(
        codec.predict(tokens, codec.model.empty_cache(), 9)[0], expected, 1e-4
    )


def test_any_bytes_are_tokens(codec):
    tokenizer = codec.tokenizer
    pieces = [tokenizer.pieces[token] for token in tokenizer.encode(b"he then aaa")]
    assert pieces == [b"he", b" the", b"n", b" ", b"aa", b"a"]
    for data in (TEXT, b"a" * 10**5, b" " * 10**5 + b"x", np.random.default_rng(0).bytes(10**4)):
        assert tokenizer.decode(tokenizer.encode(data)) == data


@pytest.mark.parametrize("count", [0, 1, CONTEXT, CONTEXT + 1, 5 * CONTEXT - 3])
def test_any_length_comes_back(codec, count):
    tokens = np.random.default_rng(count).integers(0, 260, count).tolist()
    assert codec.decompress(codec.compress(tokens)) == tokens


def test_a_process_with_other_settings_decodes(model, tmp_path, monkeypatch, capfd):
    def run_forked(command, env):  # A new interpreter would spend seconds on its imports.
        assert command[:3] == [sys.executable, "-m", "text_codec"]
        settings = {name: value for name, value in env.items() if "ONEDNN" not in name}
        in_fresh_process(main, command[3:], **settings)
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(subprocess, "run", run_forked)
    (tmp_path / "a text").write_bytes(TEXT)
    main(["round-trip", str(tmp_path / "a text"), "--model", model])
    output = capfd.readouterr()
    assert re.search(r"xz -9.*tokens a second.*every byte matches", output.out, re.DOTALL)
    assert "100%" in output.err


def test_a_file_without_the_digest_opens(tmp_path):
    shutil.unpack_archive(DATA / "examples/text.tar.xz", tmp_path)
    folder = tmp_path / "text"
    main(["decompress", str(folder / "text.te"), str(tmp_path / "copy"), "--model", str(folder)])
    assert (tmp_path / "copy").read_bytes() == TEXT


def test_a_bfloat16_model_works(tmp_path):
    codec = TextCodec(write_model(tmp_path, 0, tf.bfloat16.as_numpy_dtype))
    assert codec.decompress(codec.compress([5, 6, 7])) == [5, 6, 7]


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("vocab.json", {"!": 1, '"': 0}, "another config.json or vocab.json"),
        ("config.json", {"n_head": 1}, "another config.json or vocab.json"),
        ("vocab.json", {"!": 1}, "two tokens one number"),
        ("vocab.json", {"new": 999}, "more tokens than the model"),
        ("config.json", {"n_layer": 2}, "lacks the setting or weight"),
        ("config.json", {"n_head": "2"}, "faulty config.json"),
        ("config.json", {"transformers_version": "9"}, None),
    ],
)
def test_other_model_files_are_refused_if_they_matter(codec, tmp_path, name, changes, cause):
    folder, data = write_model(tmp_path, 0), codec.compress([0, 1, 2])
    changed = json.loads((tmp_path / name).read_text()) | changes
    (tmp_path / name).write_text(json.dumps(changed, indent=2), encoding="utf-8-sig")
    if cause:
        with pytest.raises(ValueError, match=cause):
            TextCodec(folder).decompress(data)
    else:
        assert TextCodec(folder).decompress(data) == [0, 1, 2]


def test_a_full_disk_leaves_nothing(tmp_path, monkeypatch):
    def write_half(path, data):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match="No space"):
        write_new(tmp_path / "copy", TEXT)
    assert not any(tmp_path.iterdir())


def test_mistakes_get_a_message(model, codec, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = codec.compress([1, 2, 3])
    Path("packed").write_bytes(data)
    for wrong in (data[:-1], TEXT, b""):
        with pytest.raises(ValueError, match="damaged"):
            codec.decompress(wrong)
    for arguments, message in [
        (["decompress", "packed", "copy", "--model", write_model(tmp_path, 1)], "did not write"),
        (["compress", "missing", "copy", "--model", model], "No such file"),
        (["compress", "packed", "packed", "--model", model], "exists already"),
        (["compress", "packed", "no/copy", "--model", model], "not a folder"),
    ]:
        with pytest.raises(SystemExit):
            main(arguments)
        assert message in capsys.readouterr().err
    assert not Path("copy").exists()
