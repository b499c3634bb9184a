"""Checked examples from what users and plugins give: loose types and optional fields."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from harness.errors import HarnessError
from harness.protocol import Example

log = logging.getLogger(__name__)


def to_examples(
    records: Iterable[tuple[int, dict[str, Any]]], split: str, source: str, unit: str = "line"
) -> list[Example]:
    """The examples of numbered records. Messages name the source, the unit and the number."""
    reader = _Reader(unit)
    examples = []
    for number, record in records:
        try:
            examples.append(reader.example(record, number))
        except ValueError as error:
            raise HarnessError(f"{source}, {unit} {number}: {error}") from error
    unanswered = [reader.number_of[example.id] for example in examples if not example.references]
    # A split with no answers at all can still be replied to. One with holes is a mistake.
    if unanswered and len(unanswered) < len(examples) and split != "train":
        raise HarnessError(
            f'{source}, {unit} {unanswered[0]}: "response" is empty and there are no "references"'
        )
    if reader.inferred_groups:
        examples = reader.with_later_beginnings(examples)
        found = len({example.group for example in examples})
        log.info("%s: found %d conversations in %d examples", source, found, len(examples))
    return examples


class _Reader:
    """Turns the records of one split, in order, into examples."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self.number_of: dict[str, int] = {}
        self.inferred_groups = False
        # The latest line, and its group, for the hash of each history with its response.
        self._dialogues: dict[int, tuple[int, str]] = {}
        # The history that opened each inferred group.
        self._openers: dict[str, Sequence[str]] = {}
        # Lines repeat turns and facts many times over; one copy of each is kept.
        self._copies: dict[Any, Any] = {}

    def example(self, record: dict[str, Any], number: int) -> Example:
        _require_fields(record)
        example_id = _name(record, "id")
        if (first := self.number_of.setdefault(example_id, number)) != number:
            raise ValueError(f"the id {example_id!r} is already that of {self._unit} {first}")
        history = self._shared(_texts(record, "history"))
        references = _without_blanks(_texts(record, "references"))
        response = _response(record) or next(iter(references), "")
        return Example(
            id=example_id,
            history=history,
            facts=self._shared(_without_blanks(_texts(record, "facts"))),
            response=response,
            references=references or _without_blanks((response,)),
            gold_facts=self._shared(_without_blanks(_texts(record, "gold_facts"))),
            group=self._group(record, number, (*history, response)),
        )

    def _shared(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        if texts not in self._copies:
            texts = tuple(self._copies.setdefault(text, text) for text in texts)
        shared: tuple[str, ...] = self._copies.setdefault(texts, texts)
        return shared

    def _group(self, record: dict[str, Any], number: int, turns: tuple[str, ...]) -> str:
        """The line's own group, or that of the nearest earlier line which it continues."""
        *prefixes, whole = _prefix_hashes(turns)
        if record.get("group") not in (None, ""):
            group = _name(record, "group")
        else:
            self.inferred_groups = True
            if not (group := self._continued(prefixes)):
                group = f"conversation of {record['id']}"
                self._openers[group] = turns[:-1]
        self._dialogues[whole] = (number, group)
        return group

    def _continued(self, prefixes: Iterable[int]) -> str:
        """The group of the latest line so far whose history and response are one of these."""
        return max((self._dialogues.get(prefix, (0, "")) for prefix in prefixes), default=(0, ""))[
            1
        ]

    def with_later_beginnings(self, examples: list[Example]) -> list[Example]:
        """In a shuffled file, a line that continues no earlier one may continue a later one."""
        parents = {
            group: self._continued(_prefix_hashes(history))
            for group, history in self._openers.items()
        }

        def joined(example: Example) -> Example:
            group, passed = example.group, set()
            while parents.get(group) and group not in passed:
                passed.add(group)
                group = parents[group]
            return replace(example, group=group) if passed else example

        return list(map(joined, examples))


def _prefix_hashes(turns: Iterable[str]) -> Iterator[int]:
    """A hash of the first turn, one of the first two, and so on."""
    prefix = 0
    for turn in turns:
        prefix = hash((prefix, turn.strip()))
        yield prefix


def _require_fields(record: dict[str, Any]) -> None:
    answer = "references" if "references" in record else "response"
    if missing := [name for name in ("id", "history", "facts", answer) if name not in record]:
        raise ValueError(
            f"no {_quoted(missing)}; the line has {_quoted(list(record)) or 'nothing'}"
        )


def _name(record: dict[str, Any], field: str) -> str:
    value = record[field]
    if type(value) not in (str, int, float) or value == "" or value != value:  # the last is NaN
        raise ValueError(f'"{field}" must be a string or a number, not {value!r:.60}')
    return str(value)


def _response(record: dict[str, Any]) -> str:
    value = record.get("response")
    if isinstance(value, str | None):
        return value if value and not value.isspace() else ""
    hint = '; several answers go in "references"' if isinstance(value, list) else ""
    raise ValueError(f'"response" must be a string, not {value!r:.60}{hint}')


def _texts(record: dict[str, Any], field: str) -> tuple[str, ...]:
    value = record.get(field)
    if isinstance(value, str | None):
        return (value,) if value else ()
    for item in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(item, str):
            raise ValueError(f'"{field}" must be a string or a list of strings; found {item!r:.60}')
    return tuple(value)


def _without_blanks(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(str.strip, texts))


def _quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
