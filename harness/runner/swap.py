"""`--swap-facts`: give each prompt facts that have nothing to do with it."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from harness.errors import HarnessError
from harness.protocol import Example
from harness.runner.schedule import conversation

Page = tuple[str, ...]  # one example's facts
_DRAWS = 50


def with_unrelated_facts(examples: Sequence[Example], split: Sequence[Example]) -> list[Example]:
    """The examples, each with the facts of an example of the split that is on another subject.

    The draw depends on the split and the id alone, so every system and seed meets the same swap.
    """
    pages, subjects = _subjects(split)
    if len(set(subjects.values())) < 2:
        raise HarnessError(
            "--swap-facts needs conversations that have different facts, and this split has none"
        )
    own_facts: dict[int, set[str]] = defaultdict(set)
    for page in pages:
        own_facts[subjects[page]].update(page)
    # A placeholder that most subjects have, such as "no fact used", relates none of them.
    spread = Counter(fact for facts in own_facts.values() for fact in facts)
    everywhere = {fact for fact, count in spread.items() if count > max(1, len(own_facts) / 2)}
    for facts in own_facts.values():
        facts -= everywhere

    def swap(example: Example) -> Example:
        if not example.facts:
            return example
        subject = subjects[example.facts]
        draw = random.Random(ascii(example.id))
        drawn = [pages[int(draw.random() * len(pages))] for _ in range(_DRAWS)]
        others = [page for page in drawn if subjects[page] != subject]
        others = others or [page for page in pages if subjects[page] != subject]
        shared = own_facts[subject].intersection
        unrelated = next((page for page in others if not shared(page)), None)
        return replace(example, facts=unrelated or min(others, key=lambda p: len(shared(p))))

    return [swap(example) for example in examples]


def _subjects(split: Sequence[Example]) -> tuple[list[Page], dict[Page, int]]:
    """The distinct pages, and a number for each that pages on one subject share.

    Pages that one conversation moves through are on one subject, and so are pages linked by a
    chain of conversations: the sections of a film share no sentence, yet are not unrelated.
    """
    numbers: dict[Page, int] = {}
    first_page: dict[Hashable, int] = {}
    parents: list[int] = []

    def root(number: int) -> int:
        while parents[number] != number:
            parents[number] = number = parents[parents[number]]
        return number

    for example in split:
        if example.facts:
            number = numbers.setdefault(example.facts, len(numbers))
            if number == len(parents):
                parents.append(number)
            parents[root(number)] = root(first_page.setdefault(conversation(example), number))
    return list(numbers), {page: root(number) for page, number in numbers.items()}
