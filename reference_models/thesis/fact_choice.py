"""Which facts, and which of their words, an example takes vectors from."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from reference_models.retrieval import FactIndex
from reference_models.thesis.options import FusionOptions, Scheme2Options
from reference_models.words import fact_words

WHOLE_FACT = ""  # in place of a keyword, it asks for the fact's [CLS] vector
INDEXED_PAGES = 128


class ChosenFact(NamedTuple):
    text: str  # its prepared words, joined by spaces
    keywords: tuple[str, ...]


class FactChooser:
    def __init__(self, options: FusionOptions, words_seen: Callable[[Sequence[str]], int]) -> None:
        """`words_seen` says how many of a fact's words fit into the encoder."""
        self.options, self.words_seen = options, words_seen
        self._page = lru_cache(INDEXED_PAGES)(self._index)

    def choose(self, facts: Sequence[str], source: Sequence[str]) -> list[ChosenFact]:
        """The best facts for a source, the first repeated if there are too few."""
        index, chosen = self._page(tuple(facts))
        best = index.best(source, self.options.facts, self.options.retrieval)
        for position in best:
            if position not in chosen:
                chosen[position] = self._describe(index, index.facts[position])
        return [chosen[i] for i in best + best[:1] * (self.options.facts - len(best))]

    def _index(self, facts: tuple[str, ...]) -> tuple[FactIndex, dict[int, ChosenFact]]:
        # One string per distinct word keeps a page of 10,000 facts small.
        shared: dict[str, str] = {}
        prepared = [
            tuple(map(shared.setdefault, words, words)) for words in map(fact_words, facts) if words
        ]
        long_enough = [words for words in prepared if len(words) >= self.options.min_words]
        return FactIndex(long_enough or prepared), {}

    def _describe(self, index: FactIndex, words: Sequence[str]) -> ChosenFact:
        keywords = [WHOLE_FACT]
        if isinstance(self.options, Scheme2Options):
            keywords = index.keywords(words, self.options.keywords, among=self.words_seen(words))
        return ChosenFact(" ".join(words), tuple(keywords))
