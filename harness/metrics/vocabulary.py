"""From texts to arrays of token numbers, tokenising each distinct piece of text only once."""

from collections.abc import Callable, Iterable
from sys import byteorder
from typing import TypeVar

from harness.metrics.arrays import Ragged

Value = TypeVar("Value")


class Memo(dict[str, Value]):
    """A function's results. Mapping `__getitem__` over known keys runs no Python code."""

    def __init__(self, function: Callable[[str], Value]) -> None:
        self._function = function

    def __missing__(self, key: str) -> Value:
        value = self[key] = self._function(key)
        return value


class Vocabulary:
    """Numbers tokens in order of first appearance."""

    def __init__(self, tokenise_piece: Callable[[str], list[str]]) -> None:
        self._tokenise_piece = tokenise_piece
        self._tokens: dict[str, bytes] = {}  # each number is packed, ready to be joined
        self._pieces = Memo(self._encode_piece)

    @property
    def tokens(self) -> list[str]:
        return list(self._tokens)

    def number(self, token: str) -> int:
        return int.from_bytes(self._encode_token(token), byteorder)

    def encode(self, texts: Iterable[Iterable[str]]) -> Ragged:
        """The tokens of texts that are already cut into pieces."""
        encoded = self._pieces.__getitem__
        return Ragged.from_packed([b"".join(map(encoded, pieces)) for pieces in texts])

    def _encode_piece(self, piece: str) -> bytes:
        tokens = self._tokenise_piece(piece)
        if len(tokens) == 1:
            return self._encode_token(tokens[0])
        return b"".join(map(self._encode_token, tokens))

    def _encode_token(self, token: str) -> bytes:
        return self._tokens.setdefault(token, len(self._tokens).to_bytes(4, byteorder))
