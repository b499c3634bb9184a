"""Test examples that a system may have learnt by heart."""

from collections import defaultdict
from collections.abc import Iterable

from harness.protocol import Example


def count_overlap(train: Iterable[Example], test: Iterable[Example]) -> int:
    """How many test examples have their history, facts and an answer in one training example."""
    by_text: dict[tuple[tuple[str, ...], str], list[tuple[int, Example]]] = defaultdict(list)
    for position, example in enumerate(test):
        for answer in {example.response, *example.references} - {""}:
            by_text[tuple(example.history), answer].append((position, example))
    seen: set[int] = set()
    for learnt in train:
        # Facts are compared last, and seldom: a page of them can be very long.
        alike = by_text.get((tuple(learnt.history), learnt.response), ())
        seen.update(position for position, example in alike if example.facts == learnt.facts)
    return len(seen)
