"""The loss of target tokens under their logits."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def token_losses(logits: Tensor, targets: Sequence[list[int]], smoothing: float = 0.0) -> Tensor:
    """[tokens, vocabulary] to [tokens], in nats, for the targets laid end to end."""
    tokens = torch.tensor(list(chain.from_iterable(targets)), device=logits.device)
    return cross_entropy(logits.float(), tokens, reduction="none", label_smoothing=smoothing)


def per_target(losses: Tensor, targets: Sequence[list[int]]) -> list[tuple[float, int]]:
    """Each target's summed loss and its number of tokens."""
    parts = losses.cpu().double().split([len(target) for target in targets])
    return [(part.sum().item(), len(part)) for part in parts]
