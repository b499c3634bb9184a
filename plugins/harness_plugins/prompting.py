"""The prompt that `hf` and `openai` share: its options, its template, and making it fit."""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import HarnessError
from harness.files import read_lines
from harness.protocol import Prompt

DEFAULT_TEMPLATE = """\
Reply to the other person in one or two sentences. Use these facts where they help.

Facts:
{facts}"""
# What follows a template that does not place the turns itself, for a model that has no chat.
TRANSCRIPT = "\n\nConversation:\n{history}\nB:"
# Many chat models require the first message after the system's to be the user's.
OPENER = "(Your turn.)"

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]+)\}")
_PLACEHOLDERS = ("facts", "history", "last_turn")

Messages = list[dict[str, str]]  # each has a role and a content


def option(help: str, content: bool = False, replies: bool = True, **arguments: Any) -> Any:
    """A field of an options class.

    `content` says that its value may name an input file, and `replies` that it can move a reply.
    """
    return field(metadata={"help": help, "content": content, "replies": replies}, **arguments)


def require_positive(options: object, *names: str) -> None:
    """Refuse a number that is zero or less, by name."""
    for name in names:
        if getattr(options, name) <= 0:
            raise ValueError(f"{name} must be above 0")


@dataclass(frozen=True, kw_only=True)
class PromptOptions:
    """What is asked of a language model."""

    prompt: str = option(
        "a template, which may use {facts}, {history} and {last_turn}, or a file that holds one",
        content=True,
        default=DEFAULT_TEMPLATE,
    )
    max_new_tokens: int = option("the longest reply", default=128)


def read_template(text_or_path: str) -> str:
    """The text of the `prompt` option, checked."""
    text, source = text_or_path, "prompt"
    if not _PLACEHOLDER.search(text) and _names_a_file(text):
        text, source = "\n".join(read_lines(Path(text).expanduser())).rstrip(), text
    if unknown := set(_PLACEHOLDER.findall(text)).difference(_PLACEHOLDERS):
        raise HarnessError(
            f"{source}: unknown placeholder {{{min(unknown)}}}; "
            "there are {facts}, {history} and {last_turn}"
        )
    if not text.strip():
        raise HarnessError(f"{source}: the template is empty")
    return text


def _names_a_file(text: str) -> bool:
    """True of a mistyped path too, which must not reach the model as its instructions."""
    return len(text.split()) == 1 or bool(re.search(r"\.\w+$", text)) or os.path.isfile(text)  # noqa: PTH113


class Fitted(NamedTuple):
    """A filled template within its limit."""

    messages: Messages
    truncated: bool  # whether anything was left out
    last_turn_cut: bool  # whether even the last turn alone was too long


class Template:
    """Turns a prompt into messages for a model.

    A template with {history} or {last_turn} becomes one message. Any other is the system message
    of a chat whose further messages are the turns, or else the heading of a transcript.
    """

    def __init__(self, text: str, chat: bool) -> None:
        places_turns = "{history}" in text or "{last_turn}" in text
        self._text = text if places_turns or chat else text + TRANSCRIPT
        self._turns_as_messages = chat and not places_turns

    def fill(self, history: tuple[str, ...], facts: tuple[str, ...]) -> Messages:
        """In the text, each turn or fact takes one line. A spoke last, so the reply is B's."""
        theirs = [(len(history) - position) % 2 for position in range(len(history))]
        turns = list(zip(theirs, history, strict=True))
        values = {
            "facts": "\n".join(f"- {_one_line(fact)}" for fact in facts),
            "history": "\n".join(f"{'BA'[who]}: {_one_line(turn)}" for who, turn in turns),
            "last_turn": _one_line(history[-1]) if history else "",
        }
        # One pass, so that braces in the data stay text.
        text = _PLACEHOLDER.sub(lambda match: values[match[1]], self._text)
        if not self._turns_as_messages:
            return [{"role": "user", "content": text}]
        if len(turns) % 2 == 0:
            turns.insert(0, (1, OPENER))
        chat = [{"role": "user" if who else "assistant", "content": turn} for who, turn in turns]
        return [{"role": "system", "content": text}, *chat]

    def fit(self, prompt: Prompt, size_of: Callable[[Messages], int], limit: int) -> Fitted:
        """The fullest messages within the limit. The last facts and the oldest turns go first."""
        shows_history = self._turns_as_messages or "{history}" in self._text
        history = prompt.history if shows_history else prompt.history[-1:]
        facts = prompt.facts if "{facts}" in self._text else ()
        steps = list(_growth(history, facts))

        def filled(step: _Step) -> Messages:
            return self.fill(history[-step.turns :], facts[: step.facts])

        def too_long(step: _Step) -> bool:
            return size_of(filled(step)) > limit

        # Measuring is slow and a page may be huge, so the search starts from a generous guess.
        end = max(1, bisect_right(steps, 6 * limit, key=lambda step: step.characters))
        while not too_long(steps[end - 1]):
            if end == len(steps):
                return Fitted(filled(steps[-1]), truncated=False, last_turn_cut=False)
            end = min(2 * end, len(steps))
        if fitting := bisect_left(steps, True, hi=end - 1, key=too_long):
            return Fitted(filled(steps[fitting - 1]), truncated=True, last_turn_cut=False)
        return self._end_of_turn("".join(history[-1:]), size_of, limit)

    def _end_of_turn(self, turn: str, size_of: Callable[[Messages], int], limit: int) -> Fitted:
        def fits(start: int) -> bool:
            return size_of(self.fill((turn[start:],), ())) <= limit

        start = bisect_left(range(len(turn)), True, key=fits)
        if start == len(turn):
            raise HarnessError(
                f"the template alone fills a prompt's limit of {limit}; shorten it or raise that"
            )
        return Fitted(self.fill((turn[start:],), ()), truncated=True, last_turn_cut=True)


class _Step(NamedTuple):
    turns: int  # how many of the latest
    facts: int  # how many of the first
    characters: int


def _growth(history: tuple[str, ...], facts: tuple[str, ...]) -> Iterator[_Step]:
    """From the last turn alone to everything, adding to whichever part is shorter so far."""
    turns, kept = min(1, len(history)), 0
    turn_characters, fact_characters = sum(map(len, history[-1:])), 0
    while True:
        yield _Step(turns, kept, turn_characters + fact_characters)
        if turns < len(history) and (kept == len(facts) or turn_characters <= fact_characters):
            turns += 1
            turn_characters += len(history[-turns])
        elif kept < len(facts):
            fact_characters += len(facts[kept])
            kept += 1
        else:
            return


def _one_line(text: str) -> str:
    return " ".join(text.split())
