"""Fact vectors on demand, through a disk cache that holds only those in use."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from reference_models import pretrained
from reference_models.errors import ModelError
from reference_models.thesis.fact_choice import WHOLE_FACT, ChosenFact
from reference_models.thesis.fact_encoder import FactEncoder


class FactVectors:
    """Half-precision vectors in SQLite, keyed by encoder, fact and keyword.

    The tokeniser is kept there too, so a full cache needs nothing else of the encoder.
    """

    def __init__(self, name: str, device: torch.device, path: Path) -> None:
        self._store, self._identity = _Store(path), _identity(name)
        if (tokenizer := self._store.read(self._identity)) is None:
            tokenizer = pretrained.plain_tokenizer(name)[0].to_str().encode()
            self._store.write({self._identity: tokenizer})
        self.encoder = FactEncoder(name, Tokenizer.from_buffer(tokenizer), device)

    def width(self) -> int:
        """Of the vectors. With a cold cache this loads the encoder, and so finds a bad one."""
        return self.vectors([[ChosenFact("width", (WHOLE_FACT,))]])[0].shape[1]

    def forget(self) -> None:
        """Go on with an empty cache in memory, to time the encoder too. The file stays as it is."""
        self._store = _Store(Path(":memory:"))

    def vectors(self, examples: Sequence[Sequence[ChosenFact]]) -> list[Tensor]:
        """For each example, [keywords of all its facts, width]."""
        keys = {
            fact: [f"{self._identity}\n{fact.text}\n{keyword}" for keyword in fact.keywords]
            for fact in dict.fromkeys(fact for facts in examples for fact in facts)
        }
        found = {k: v for of_fact in keys.values() for k in of_fact if (v := self._store.read(k))}
        missing = [fact for fact in keys if not all(key in found for key in keys[fact])]
        new = {
            key: vector.tobytes()
            for fact, vectors in zip(missing, self.encoder.encode(missing), strict=True)
            for key, vector in zip(keys[fact], vectors.half().numpy(), strict=True)
        }
        self._store.write(new)
        found |= new
        return [_matrix([found[key] for fact in facts for key in keys[fact]]) for facts in examples]


class _Store:
    """Bytes by text key. Several processes may share the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reporting():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=600, check_same_thread=False)
            self._database.execute("PRAGMA page_size = 32768")  # wastes little on 1.5 kB rows
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, value BLOB NOT NULL)"
            )

    def read(self, key: str) -> bytes | None:
        with self._reporting():
            rows = self._database.execute("SELECT value FROM vectors WHERE key = ?", [_digest(key)])
            return next((value for (value,) in rows.fetchall()), None)

    def write(self, values: dict[str, bytes]) -> None:
        if values:
            rows = [(_digest(key), value) for key, value in values.items()]
            with self._reporting(), self._database:
                self._database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise ModelError(f"{self.path}: cannot use the fact-vector cache: {error}") from error


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()[:16]


def _matrix(rows: list[bytes]) -> Tensor:
    values = np.frombuffer(bytearray().join(rows), np.float16)
    return torch.from_numpy(values.reshape(len(rows), -1 if rows else 0))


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
