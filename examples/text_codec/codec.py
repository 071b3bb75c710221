"""Bytes to a compressed file and back.

The encoder predicts hundreds of tokens in one masked pass, and the decoder one at a time from a
cache. In TensorFlow's own arithmetic the two would round differently, even on one machine.

A file is a `te.pack` of the stream and a digest of the model's settings and vocabulary, which the
earliest files lack. Its tag is a digest of the weights.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.numpy
import tensorflow as tf
from tqdm import tqdm

import tf_entropy as te

from .model import SETTINGS, LanguageModel
from .tokenizer import Tokenizer

FILES = "config.json", "vocab.json", "merges.txt", "model.safetensors"


def model_file(model: str, name: str) -> Path:
    if (folder := Path(model).expanduser()).is_dir():
        return folder / name
    return Path(huggingface_hub.hf_hub_download(model, name))


class TextCodec:
    """`model` is a GPT-2: its name on Hugging Face, or a folder with its `FILES`."""

    def __init__(self, model: str) -> None:
        try:
            self.load(model)
        except KeyError as error:
            raise ValueError(f"{model} lacks the setting or weight {error}") from error
        except (TypeError, json.JSONDecodeError) as error:
            raise ValueError(f"{model} has a faulty config.json or vocab.json: {error}") from error

    def load(self, model: str) -> None:
        config = json.loads(model_file(model, FILES[0]).read_bytes())
        if config.get("model_type") != "gpt2":
            raise ValueError(f"{model} is a {config.get('model_type')} model, and not a GPT-2")
        vocabulary, merges, weights = (model_file(model, name) for name in FILES[1:])
        self.tokenizer = Tokenizer(vocabulary, merges)
        self.tag = hashlib.sha256(weights.read_bytes()).digest()
        # Unlike `safetensors.numpy.load`, this reads bfloat16, a type that TensorFlow registers.
        self.model = LanguageModel(config, safetensors.numpy.load_file(weights))
        self.predict = tf.function(
            te.portable(self.model), input_signature=self.model.signature, autograph=False
        )
        self.predict.get_concrete_function()
        if max(self.tokenizer.pieces) >= self.model.weights["wte.weight"].shape[0]:
            raise ValueError(f"{vocabulary} has more tokens than the model")
        # Of all that decoding depends on, and not of how the files happen to spell it.
        meaning = [config[name] for name in SETTINGS], sorted(self.tokenizer.pieces.items())
        self.digest = hashlib.sha256(repr(meaning).encode()).digest()[:8]

    def windows(self, count: int) -> Iterator[tuple[int, range]]:
        """Where a context starts, and the tokens it predicts. A full one keeps its last half."""
        start = done = 0
        while done < count:
            end = min(start + self.model.context, count)
            yield start, range(done, end)
            start, done = end - self.model.context // 2, end

    def compress(self, tokens: list[int]) -> bytes:
        history, encoder = np.array([self.model.start_token, *tokens], np.int32), te.StepEncoder()
        with tqdm(desc="compressing", total=len(tokens), unit=" tokens") as progress:
            for start, new in self.windows(len(tokens)):
                pmfs, _ = self.predict(
                    history[start : new.stop], self.model.empty_cache(), len(new)
                )
                encoder = encoder.put(tokens[new.start : new.stop], pmfs)
                progress.update(len(new))
        return bytes(te.pack([encoder.finish(), self.digest], tag=self.tag).numpy())

    def decompress(self, data: bytes) -> list[int]:
        try:
            stream, *digest = te.unpack(data, tag=self.tag).numpy()
            if digest not in ([], [self.digest]):
                raise ValueError("the file was written with another config.json or vocab.json")
            return self.decode(te.StepDecoder(stream))
        except (tf.errors.DataLossError, tf.errors.InvalidArgumentError) as error:
            raise ValueError("the file is damaged, or this model did not write it") from error

    def decode(self, decoder: te.StepDecoder) -> list[int]:
        history, count = [self.model.start_token], int(decoder.remaining())
        with tqdm(desc="decompressing", total=count, unit=" tokens") as progress:
            for start, new in self.windows(count):
                unseen, cache = history[start:], self.model.empty_cache()
                for _ in new:
                    pmfs, cache = self.predict(np.array(unseen, np.int32), cache, 1)
                    token, decoder = decoder.get(pmfs)
                    unseen = token.numpy().tolist()
                    history += unseen
                    progress.update()
        decoder.finish()
        return history[1:]
