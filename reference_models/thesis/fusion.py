"""Word-level fusion: every source word attends to the fact vectors."""

from collections.abc import Sequence

import torch
from torch import Tensor


def fuse(words: Tensor, fact_vectors: Sequence[Tensor]) -> Tensor:
    """Add to each word vector t the sum over j of softmax_j(f_j . t) f_j.

    `words` is [batch, length, width], and each example has [vectors, width], perhaps of none.
    """
    counts = [len(vectors) for vectors in fact_vectors]
    facts = torch.zeros(len(words), max(1, *counts), words.shape[2])
    for row, vectors in enumerate(fact_vectors):
        if counts[row]:
            facts[row, : counts[row]] = vectors
    # An example with no facts attends to one vector of zeros, which adds nothing.
    padding = torch.arange(facts.shape[1]) >= torch.tensor(counts).clamp(min=1)[:, None]
    facts, padding = facts.to(words.device), padding.to(words.device)
    with torch.autocast(words.device.type, enabled=False):  # unscaled products need the precision
        weights = (words @ facts.mT).masked_fill(padding[:, None], -torch.inf).softmax(-1)
        return words + weights @ facts
