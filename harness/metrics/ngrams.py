"""Numbering n-grams, so that counting them is a matter of sorting integers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness.metrics.arrays import Array, Ragged, positions_in

HIGHEST_ORDER = 4


class Order(NamedTuple):
    """The n-grams of one length in some texts."""

    keys: Array  # of the distinct n-grams, sorted; an n-gram's number is its position here
    numbers: Array  # one per occurrence
    texts: Array  # one per occurrence: the text that it is in

    @property
    def prefixes(self) -> Array:
        """For each distinct n-gram, the number of what is left without its last token."""
        return self.keys >> 32


def orders(texts: Ragged, known: list[Array] | None = None) -> Iterator[Order]:
    """The 1-grams to 4-grams; given the keys of other texts, only those that occur there."""
    owners = texts.owners
    ends = np.arange(len(texts.values))  # where each occurrence has its last token
    is_last = np.zeros(len(ends), bool)
    is_last[texts.starts[1:][texts.lengths > 0] - 1] = True
    numbers = np.zeros_like(ends)
    for order in range(HIGHEST_ORDER):
        keys = numbers << 32 | texts.values[ends]
        if known is None:
            distinct, numbers = np.unique(keys, return_inverse=True)
        else:
            distinct, numbers = known[order], positions_in(known[order], keys)
            ends, numbers = ends[numbers >= 0], numbers[numbers >= 0]
        yield Order(distinct, numbers, owners[ends])
        goes_on = ~is_last[ends]
        ends, numbers = ends[goes_on] + 1, numbers[goes_on]


def count_per_text(numbers: Array, texts: Array) -> tuple[Array, Array, Array]:
    """Each distinct (number, text) in that order, as numbers, texts and counts."""
    pairs, counts = np.unique(pair(numbers, texts), return_counts=True)
    return pairs >> 32, pairs & 0xFFFFFFFF, counts


def pair(high: Array, low: Array) -> Array:
    """Two numbers as one key that sorts by the first."""
    return np.asarray(high.astype(np.int64, copy=False) << 32 | low)
