"""Attention over whole sequences. Each maps a layer's projections to what its tokens read."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from reference_models.layers.cache import KeyValueCache, split_heads
from reference_models.layers.packing import Packing


@dataclass
class SelfAttention:
    """Among the tokens of a packed batch. Given a cache, it also fills it."""

    packing: Packing
    heads: int
    causal: bool
    dropout: float = 0.0
    cache: KeyValueCache | None = None

    def __call__(self, layer: int, projected: Tensor) -> Tensor:
        """[packed, 3 * width] to [packed, width]."""
        reads = []
        for index, group in enumerate(self.packing.groups):
            parts = split_heads(group.spread(projected), 3, self.heads)
            if self.cache is not None:
                self.cache.groups[index].store(layer, parts[1:])
            # Padding is on the right, so a causal mask already hides it.
            mask = None if self.causal else group.real[:, None, None]
            query, key, value = parts.unbind()
            read = scaled_dot_product_attention(
                query, key, value, mask, self.dropout, is_causal=self.causal
            )
            reads.append(group.gather(read.transpose(1, 2)))
        return torch.cat(reads).flatten(1)


@dataclass
class SourceAttention:
    """From packed targets to their packed sources."""

    targets: Packing
    sources: Packing
    keys_values: Sequence[Tensor]  # for each layer, [packed sources, 2 * width]
    heads: int
    dropout: float = 0.0

    def __call__(self, layer: int, queries: Tensor) -> Tensor:
        """[packed targets, width] to the same."""
        (query,) = split_heads(self.targets.spread(queries), 1, self.heads)
        key, value = split_heads(self.sources.spread(self.keys_values[layer]), 2, self.heads)
        mask = self.sources.real[:, None, None]
        read = scaled_dot_product_attention(query, key, value, mask, self.dropout)
        return self.targets.gather(read.transpose(1, 2)).flatten(1)
