"""Replies and references that are matched by position: text files and Python lists."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.errors import HarnessError
from harness.files import read_lines
from harness.metrics.guards import why_too_long
from harness.protocol import Example

# A key with a digit in it and a tab, or the seven columns of a DSTC7 submission.
_KEYED = re.compile(r"[^\s\d]*\d\S*\t|\S+(\t[^\t]*){6}$")
_LINES_TO_JUDGE_BY = 50


class AlignedFiles:
    """Reference files, and optionally a file of conversation labels, with one example a line."""

    def __init__(self, references: Sequence[Path], groups: Path | None = None) -> None:
        self._first = references[0]
        first = _read_texts(self._first)
        self._size = len(first)
        if not first:
            raise HarnessError(f"{self._first} is empty")
        rows = list(zip(first, *map(self.read, references[1:]), strict=True))
        for number, row in enumerate(rows, 1):
            if not any(map(str.strip, row)):
                raise HarnessError(
                    f"{', '.join(map(str, references))}, line {number}: no reference, since the "
                    "line is blank. Every example needs at least one."
                )
        self.examples = examples_from(rows, self._labels(groups) if groups else None)

    def _labels(self, path: Path) -> list[str]:
        labels = [line.strip() for line in read_lines(path) if line.strip()]
        if len(labels) != self._size:
            raise HarnessError(
                f"{path} has {len(labels):,} labels, but {self._first} has {self._size:,} lines. "
                "Each example needs the label of its conversation."
            )
        return labels

    def read(self, path: Path) -> list[str]:
        """The lines of a file that must have one for each example."""
        lines = _read_texts(path)
        if len(lines) != self._size:
            raise HarnessError(
                f"{path} has {len(lines):,} lines, but {self._first} has {self._size:,}. "
                "Each line is one example, a blank one too."
            )
        return lines


def _read_texts(path: Path) -> list[str]:
    lines = read_lines(path)
    sample = [line for line in lines[:_LINES_TO_JUDGE_BY] if line.strip()]
    if 2 * sum(map(_is_json_object, sample)) > len(sample):
        raise HarnessError(
            f"{path} is JSON Lines, and --refs goes with plain text, one example a line. "
            "Use: harness score REPLIES.jsonl --dataset DATASET"
        )
    if looks_like_submission(sample):
        raise HarnessError(
            f"{path} has a key and a tab on its lines, and --refs goes with plain text, one "
            "example a line. For DSTC7's files use: harness dstc SUBMISSION -g REFS -k KEYS"
        )
    for number, line in enumerate(lines, 1):
        if reason := why_too_long(line):
            raise HarnessError(f"{path}, line {number}: {reason}")
    return lines


def looks_like_submission(lines: Sequence[str]) -> bool:
    """Whether most of these lines are tab-separated cells that start with a key."""
    return 2 * sum("\t" in line and bool(_KEYED.match(line)) for line in lines) > len(lines)


def _is_json_object(line: str) -> bool:
    try:
        return line.lstrip().startswith("{") and bool(json.loads(line))
    except (ValueError, RecursionError):
        return False


def examples_from(
    references: Iterable[Iterable[str]],
    groups: Iterable[object] | None = None,
    gold_facts: Iterable[Iterable[str]] | None = None,
) -> list[Example]:
    """Examples numbered from 1. A blank reference is padding, and is dropped."""
    rows = _lists_of_texts(references, "references")
    labels = [""] * len(rows) if groups is None else list(map(_label, as_list(groups, "groups")))
    facts = [()] * len(rows) if gold_facts is None else _lists_of_texts(gold_facts, "gold_facts")
    for what, given in (("groups", labels), ("lists of gold facts", facts)):
        if len(given) != len(rows):
            raise HarnessError(f"{len(given)} {what} for {len(rows)} lists of references")
    return [
        Example(str(number), (), gold, row[0] if row else "", row, gold, label)
        for number, (row, label, gold) in enumerate(zip(rows, labels, facts, strict=True), 1)
    ]


def _label(group: object) -> str:
    """None and NaN, a data frame's gaps, name no conversation: their examples stand alone."""
    return "" if group is None or (isinstance(group, float) and math.isnan(group)) else str(group)


def _lists_of_texts(lists: Iterable[Iterable[str]], what: str) -> list[tuple[str, ...]]:
    return [
        tuple(filter(str.strip, as_texts(texts, f"{what}[{position}]")))
        for position, texts in enumerate(as_list(lists, what))
    ]


def as_texts(texts: Iterable[str], what: str) -> list[str]:
    """A caller's list of strings, checked."""
    checked = as_list(texts, what)
    for position, text in enumerate(checked):
        if not isinstance(text, str):
            raise HarnessError(f"{what}[{position}] must be a string, not {text!r:.60}")
    return checked


def as_list(values: Iterable[Any], what: str) -> list[Any]:
    """A caller's list. Strings, mappings and sets are iterable too, but never what is meant."""
    if type(values) in (list, tuple):
        return list(values)
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise HarnessError(f"{what} must be a list, not {type(values).__name__} ({values!r:.60})")
    return list(values)
