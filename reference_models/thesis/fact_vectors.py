"""Fact vectors on demand, through a disk cache that holds only those in use."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reference_models.errors import ModelError
from reference_models.thesis.fact_choice import WHOLE_FACT, ChosenFact
from reference_models.thesis.fact_encoder import MAX_PIECES, FactEncoder

_WORDS_SEEN = " words seen"  # in place of a keyword, none of which has a space


class FactVectors:
    """Half-precision vectors in SQLite, keyed by encoder, fact and keyword."""

    def __init__(self, encoder: FactEncoder, path: Path) -> None:
        self.encoder, self.path = encoder, path
        self._identity = _identity(encoder.name)
        with self._reporting():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=600, check_same_thread=False)
            # Large pages waste little room on 1.5 kB rows.
            self._database.execute("PRAGMA page_size = 32768")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, value BLOB NOT NULL)"
            )

    def width(self) -> int:
        """Of the vectors. With a cold cache this loads the encoder, and so finds a bad one."""
        return self.vectors([[ChosenFact("width", (WHOLE_FACT,))]])[0].shape[1]

    def words_seen(self, words: Sequence[str]) -> int:
        """How many of a fact's words fit into the encoder."""
        text = " ".join(words)
        if len(text.encode()) <= MAX_PIECES - 3:  # no piece is shorter than a byte
            return len(words)
        key = self._key(text, _WORDS_SEEN)
        if (value := self._read(key)) is None:
            value = str(self.encoder.words_seen(words)).encode()
            self._write([(key, value)])
        return int(value)

    def vectors(self, examples: Sequence[Sequence[ChosenFact]]) -> list[Tensor]:
        """For each example, [keywords of all its facts, width]."""
        rows: dict[ChosenFact, bytes] = {}
        missing = []
        for fact in dict.fromkeys(fact for facts in examples for fact in facts):
            values = [self._read(self._key(fact.text, keyword)) for keyword in fact.keywords]
            if None in values:
                missing.append(fact)
            rows[fact] = b"".join(filter(None, values))
        new = []
        for fact, vectors in zip(missing, self.encoder.encode(missing), strict=True):
            values = [vector.tobytes() for vector in vectors.half().numpy()]
            rows[fact] = b"".join(filter(None, values))
            new += [
                (self._key(fact.text, k), v) for k, v in zip(fact.keywords, values, strict=True)
            ]
        self._write(new)
        return [_matrix([rows[fact] for fact in facts], facts) for facts in examples]

    def _key(self, text: str, keyword: str) -> bytes:
        return hashlib.sha256(f"{self._identity}\n{text}\n{keyword}".encode()).digest()[:16]

    def _read(self, key: bytes) -> bytes | None:
        with self._reporting():
            row = self._database.execute(
                "SELECT value FROM vectors WHERE key = ?", [key]
            ).fetchone()
        return row[0] if row else None

    def _write(self, rows: Sequence[tuple[bytes, bytes | None]]) -> None:
        if rows:
            with self._reporting(), self._database:
                self._database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise ModelError(f"{self.path}: cannot use the fact-vector cache: {error}") from error


def _matrix(rows: Iterable[bytes], facts: Sequence[ChosenFact]) -> Tensor:
    count = sum(len(fact.keywords) for fact in facts)
    values = np.frombuffer(bytearray().join(rows), np.float16)
    return torch.from_numpy(values.reshape(count, -1 if count else 0))


def _identity(name: str) -> str:
    """A hub model's name, or the content of a folder, which may be overwritten or moved."""
    if not Path(name).is_dir():
        return name
    digests = []
    for path in sorted(Path(name).iterdir()):
        if path.is_file():
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return hashlib.sha256("".join(digests).encode()).hexdigest()
