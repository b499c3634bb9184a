"""Texts that cannot be given a meaningful score in reasonable time."""

import logging
import re
from collections.abc import Sequence

from harness.errors import HarnessError

MAX_TOKENS = 20_000  # words and punctuation marks in one text
MAX_CHARACTERS = 200_000
MAX_WORD_CHARACTERS = 10_000  # without a space
MAX_ERASED_SHARE = 0.1
_NOTABLE_SHARE = 0.01  # English corpora have the odd line in another script

_TOKEN = re.compile(r"\w+|\S")
_KEPT_LETTER = re.compile(r"[a-zA-Z]")

logger = logging.getLogger(__name__)


def why_too_long(text: str) -> str | None:
    """The limit that a text is over, if any."""
    if len(text) <= MAX_WORD_CHARACTERS:
        return None
    if len(text) > MAX_CHARACTERS:
        return f"{len(text):,} characters, over the limit of {MAX_CHARACTERS:,}"
    if (tokens := len(_TOKEN.findall(text))) > MAX_TOKENS:
        return f"{tokens:,} words and punctuation marks, over the limit of {MAX_TOKENS:,}"
    if (longest := max(map(len, text.split()), default=0)) > MAX_WORD_CHARACTERS:
        return f"{longest:,} characters without a space, over the limit of {MAX_WORD_CHARACTERS:,}"
    return None


def check_survives_cleaning(texts: Sequence[str], what: str) -> None:
    """Stop if cleaning would erase many of the texts, and say so if it would erase some."""
    erased = [text for text in texts if not text.isascii() and _loses_most_letters(text)]
    if len(erased) <= _NOTABLE_SHARE * len(texts):
        return
    problem = (
        f"DSTC7's cleaning keeps no letters but a-z, and so erases most of {len(erased):,} of the "
        f"{len(texts):,} {what}, such as {erased[0][:40]!r}"
    )
    # Counting letters too keeps one ¯\_(ツ)_/¯ from stopping a handful of English replies.
    many_letters = _letters("".join(erased)) > _NOTABLE_SHARE * _letters("".join(texts))
    if len(erased) > MAX_ERASED_SHARE * len(texts) and many_letters:
        raise HarnessError(
            f"{problem}. Score with --no-clean (clean=False in Python; for dstc, leave out -c)."
        )
    logger.warning("%s. --no-clean would keep them.", problem)


def _loses_most_letters(text: str) -> bool:
    return 2 * len(_KEPT_LETTER.findall(text)) < _letters(text)


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))
