"""The order in which prompts are sent."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

from harness.errors import HarnessError
from harness.protocol import Example

BATCH_OPTION = "generation_batch_size"  # of a system that makes its own batches
DEFAULT_CHUNK_SIZE = 64
BATCHES_PER_CHUNK = 8  # enough for a system to sort by length and waste little on padding

Chunk = list[Example]


def chunk_size(system: object, options: Any) -> int:
    """The most prompts that one call to `generate` is given."""
    batch_size = getattr(options, BATCH_OPTION, None)
    usual = BATCHES_PER_CHUNK * batch_size if batch_size else DEFAULT_CHUNK_SIZE
    size = getattr(system, "chunk_size", usual)
    if not isinstance(size, int) or size < 1:
        raise HarnessError(f"a system's chunk_size must be a positive whole number, not {size!r}")
    return size


def conversation(example: Example) -> tuple[str, str]:
    """What the examples of one conversation share."""
    return (example.group, "") if example.group else ("", example.id)


def waves(examples: Sequence[Example], turn_numbers: Mapping[str, int]) -> list[list[Example]]:
    """Each conversation's first prompts, then each one's second, and so on.

    A later turn's history holds the answers to the earlier ones, so a wave is sent only when the
    replies to the wave before it are saved. `turn_numbers`, by id, are for a dataset that cuts
    histories, so that a later turn's may be the shorter one.
    """
    conversations = defaultdict(list)
    for example in examples:
        conversations[conversation(example)].append(example)
    depths: dict[str, int] = {}
    for turns in conversations.values():
        depths |= _depths(turns, lambda e: (turn_numbers.get(e.id, 0), len(e.history)))
    by_depth = defaultdict(list)
    for example in examples:
        by_depth[depths[example.id]].append(example)
    return [by_depth[depth] for depth in sorted(by_depth)]


def _depths(turns: list[Example], position: Callable[[Example], tuple[int, int]]) -> dict[str, int]:
    """The wave of each turn of one conversation."""
    depths, deepest = {}, -1
    for _, peers in groupby(sorted(turns, key=position), position):
        first = deepest + 1
        # Where histories keep only the last few turns, one peer's may hold another's answer.
        answered_in: dict[str, int] = {}
        for example in peers:
            after = [answered_in[turn] + 1 for turn in example.history if turn in answered_in]
            depth = depths[example.id] = max(after, default=first)
            if example.response:
                answered_in[example.response] = max(depth, answered_in.get(example.response, 0))
            deepest = max(deepest, depth)
    return depths


def chunks(wave: Sequence[Example], size: int) -> list[Chunk]:
    """Cut a wave into even chunks.

    They depend neither on what is already answered nor on the number of processes, so that every
    prompt is always batched with the same others and near-ties fall the same way.
    """
    count = math.ceil(len(wave) / size)
    return [list(wave[len(wave) * i // count : len(wave) * (i + 1) // count]) for i in range(count)]
