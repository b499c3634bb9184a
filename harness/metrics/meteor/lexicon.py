"""What METEOR knows about a token: its identity, stem, synonyms and place among the phrases."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import Stemmer

from harness.errors import HarnessError
from harness.metrics.arrays import Array, Ragged, starts_of
from harness.metrics.cache import number_words, unpack_words
from harness.metrics.meteor.index import Index, load_index
from harness.metrics.meteor.normalise import Normaliser

# WordNet's rules for base forms. The first that gives a headword wins.
_SUFFIX_RULES = [
    *[("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh")],
    *[("men", "man"), ("ies", "y"), ("es", ""), ("ed", "e"), ("ed", ""), ("ing", "e")],
    *[("ing", ""), ("er", ""), ("est", ""), ("er", "e"), ("est", "e")],
]
_SUFFIXES = tuple(suffix for suffix, _ in _SUFFIX_RULES)


class Words(NamedTuple):
    """One entry per token of a vocabulary."""

    hashes: Array  # the jar compares hashes, so "do" equals "f1"
    stem_hashes: Array
    is_function: Array
    phrase_words: Array  # the token's number in the trie, or 0
    synset_starts: Array
    synsets: Array

    def extend(self, more: "Words") -> "Words":
        more = more._replace(synset_starts=more.synset_starts[1:] + len(self.synsets))
        return Words(*map(np.concatenate, zip(self, more, strict=True)))


class Lexicon:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.normaliser = Normaliser(
            set(unpack_words(index.general_prefixes)), set(unpack_words(index.numeric_prefixes))
        )
        self.synset_count = int(index.synsets.max()) + 1
        self._function_words = set(unpack_words(index.function_words))
        self._phrase_words = number_words(index.phrase_words)
        self._headwords = number_words(index.headwords)
        self._irregular: dict[str, list[int]] = defaultdict(list)
        forms = unpack_words(index.irregular_forms)
        for form, base in zip(forms, index.irregular_bases.tolist(), strict=True):
            self._irregular[form].append(base)

    def describe(self, tokens: Sequence[str]) -> Words:
        synsets = self._synsets(tokens)
        return Words(
            hashes=_java_hashes(tokens),
            stem_hashes=_java_hashes(_stemmer().stemWords(tokens)),
            is_function=np.array([token in self._function_words for token in tokens], bool),
            phrase_words=np.array([self._phrase_words.get(t, 0) for t in tokens], np.uint16),
            synset_starts=synsets.starts,
            synsets=synsets.values,
        )

    def _synsets(self, tokens: Sequence[str]) -> Ragged:
        forms = [[self._headwords.get(token, -1), *self._bases(token)] for token in tokens]
        headwords = np.array([headword for each in forms for headword in each], np.int64)
        owners = np.repeat(np.arange(len(tokens)), [len(each) for each in forms])
        known = headwords >= 0
        found = Ragged(self.index.synsets, self.index.synset_starts).take(headwords[known])
        sizes = np.bincount(owners[known], found.lengths, len(tokens)).astype(np.int64)
        return Ragged(found.values, starts_of(sizes))

    def _bases(self, token: str) -> Sequence[int]:
        if token in self._irregular:
            return self._irregular[token]
        if token.endswith(_SUFFIXES) and len(token) > 2 and not token.endswith("ss"):
            for suffix, replacement in _SUFFIX_RULES:
                if token.endswith(suffix):
                    base = token.removesuffix(suffix) + replacement
                    if base in self._headwords:
                        return [self._headwords[base]]
        return ()


@cache
def load_lexicon() -> Lexicon:
    if _stemmer().stemWord("evening") != "even":
        raise HarnessError("METEOR 1.5 needs the stems of Snowball 2: pip install 'PyStemmer<3'")
    return Lexicon(load_index())


def _stemmer() -> Stemmer.Stemmer:
    return Stemmer.Stemmer("english", maxCacheSize=0)  # one cannot be shared between threads


def _java_hashes(tokens: Sequence[str]) -> Array:
    """Java's `String.hashCode`: the UTF-16 units as the digits of a number in base 31."""
    units = np.frombuffer(" ".join([*tokens, ""]).encode("utf-16-le"), "<u2")
    ends = np.flatnonzero(units == ord(" "))
    lengths = np.diff(ends, prepend=-1)
    powers = np.full(lengths.max(initial=2), 31, np.uint32)
    powers[1] = 1
    powers[1:] = np.cumprod(powers[1:], dtype=np.uint32)
    powers[0] = 0  # for the space
    terms = units * powers[np.repeat(ends, lengths) - np.arange(len(units))]
    return np.add.reduceat(terms, ends - lengths + 1, dtype=np.uint32)
