"""The loss of target tokens under their logits."""

import hashlib
from collections.abc import Iterable, Sequence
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


def vocabulary_fingerprint(tokens: Iterable[str]) -> str:
    """The same for the same tokens in any order. Perplexities compare only where it agrees."""
    return hashlib.sha256("\n".join(sorted(tokens)).encode()).hexdigest()[:8]
