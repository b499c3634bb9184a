"""The order in which prompts are sent."""

import math
from collections import defaultdict
from collections.abc import Sequence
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


def waves(examples: Sequence[Example]) -> list[list[Example]]:
    """Each conversation's first prompts, then each one's second, and so on.

    A later turn's history holds the answers to the earlier ones, so a wave is sent only when the
    replies to the wave before it are saved.
    """
    lengths = defaultdict(set)
    for example in examples:
        lengths[conversation(example)].add(len(example.history))
    depths = {
        (key, length): depth
        for key, found in lengths.items()
        for depth, length in enumerate(sorted(found))
    }
    by_depth = defaultdict(list)
    for example in examples:
        by_depth[depths[conversation(example), len(example.history)]].append(example)
    return [by_depth[depth] for depth in sorted(by_depth)]


def chunks(wave: Sequence[Example], size: int) -> list[Chunk]:
    """Cut a wave into even chunks.

    They depend neither on what is already answered nor on the number of processes, so that every
    prompt is always batched with the same others and near-ties fall the same way.
    """
    count = math.ceil(len(wave) / size)
    return [list(wave[len(wave) * i // count : len(wave) * (i + 1) // count]) for i in range(count)]
