"""DSTC7's convos and facts files, which run to gigabytes: only their offsets stay in memory."""

import codecs
import logging
import re
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import overload

from harness.errors import HarnessError
from harness.protocol import Example

log = logging.getLogger(__name__)

UNDISCLOSED = "__UNDISCLOSED__"
CONVOS = ("hash", "subreddit", "conversation", "score", "turn", "context", "response")
FACTS = ("hash", "subreddit", "conversation", "domain", "fact")
# A cell as a CSV writer quotes it. The real text is tokenised, so its quotes stand apart.
QUOTED_CELL = re.compile(r'"(?:[^"]*"")+[^"]*"')


def iter_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[int, int, list[str]]]:
    """The first byte, end byte and cells of each row, checked against the file's columns."""
    try:
        with path.open("rb") as file:
            end = file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
            for number, line in enumerate(file, 1):
                start, end = end, end + len(line)
                if line.isspace():
                    continue
                try:
                    cells = _checked_cells(line, columns)
                except ValueError as error:
                    raise HarnessError(f"{path}, line {number}: {error}") from error
                yield start, end, cells
    except OSError as error:
        raise HarnessError(f"cannot read {path}: {error.strerror}") from error


def _checked_cells(line: bytes, columns: Sequence[str]) -> list[str]:
    try:
        cells = _cells(line)
    except UnicodeDecodeError:
        raise ValueError("this is not UTF-8 text") from None
    if len(cells) != len(columns):
        hint = "; lines must end in LF or CRLF" if b"\r" in line.rstrip() else ""
        raise ValueError(
            f"found {len(cells)} tab-separated columns, "
            f"expected {len(columns)} ({', '.join(columns)}){hint}"
        )
    if line.startswith(b'"') or (b'""' in line and any(map(QUOTED_CELL.fullmatch, cells))):
        raise ValueError("cells are quoted as in CSV, which DSTC7's are not; save without quoting")
    return cells


def to_example(row: list[str], facts: tuple[str, ...]) -> Example:
    """The example of one convos row. An undisclosed response is no response."""
    key, _, conversation, _, _, context, response = row
    turns = context.split(" EOS ")
    history = tuple(turns[1:] if turns[0] == "START" else turns)
    if response.strip() == UNDISCLOSED:
        return Example(key, history, facts, response="", group=conversation)
    return Example(key, history, facts, response, references=(response,), group=conversation)


class Pages:
    """The facts of each conversation's web page, read when they are asked for."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._spans: dict[str, list[list[int]]] = {}  # runs of rows, as [first byte, end byte]
        self._last: tuple[str | None, tuple[str, ...]] = (None, ())
        current, span = None, [0, 0]
        for start, end, cells in iter_rows(path, FACTS):
            if cells[2] != current:
                current, span = cells[2], [start, end]
                self._spans.setdefault(current, []).append(span)
            span[1] = end

    def note_missing(self, conversations: Collection[str]) -> None:
        """Some pages are missing from any build. Most are if the file is another split's."""
        missing = sum(conversation not in self._spans for conversation in conversations)
        if 2 * missing > len(conversations):
            log.warning(
                "%s has no facts for %d of the %d conversations.",
                *(self._path, missing, len(conversations)),
            )

    def facts(self, conversation: str) -> tuple[str, ...]:
        """In page order. Successive calls for one conversation share one tuple."""
        last = self._last
        if last[0] != conversation:
            last = self._last = (conversation, tuple(self._read(conversation)))
        return last[1]

    def _read(self, conversation: str) -> list[str]:
        rows = []
        with self._path.open("rb") as file:
            for start, end in self._spans.get(conversation, ()):
                file.seek(start)
                rows += file.read(end - start).decode().split("\n")
        facts = (row.rpartition("\t")[2].rstrip("\r") for row in rows)
        return list(filter(str.strip, facts))


class Corpus(Sequence[Example]):
    """A split's examples, conversation by conversation, so that one pass reads each page once."""

    def __init__(self, convos: Path, pages: Pages, drop_repeats: bool) -> None:
        self._path = convos
        self._pages = pages
        starts: dict[str, array[int]] = defaultdict(lambda: array("Q"))
        seen: set[str] = set()
        for start, _, cells in iter_rows(convos, CONVOS):
            if cells[0] not in seen:
                starts[cells[2]].append(start)
                if drop_repeats:
                    seen.add(cells[0])
        pages.note_missing(starts)
        self._starts = array("Q", chain.from_iterable(starts.values()))

    def __len__(self) -> int:
        return len(self._starts)

    @overload
    def __getitem__(self, index: int) -> Example: ...
    @overload
    def __getitem__(self, index: slice) -> list[Example]: ...
    def __getitem__(self, index: int | slice) -> Example | list[Example]:
        if isinstance(index, slice):
            return list(self._read(self._starts[index]))
        [example] = self._read([self._starts[index]])
        return example

    def __iter__(self) -> Iterator[Example]:
        return self._read(self._starts)

    def _read(self, starts: Sequence[int]) -> Iterator[Example]:
        with self._path.open("rb") as file:
            for start in starts:
                file.seek(start)
                row = _cells(file.readline())
                yield to_example(row, self._pages.facts(row[2]))


def _cells(line: bytes) -> list[str]:
    return line.decode().rstrip("\r\n").split("\t")
