"""The facts that the selector gets to see."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from reference_models.dialogue import Example, Prompt
from reference_models.knowledgpt.formulas import Similarity, pseudo_label
from reference_models.knowledgpt.options import KnowledGptOptions
from reference_models.retrieval import FactIndex
from reference_models.words import fact_words, split_words


@dataclass(frozen=True)
class Candidates:
    history: Sequence[str]
    facts: Sequence[str]
    response: str = ""
    label: Sequence[int] = ()  # positions in `facts`

    @property
    def labelled_facts(self) -> list[str]:
        return [self.facts[index] for index in self.label]


def for_prompt(prompt: Prompt, options: KnowledGptOptions) -> Candidates:
    """The distinct facts in their order; of too many, those that tf-idf ranks best."""
    facts = tuple(dict.fromkeys(prompt.facts))
    if len(facts) > options.candidates:
        query = split_words(" ".join(prompt.history[-options.history_turns :]))
        facts = tuple(facts[i] for i in sorted(_index(facts).best(query, options.candidates)))
    return Candidates(prompt.history, facts)


def for_training(
    example: Example, options: KnowledGptOptions, similarity: Similarity, seed: int
) -> Candidates:
    """The pseudo-label among a sample of the other facts, still in their order."""
    facts = for_prompt(example, options).facts
    label = pseudo_label(facts, example.response, similarity, options.max_facts)
    others = [index for index in range(len(facts)) if index not in label]
    draw = random.Random(f"{seed} {example.response}")
    sample = draw.sample(others, min(len(others), options.train_candidates - len(label)))
    kept = sorted(label + sample)
    return Candidates(
        example.history, [facts[i] for i in kept], example.response, [kept.index(i) for i in label]
    )


@lru_cache(32)
def _index(facts: tuple[str, ...]) -> FactIndex:
    return FactIndex([fact_words(fact) for fact in facts])
