"""A synthetic corpus: a visitor asks about an invented town, and the answer is in the day's facts.

Every conversation draws its facts afresh, so what was true in training says nothing about a test
example. A system that ignores the facts gives the right answer once in twelve times.
"""

import random
import re
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from harness.protocol import Example

SIZES = {"train": 12_000, "valid": 200, "test": 300}
FACTS_PER_EXAMPLE = 5


def load(folder: Path, split: str) -> list[Example]:
    """The same examples every time. Nothing is read from `folder`."""
    draw = random.Random(f"demo {split}")
    return [_conversation(f"{split}-{number}", draw) for number in range(SIZES[split])]


def is_right(example: Example, reply: str) -> bool:
    """Whether the reply names the answer that the facts give, and no other answer."""
    return _answers_in(reply) == _answers_in(example.response)


@cache
def _phrases() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("demo.toml").read_text(encoding="utf-8"))


def _answers_in(text: str) -> set[str]:
    answers = {answer.lower() for topic in _phrases()["topic"] for answer in topic["answers"]}
    return answers.intersection(re.findall(r"\w+", text.lower()))


def _conversation(name: str, draw: random.Random) -> Example:
    phrases = _phrases()
    topics = draw.sample(phrases["topic"], FACTS_PER_EXAMPLE)
    answers = [draw.choice(topic["answers"]) for topic in topics]
    facts = [draw.choice(t["facts"]).format(a) for t, a in zip(topics, answers, strict=True)]
    asked = draw.randrange(FACTS_PER_EXAMPLE)
    replies = tuple(reply.format(answers[asked]) for reply in topics[asked]["replies"])
    return Example(
        id=name,
        history=(*draw.choice(phrases["openings"]), draw.choice(topics[asked]["questions"])),
        facts=tuple(facts),
        response=draw.choice(replies),
        references=replies,
        gold_facts=(facts[asked],),
        group=name,
    )
