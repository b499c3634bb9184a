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
Continue the conversation with B's next turn. Be brief, and use the facts where they help.

Facts:
{facts}

Conversation:
{history}
B:"""

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]+)\}")
_PLACEHOLDERS = ("facts", "history", "last_turn")


def option(help: str, content: bool = False, **arguments: Any) -> Any:
    """A field of an options class. `content` says that its value may name an input file."""
    return field(metadata={"help": help, "content": content}, **arguments)


def require_positive(options: object, *names: str) -> None:
    """Refuse a number that is zero or less, by name."""
    for name in names:
        if getattr(options, name) <= 0:
            raise ValueError(f"{name} must be above 0")


@dataclass(frozen=True, kw_only=True)
class PromptOptions:
    """What is asked of a language model."""

    prompt: str = option(
        "a template with {facts}, {history} or {last_turn}, or a file that holds one",
        content=True,
        default=DEFAULT_TEMPLATE,
    )
    system_message: str = option("sent before the prompt, to chat models", default="")
    max_new_tokens: int = option("the longest reply", default=128)

    def messages(self, text: str) -> list[dict[str, str]]:
        """A filled template as a chat."""
        system = [{"role": "system", "content": self.system_message}] if self.system_message else []
        return [*system, {"role": "user", "content": text}]


class Fitted(NamedTuple):
    """A filled template within its limit."""

    text: str
    truncated: bool  # whether anything was left out
    last_turn_cut: bool  # whether even the last turn alone was too long


class Template:
    """Turns a prompt into the text for a model."""

    def __init__(self, text_or_path: str) -> None:
        is_text = _PLACEHOLDER.search(text_or_path)
        path = Path(text_or_path).expanduser()
        if not is_text and not os.path.isfile(path):  # noqa: PTH113 (Path's raises on long text)
            raise HarnessError(
                f"prompt: {text_or_path!r:.80} is neither a file nor a template with {{history}}"
            )
        self._text = text_or_path if is_text else "\n".join(read_lines(path)).rstrip("\n")
        self._names = set(_PLACEHOLDER.findall(self._text))
        source = "prompt" if is_text else text_or_path
        if unknown := self._names.difference(_PLACEHOLDERS):
            raise HarnessError(
                f"{source}: unknown placeholder {{{min(unknown)}}}; "
                "there are {facts}, {history} and {last_turn}"
            )
        if not self._names & {"history", "last_turn"}:
            raise HarnessError(f"{source}: the template needs {{history}} or {{last_turn}}")

    def fill(self, history: tuple[str, ...], facts: tuple[str, ...]) -> str:
        """One turn or fact a line. A spoke last, so the reply is B's."""
        turns = [
            f"{'BA'[(len(history) - position) % 2]}: {_one_line(turn)}"
            for position, turn in enumerate(history)
        ]
        values = {
            "facts": "\n".join(f"- {_one_line(fact)}" for fact in facts),
            "history": "\n".join(turns),
            "last_turn": _one_line(history[-1]) if history else "",
        }
        # One pass, so that braces in the data stay text.
        return _PLACEHOLDER.sub(lambda match: values[match[1]], self._text)

    def fit(self, prompt: Prompt, size_of: Callable[[str], int], limit: int) -> Fitted:
        """The fullest text whose size is within the limit. The last facts and oldest turns go."""
        history = prompt.history if "history" in self._names else prompt.history[-1:]
        facts = prompt.facts if "facts" in self._names else ()
        steps = list(_growth(history, facts))

        def text_at(step: _Step) -> str:
            return self.fill(history[-step.turns :], facts[: step.facts])

        def too_long(step: _Step) -> bool:
            return size_of(text_at(step)) > limit

        # Measuring is slow and a page may be huge, so the search starts from a generous guess.
        end = max(1, bisect_right(steps, 6 * limit, key=lambda step: step.characters))
        while not too_long(steps[end - 1]):
            if end == len(steps):
                return Fitted(text_at(steps[-1]), truncated=False, last_turn_cut=False)
            end = min(2 * end, len(steps))
        if fitting := bisect_left(steps, True, hi=end - 1, key=too_long):
            return Fitted(text_at(steps[fitting - 1]), truncated=True, last_turn_cut=False)
        return self._end_of_turn("".join(history[-1:]), size_of, limit)

    def _end_of_turn(self, turn: str, size_of: Callable[[str], int], limit: int) -> Fitted:
        def fits(start: int) -> bool:
            return size_of(self.fill((turn[start:],), ())) <= limit

        start = bisect_left(range(len(turn)), True, key=fits)
        if start == len(turn):
            raise HarnessError(
                f"the template alone fills the {limit} allowed for a prompt; raise the limit"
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
