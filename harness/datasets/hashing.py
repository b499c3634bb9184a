"""The digest by which two runs are known to have had the same data."""

import hashlib
import json
from collections.abc import Iterable
from functools import lru_cache

from harness.protocol import Example

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def data_hash(examples: Iterable[Example]) -> str:
    """A SHA-256 over the examples' ids and texts, in order. The recipe is in docs/datasets.md."""
    digest = hashlib.sha256()
    # Many examples share one page of facts, which may be far longer than the rest of them.
    digest_of = lru_cache(maxsize=256)(_digest_of_texts)
    page: tuple[str, ...] | None = None
    page_digest = ""
    for example in examples:
        if example.facts is not page:
            page, page_digest = example.facts, digest_of(example.facts)
        row = (
            example.id,
            example.history,
            page_digest,
            example.response,
            example.references,
            digest_of(example.gold_facts),
        )
        digest.update(f"{_to_json(row)}\n".encode())
    return digest.hexdigest()


def _digest_of_texts(texts: tuple[str, ...]) -> str:
    return hashlib.sha256(_to_json(texts).encode()).hexdigest()
