"""Test examples that a system may have learnt by heart."""

from collections import defaultdict
from collections.abc import Iterable

from harness.protocol import Example


def count_overlap(train: Iterable[Example], test: Iterable[Example]) -> int:
    """How many test examples have their history, and an answer to it, in a training example."""
    positions: dict[tuple[tuple[str, ...], str], set[int]] = defaultdict(set)
    for position, example in enumerate(test):
        for answer in filter(None, (example.response, *example.references)):
            positions[tuple(example.history), answer].add(position)
    seen: set[int] = set()
    for example in train:
        seen.update(positions.pop((tuple(example.history), example.response), ()))
    return len(seen)
