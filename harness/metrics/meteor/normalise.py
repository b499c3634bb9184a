"""The tokens that METEOR's `-norm` makes of a text."""

import re
from collections.abc import Collection
from dataclasses import dataclass

_LETTER = (
    r"A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u017e\u0400-\u0527\u1d00-\u1d7f\ua640-\ua66e"
    r"\ua67e-\ua697"
)
# Each pass runs only if its mark is there. A hit uses up its context, as it does in the jar.
_PASSES = [
    (mark, re.compile(pattern), replacement)
    for mark, pattern, replacement in [
        ("", rf"[^{_LETTER}0-9\t-\r .,\-'`‘’]", r" \g<0> "),
        ("..", r"\.\.+", r" \g<0> "),
        (",", r"([^0-9]),([^0-9])", r"\1 , \2"),
        (",", r"([0-9]),([^0-9])", r"\1 , \2"),
        (",", r"([^0-9]),([0-9])", r"\1 , \2"),
        ("", r"[`‘’]", "'"),
        ("", r"[“”]|''", ' " '),
        ("–", r"–", "-"),
        ("--", r"--", "-"),
        ("-", rf"([{_LETTER}0-9.])-([{_LETTER}0-9])", r"\1 \2"),
        ("'", rf"([^{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
        ("'", rf"([^{_LETTER}0-9])'([{_LETTER}])", r"\1 ' \2"),
        ("'", rf"([{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
        ("'", rf"([{_LETTER}])'([{_LETTER}])", r"\1 '\2"),
        ("'", r"([0-9])'s", r"\1 's"),
    ]
]
_WORD = re.compile(r"[^ \t\n\r\f]+")
_HAS_LETTER = re.compile(f"[{_LETTER}]")
_WIDE_SPACE = re.compile(r"[\u00a0\u2000-\u200a\u202f\u205f\u3000]")
_CONTROLS = "".join(map(chr, range(0x21)))


@dataclass(frozen=True)
class Normaliser:
    general_prefixes: Collection[str]
    numeric_prefixes: Collection[str]

    def tokenise(self, text: str) -> list[str]:
        if text.isascii() and text.isalnum():
            return [text.lower()]
        text = f" {text} "
        for mark, pattern, replacement in _PASSES:
            if mark in text:
                text = pattern.sub(replacement, text)
        words = _WORD.findall(text)
        joined = " ".join(map(self._settle_final_dot, words, [*words[1:], " "]))
        lowered = _WIDE_SPACE.sub(" ", joined).strip(_CONTROLS).lower()
        return [token for token in lowered.split(" ") if token]

    def _settle_final_dot(self, word: str, following: str) -> str:
        if not word.endswith(".") or not word.strip("."):
            return word
        body = word[:-1]
        if "." in body and _HAS_LETTER.search(body):
            return body.replace(".", "")
        if body in self.general_prefixes or "a" <= following[0] <= "z":
            return word
        if body in self.numeric_prefixes and "0" <= following[0] <= "9":
            return word
        return body + " ."
