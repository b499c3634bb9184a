"""METEOR's word lists and its 5 million paraphrases as arrays, built once and memory-mapped."""

import gzip
import logging
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from harness.metrics.arrays import Array, run_starts, starts_of
from harness.metrics.cache import cached_arrays, pack_words
from harness.metrics.meteor import source
from harness.metrics.vocabulary import numbering

LONGEST_PHRASE = 7
CACHE = "meteor-2"  # renamed whenever what is cached changes
_BYTES_AT_ONCE = 2**22

logger = logging.getLogger(__name__)


class Index(NamedTuple):
    """Phrases are the nodes of a trie whose root is 0. Lists of words are packed."""

    function_words: Array
    general_prefixes: Array  # abbreviations that keep their dot
    numeric_prefixes: Array  # the same, but only before a number
    headwords: Array
    synset_starts: Array  # headword h is in synsets[synset_starts[h]:synset_starts[h + 1]]
    synsets: Array
    irregular_forms: Array
    irregular_bases: Array  # for each irregular form, one of its bases as a headword's number
    phrase_words: Array  # numbered from 1; node w is the phrase of just word w
    last_words: Array  # of each node
    child_starts: Array  # node n has the children child_starts[n] to child_starts[n + 1], in order
    target_starts: (
        Array  # node n can be rephrased as targets[target_starts[n]:target_starts[n + 1]]
    )
    targets: Array


@cache
def load_index() -> Index:
    return Index(**cached_arrays(CACHE, Index._fields, _build))


def _build() -> dict[str, Array]:
    source.folder()  # says so at once if the data is not installed
    logger.warning("Indexing METEOR's paraphrase table. This happens once, in under a minute.")
    return _word_lists() | _synonyms() | _paraphrases()


def _word_lists() -> dict[str, Array]:
    rows = [line.split() for line in source.word_list("nonbreaking/english.prefixes")]
    is_numeric = {
        row[0]: row[1:2] == ["#NUMERIC_ONLY#"] for row in rows if row and not row[0].startswith("#")
    }
    return {
        "function_words": pack_words(source.word_list("function/english.words")),
        "general_prefixes": pack_words(p for p, numeric in is_numeric.items() if not numeric),
        "numeric_prefixes": pack_words(p for p, numeric in is_numeric.items() if numeric),
    }


def _pairs_of_lines(name: str) -> list[tuple[str, list[str]]]:
    lines = source.word_list(name)
    return [(word, rest.split()) for word, rest in zip(lines[::2], lines[1::2], strict=True)]


def _synonyms() -> dict[str, Array]:
    irregular = [
        (form, base)
        for base, forms in _pairs_of_lines("synonym/english.exceptions")
        for form in forms
    ]
    # No token holds an underscore beside other characters, which rules out 44% of the headwords.
    bases = {base for _, base in irregular}
    synsets = {
        word: numbers
        for word, numbers in _pairs_of_lines("synonym/english.synsets")
        if "_" not in word or word in bases
    }
    headwords = {word: number for number, word in enumerate(synsets)}
    flat = np.array([int(number) for numbers in synsets.values() for number in numbers])
    return {
        "headwords": pack_words(synsets),
        "synset_starts": starts_of(np.array([len(numbers) for numbers in synsets.values()])),
        "synsets": np.unique(flat, return_inverse=True)[1].astype(np.int32),
        "irregular_forms": pack_words(form for form, _ in irregular),
        "irregular_bases": np.array([headwords.get(base, -1) for _, base in irregular]),
    }


def _paraphrases() -> dict[str, Array]:
    numbers: dict[bytes, int] = numbering()
    numbers[b"|end|"]  # 0 ends a phrase
    sources, targets, sizes = [], [], []
    for source_phrases, target_phrases in _entries():
        rows = _as_rows(source_phrases, numbers)
        starts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
        sources.append(rows[starts])
        sizes.append(np.diff(starts, append=len(rows)))
        targets.append(_as_rows(target_phrases, numbers))
    phrases, runs = np.concatenate(sources + targets), np.concatenate(sizes)
    del sources, targets
    nodes, trie = _trie(phrases, len(numbers))
    del phrases
    source_nodes = np.repeat(nodes[: len(runs)], runs)
    targets_per_node = np.bincount(source_nodes, minlength=len(trie["last_words"]))
    return trie | {
        "phrase_words": pack_words(word.decode() for word in numbers),
        "target_starts": starts_of(targets_per_node).astype(np.int32),
        # A stable sort, since the order of a phrase's targets can decide an alignment.
        "targets": nodes[len(runs) :][np.argsort(source_nodes, kind="stable")],
    }


def _entries() -> Iterator[tuple[list[bytes], list[bytes]]]:
    """The sources and targets of the table, a part at a time."""
    with gzip.open(source.paraphrase_table()) as file:
        rest = b""
        while block := file.read(_BYTES_AT_ONCE):
            lines = (rest + block).split(b"\n")
            whole = (len(lines) - 1) // 3 * 3  # an entry is a probability, a source and a target
            rest = b"\n".join(lines[whole:])
            yield lines[1:whole:3], lines[2:whole:3]


def _as_rows(phrases: list[bytes], numbers: dict[bytes, int]) -> Array:
    """Word numbers of shape (phrases, LONGEST_PHRASE), padded with 0."""
    words = b" |end| ".join([*phrases, b""]).split()
    flat = np.fromiter(map(numbers.__getitem__, words), np.uint16, len(words))
    lengths = np.diff(np.flatnonzero(flat == 0), prepend=-1) - 1
    rows = np.zeros((len(phrases), LONGEST_PHRASE), np.uint16)
    rows[np.arange(LONGEST_PHRASE) < lengths[:, None]] = flat[flat > 0]
    return rows


def _trie(phrases: Array, size: int) -> tuple[Array, dict[str, Array]]:
    """The node of each phrase, and the trie, which starts with `size` nodes for the words."""
    nodes = phrases[:, 0].astype(np.int32)
    parents, last_words = [np.zeros(size - 1, np.int32)], [np.arange(size, dtype=np.uint16)]
    for words in phrases.T[1:]:
        goes_on = words > 0
        keys = nodes[goes_on].astype(np.int64) << 16 | words[goes_on]
        level = np.sort(keys)
        level = level[run_starts(level)]
        nodes[goes_on] = size + np.searchsorted(level, keys).astype(np.int32)
        parents.append((level >> 16).astype(np.int32))
        last_words.append(level.astype(np.uint16))
        size += len(level)
    child_starts = 1 + starts_of(np.bincount(np.concatenate(parents), minlength=size))
    return nodes, {
        "last_words": np.concatenate(last_words),
        "child_starts": child_starts.astype(np.int32),
    }
