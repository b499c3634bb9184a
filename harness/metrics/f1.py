"""Unigram F1 of two texts, as ParlAI defines it. Needs only the standard library."""

import re
import string
from collections import Counter

_PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def f1_tokens(text: str) -> list[str]:
    """Lower-cased words, without punctuation and articles."""
    text = text.lower()
    if len(text) > 3 and text.isalpha():  # a single word, and no article
        return [text]
    return _ARTICLE.sub(" ", text.translate(_PUNCTUATION)).split()


def unigram_f1(hypothesis: str, reference: str) -> float:
    """The harmonic mean of word precision and recall; 0 when no word is shared."""
    ours, theirs = Counter(f1_tokens(hypothesis)), Counter(f1_tokens(reference))
    shared = (ours & theirs).total()
    return 2 * shared / (ours.total() + theirs.total()) if shared else 0.0
