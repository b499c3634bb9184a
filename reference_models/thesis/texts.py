"""The words of a history and of a response, cut to length."""

from collections.abc import Sequence
from functools import lru_cache

from reference_models.thesis.options import WordModelOptions
from reference_models.words import split_words

# A turn recurs in the history of every later one.
_turn_words = lru_cache(maxsize=4096)(split_words)


def cut_words(turns: Sequence[str], options: WordModelOptions) -> list[str]:
    """The first or last `max_words` of the turns. Turns beyond those are not even split."""
    limit, from_end = options.max_words, options.keep == "last"
    words: list[str] = []
    for turn in reversed(turns) if from_end else turns:
        words = _turn_words(turn) + words if from_end else words + _turn_words(turn)
        if len(words) >= limit:
            break
    return words[-limit:] if from_end else words[:limit]
