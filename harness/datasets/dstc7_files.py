"""DSTC7's key, submission and reference files, and its rule for choosing references."""

import logging
from collections import Counter
from collections.abc import Collection, Container, Iterable
from pathlib import Path
from typing import NamedTuple

from harness.datasets.download import Download, fetch
from harness.datasets.dstc7_corpus import CONVOS, QUOTED_CELL, UNDISCLOSED
from harness.errors import HarnessError
from harness.files import iter_lines
from harness.paths import data_dir

log = logging.getLogger(__name__)

N_REFS = 6
HUMAN_CELL = 1  # the reference that the organisers held out as the "Human" system's reply

REPOSITORY = (
    "https://raw.githubusercontent.com/mgalley/DSTC7-End-to-End-Conversation-Modeling/"
    "e2b50e535e10fc07c55946c20571ced972c6c059"
)
KEYS = Download(
    f"{REPOSITORY}/evaluation/src/keys/test.2k.txt",
    "test.2k.txt",
    sha256="9121fb797da67cea82cce3ba7ad23731837c102ac8ccddd22c1b35aeba27e875",
)


class ReferenceLine(NamedTuple):
    """One key's cells, each `score|text`."""

    place: str  # the file and line, for messages
    cells: list[str]

    def slots(self, n_refs: int = N_REFS, vshuman: int = HUMAN_CELL) -> tuple[str, ...]:
        """The texts that a reply is scored against. Repeats and empty texts count."""
        return tuple(map(self.text, slot_cells(len(self.cells), n_refs, vshuman)))

    def text(self, cell: int) -> str:
        """What lies between a cell's first bar and its second, as the official scorer has it."""
        pieces = self.cells[cell].split("|")
        if len(pieces) < 2:
            raise HarnessError(
                f"{self.place}: column {cell + 2} has no '|'. A reference file has a key and then "
                "cells of the form score|text; test.refs.txt is another file."
            )
        return pieces[1]


def slot_cells(n_cells: int, n_refs: int = N_REFS, vshuman: int = HUMAN_CELL) -> list[int]:
    """The cell that fills each slot: they go round, and the held-out cell yields to the next."""
    cells = (slot % n_cells for slot in range(n_refs))
    return [(cell + 1) % n_cells if cell == vshuman else cell for cell in cells]


def official_keys(folder: Path | None = None) -> Path:
    """The list of scored keys in DSTC7's data folder: the user's, or else a download."""
    folder = folder or data_dir() / "dstc7"
    supplied = folder / KEYS.filename
    return supplied if supplied.exists() else fetch(KEYS, folder)


def read_keys(path: Path) -> set[str]:
    """The keys of a file that has one on each line."""
    keys = set()
    for number, line in iter_lines(path):
        if "\t" in line.strip():
            raise HarnessError(f"{path}, line {number}: expected one key, found several columns")
        keys.add(line.strip())
    keys.discard("")
    if not keys:
        raise HarnessError(f"{path} lists no keys")
    return keys


def read_submission(path: Path, keys: Container[str] | None = None) -> dict[str, str]:
    """The reply to each wanted key, which is the last column of the key's last line."""
    lines = _last_lines(path, keys)
    for number, cells in lines.values():
        if not cells:
            raise HarnessError(f"{path}, line {number}: expected a key, a tab and a reply")
        if cells[-1].strip() == UNDISCLOSED:
            raise HarnessError(f"{path}, line {number}: no reply has replaced {UNDISCLOSED}")
    _check_columns(path, lines.values())
    if quoted := [number for number, cells in lines.values() if QUOTED_CELL.fullmatch(cells[-1])]:
        log.warning(
            "%s, line %d: the reply seems quoted as in CSV. Its quotes are scored as text.",
            *(path, min(quoted)),
        )
    return {key: cells[-1] for key, (_, cells) in lines.items()}


def _check_columns(path: Path, lines: Collection[tuple[int, list[str]]]) -> None:
    """A lost or a stray tab makes something else the last column, to be scored as the reply."""
    widths = {number: 1 + len(cells) for number, cells in lines}
    official = len(CONVOS)
    for usual, _ in Counter(widths.values()).most_common(1):
        if usual not in (2, official) and not any(cells[-1] for _, cells in lines):
            raise HarnessError(
                f"{path}: the last of its {usual} columns, which is the reply, is empty on every "
                "line. Remove the tab at the end of the lines."
            )
        short = [number for number, width in widths.items() if width == official - 1]
        if short and official in widths.values():
            raise HarnessError(
                f"{path}, line {min(short)}: {official - 1} columns where other lines have "
                f"{official}, so its context would be scored. An empty reply needs its tab too."
            )
        if odd := [number for number, width in widths.items() if width != usual]:
            log.warning(
                "%s: %d lines, such as line %d, do not have the usual %d columns. Only the last "
                "column is scored, so a reply cannot hold a tab.",
                *(path, len(odd), min(odd), usual),
            )


def read_references(path: Path, keys: Container[str] | None = None) -> dict[str, ReferenceLine]:
    """The last line of each wanted key that the file has."""
    lines = {}
    for key, (number, cells) in _last_lines(path, keys).items():
        if not cells:
            raise HarnessError(f"{path}, line {number}: no tab and reference follow the key")
        lines[key] = ReferenceLine(f"{path}, line {number}", cells)
    return lines


def read_slots(
    path: Path, keys: Iterable[str], n_refs: int = N_REFS, vshuman: int = HUMAN_CELL
) -> dict[str, tuple[str, ...]]:
    """The reference slots of every one of these keys."""
    wanted = dict.fromkeys(keys)
    lines = read_references(path, wanted)
    require_references(path, wanted, lines)
    return {key: lines[key].slots(n_refs, vshuman) for key in wanted}


def require_references(path: Path, keys: Collection[str], found: Container[str]) -> None:
    """Refuse a reference file that lacks a scored key."""
    if missing := [key for key in keys if key not in found]:
        raise HarnessError(
            f"{path} has no references for {len(missing):,} of the {len(keys):,} keys to be "
            f"scored, such as {min(missing)}"
        )


def _last_lines(path: Path, keys: Container[str] | None) -> dict[str, tuple[int, list[str]]]:
    lines, strays = {}, []
    for number, line in iter_lines(path):
        first, tab, rest = line.partition("\t")
        key = first.strip()
        if key and (keys is None or key in keys):
            lines[key] = number, rest.split("\t") if tab else []
        elif key and not tab:
            strays.append(number)
    if strays and lines:
        log.warning(
            "%s: ignoring %d lines that have no key and tab, such as line %d. A text cannot hold "
            "a line break.",
            *(path, len(strays), strays[0]),
        )
    return lines
