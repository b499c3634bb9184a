"""The paper's training signals."""

import math
from collections.abc import Callable, Sequence

from torch import Tensor

Similarity = Callable[[str, str], float]


def pseudo_label(
    facts: Sequence[str], response: str, similarity: Similarity, max_facts: int
) -> list[int]:
    """Rank the facts by similarity to the response; keep the prefix that is most similar to it.

    Ties go to the earlier fact and to the shorter prefix.
    """
    ranked = sorted(range(len(facts)), key=lambda index: -similarity(facts[index], response))
    prefixes = [ranked[:count] for count in range(1, min(max_facts, len(facts)) + 1)]
    return max(
        prefixes,
        key=lambda prefix: similarity(" ".join(facts[index] for index in prefix), response),
        default=[],
    )


def reinforcement_loss(log_probabilities: Tensor, rewards: Tensor, baseline: float) -> Tensor:
    """REINFORCE, summed over a batch. Both tensors are [batch]."""
    return -((rewards - baseline) * log_probabilities).sum()


def curriculum_rate(start: float, decay: float, step: int) -> float:
    """The chance that GPT-2 reads the pseudo-label, and not the selector's choice."""
    return start * math.exp(-decay * step)
