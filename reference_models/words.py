"""The thesis's text preparation: from a string to words, and back."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import groupby

PLACEHOLDERS = ("<number>", "<link>", "<date>")

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR = r"(?: ?,? \d{4})"
_DIGIT = re.compile(r"\d")
_DATE = re.compile(
    rf"\b(?:\d{{1,4}}[/-]\d{{1,2}}[/-]\d{{1,4}}|{_DAY} {_MONTH}{_YEAR}?"
    rf"|{_MONTH} (?:\d{{4}}|{_DAY}{_YEAR}?))\b"
)
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*(?:(?:st|nd|rd|th|s)\b)?")
_LINK = re.compile(r"(?:https?://|\bwww\.)\S+|__url__")
_TAG = re.compile(r"</?[a-z][a-z0-9]*/?>", re.IGNORECASE)
_CLITIC = re.compile(r"(n't|'(?:s|m|re|ll|ve|d))\b")
_WORD = re.compile(
    r"n't\b|'(?:s|m|re|ll|ve|d)\b|[^\W\d_]+(?:['-][^\W\d_]+)*|[.,!?]|<(?:number|link|date)>"
)
_JOINS_LEFT = re.compile(r" (?=[.,!?]|(?:n't|'(?:s|m|re|ll|ve|d))\b)")


def split_words(text: str) -> list[str]:
    """Lower-case words and `. , ! ?`, with contractions split and immediate repeats collapsed."""
    text = text.lower().replace("’", "'")
    # The patterns are slow, and most texts need none of them.
    if "http" in text or "www." in text or "__url__" in text:
        text = _LINK.sub(" <link> ", text)
    if _DIGIT.search(text):
        text = _NUMBER.sub(" <number> ", _DATE.sub(" <date> ", text))
    if "'" in text:
        text = _CLITIC.sub(r" \1", text)
    return [word for word, _ in groupby(_WORD.findall(text))]


def fact_words(fact: str) -> list[str]:
    """The words of a fact, without its page's tags."""
    return split_words(_TAG.sub(" ", fact))


def join_words(words: Iterable[str]) -> str:
    """Natural text, with punctuation and contractions attached again."""
    return _JOINS_LEFT.sub("", " ".join(words))


@cache
def empty_words() -> frozenset[str]:
    """What says nothing about a topic: stop words, punctuation and placeholders."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    contraction_parts = ("n't", "'s", "'m", "'re", "'ll", "'ve", "'d", "ca", "wo", "did", "does")
    return frozenset((*ENGLISH_STOP_WORDS, *contraction_parts, *".,!?", *PLACEHOLDERS))
