"""GPT-2's byte-pair encoding. Every byte is a token, so any file comes back exactly."""

import functools
import json
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

# GPT-2's words, cut at 64 characters, since merging takes the square of a word's length.
WORD = re.compile(
    r"'(?:s|t|re|ve|m|ll|d)| ?[^\W\d_]{1,64}| ?\d{1,64}| ?(?:[^\s\w]|_){1,64}|\s{1,64}(?!\S)|\s"
)

# In the vocabulary a printable byte stands for itself, and the others are letters from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = sorted(set(range(256)) - set(_PRINTABLE))
BYTE_OF_LETTER = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + number): byte for number, byte in enumerate(_OTHERS)
}


def _spelled(letters: str) -> bytes:
    try:
        return bytes(BYTE_OF_LETTER[letter] for letter in letters)
    except KeyError:
        raise ValueError(f"the token {letters!r} is not spelled in GPT-2's letters") from None


class Tokenizer:
    def __init__(self, vocabulary: Path, merges: Path) -> None:
        numbers = json.loads(vocabulary.read_bytes())
        self.tokens = {_spelled(letters): token for letters, token in numbers.items()}
        self.pieces = {token: piece for piece, token in self.tokens.items()}
        lines = merges.read_text(encoding="utf-8-sig").splitlines()
        pairs = (line.split() for line in lines if not line.startswith("#version"))
        self.ranks = {tuple(map(_spelled, pair)): rank for rank, pair in enumerate(pairs)}
        if len(self.pieces) < len(self.tokens):
            raise ValueError(f"{vocabulary} gives two tokens one number")
        needed = {*map(_spelled, BYTE_OF_LETTER), *map(b"".join, self.ranks)} - {b""}
        if missing := needed - set(self.tokens):
            raise ValueError(f"{vocabulary} lacks {min(missing)!r}, a byte or a result of {merges}")

    def encode(self, data: bytes) -> list[int]:
        tokens_of = functools.cache(self._tokens_of_word)
        words = WORD.findall(data.decode(errors="surrogateescape"))
        return [token for word in words for token in tokens_of(word)]

    def decode(self, tokens: Iterable[int]) -> bytes:
        return b"".join(self.pieces[token] for token in tokens)

    def _tokens_of_word(self, word: str) -> list[int]:
        pieces = [bytes([byte]) for byte in word.encode(errors="surrogateescape")]
        while merges := [
            (self.ranks[pair], i) for i, pair in enumerate(pairwise(pieces)) if pair in self.ranks
        ]:
            _, i = min(merges)
            pieces[i : i + 2] = [pieces[i] + pieces[i + 1]]
        return [self.tokens[piece] for piece in pieces]
