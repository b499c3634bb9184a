"""The training pairs, prepared in one pass and held compactly."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple, overload

import numpy as np

from reference_models.dialogue import Example
from reference_models.thesis.fact_choice import ChosenFact, FactChooser
from reference_models.thesis.options import WordModelOptions
from reference_models.thesis.texts import cut_words
from reference_models.thesis.vocabulary import SPECIALS, UNKNOWN, Vocabulary

_CHUNK = 1 << 22  # words renumbered at a time, to avoid a second copy of the corpus


class Pair(NamedTuple):
    source: list[int]
    facts: list[ChosenFact]
    target: list[int]


class _Ragged:
    """Lists of numbers, end to end."""

    def __init__(self) -> None:
        self.values = array("i")
        self.ends = array("q", [0])

    def append(self, values: list[int]) -> None:
        self.values.fromlist(values)
        self.ends.append(len(self.values))

    def __getitem__(self, index: int) -> list[int]:
        return self.values[self.ends[index] : self.ends[index + 1]].tolist()


class Corpus(Sequence[Pair]):
    """The vocabulary of a training split, and its pairs that are long enough, with their facts."""

    def __init__(
        self,
        examples: Sequence[Example],
        options: WordModelOptions,
        chooser: FactChooser | None = None,
        progress: Callable[[int], None] = lambda done: None,
    ) -> None:
        self._texts = _Ragged()  # source, target, source, target...
        self._fact_numbers = _Ragged()
        words: dict[str, int] = defaultdict(count().__next__)
        facts: dict[ChosenFact, int] = defaultdict(count().__next__)
        for done, example in enumerate(examples, start=1):
            source = cut_words(example.history, options)
            target = cut_words([example.response], options)
            if min(len(source), len(target)) >= options.min_words:
                self._texts.append([words[word] for word in source])
                self._texts.append([words[word] for word in target])
                chosen = chooser.choose(example.facts, source) if chooser else []
                self._fact_numbers.append([facts[fact] for fact in chosen])
            if done % 1000 == 0 or done == len(examples):
                progress(done)
        self._facts = list(facts)
        self.vocabulary = self._keep_frequent(list(words), options.vocabulary_size)

    def _keep_frequent(self, words: list[str], size: int) -> Vocabulary:
        """Choose the vocabulary, and renumber the texts by it."""
        numbers = np.frombuffer(self._texts.values, np.int32)
        chunks = [numbers[start : start + _CHUNK] for start in range(0, len(numbers), _CHUNK)]
        counts = np.zeros(len(words), np.int64)
        for chunk in chunks:
            counts += np.bincount(chunk, minlength=len(words))
        ranked = (words[index] for index in np.argsort(-counts, kind="stable"))
        vocabulary = Vocabulary([*SPECIALS, *[w for w in ranked if w not in SPECIALS][:size]])
        new_numbers = np.array(vocabulary.encode(words) or [UNKNOWN], np.int32)
        for chunk in chunks:
            chunk[:] = new_numbers[chunk]
        return vocabulary

    def __len__(self) -> int:
        return len(self._fact_numbers.ends) - 1

    @overload
    def __getitem__(self, index: int) -> Pair: ...
    @overload
    def __getitem__(self, index: slice) -> list[Pair]: ...
    def __getitem__(self, index: int | slice) -> Pair | list[Pair]:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[i] for i in at]
        facts = [self._facts[number] for number in self._fact_numbers[at]]
        return Pair(self._texts[2 * at], facts, self._texts[2 * at + 1])
