"""The ways a block can attend. Each maps a layer's projections to what its tokens read."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from reference_models.decoding import keep_rows
from reference_models.layers.packing import Packing


def split_heads(padded: Tensor, parts: int, heads: int) -> Tensor:
    """[batch, length, parts * width] to [parts, batch, heads, length, width / heads]."""
    return torch.unflatten(padded, -1, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


class WholeSequences:
    """Self-attention among the tokens of a packed batch. Given a cache, it also fills it."""

    def __init__(
        self,
        packing: Packing,
        heads: int,
        *,
        causal: bool,
        dropout: float = 0.0,
        cache: "KeyValueCache | None" = None,
    ) -> None:
        self.packing, self.heads, self.dropout, self.cache = packing, heads, dropout, cache
        # Padding is on the right, so a causal mask already hides it.
        self.mask = None if causal else packing.real[:, None, None]

    def __call__(self, layer: int, projected: Tensor) -> Tensor:
        """[packed, 3 * width] to [packed, width]."""
        parts = split_heads(self.packing.spread(projected), 3, self.heads)
        if self.cache is not None:
            self.cache.store(layer, parts[1:])
        query, key, value = parts
        read = scaled_dot_product_attention(
            query, key, value, self.mask, self.dropout, is_causal=self.mask is None
        )
        return self.packing.gather(read.transpose(1, 2)).flatten(1)


class KeyValueCache:
    """Self-attention for new tokens, over the keys and values of all earlier ones.

    The beams of an example write side by side into one row, and a mask says which slots are a
    beam's ancestors. Reordering beams then moves only the mask, and a prompt is stored once.
    """

    def __init__(self, prefix: Tensor, room: int, heads: int) -> None:
        """`prefix` is [batch, longest], true at prompt tokens; `room` counts the slots to come."""
        self.heads = heads
        self.capacity = prefix.shape[1] + room
        self.visible = prefix[:, None]  # [batch, beams, slots]
        self.layers: list[Tensor] = []  # each [batch, 2, heads, capacity, width / heads]

    def open_slots(self) -> None:
        """Make room for one more token on every beam."""
        batch, beams, _ = self.visible.shape
        own_slot = torch.eye(beams, dtype=torch.bool, device=self.visible.device)
        self.visible = torch.cat([self.visible, own_slot.expand(batch, -1, -1)], dim=2)

    def store(self, layer: int, keys_values: Tensor) -> Tensor:
        """Write [2, batch, heads, new, size] into the last slots; return all the slots in use."""
        _, batch, heads, new, size = keys_values.shape
        if layer == len(self.layers):
            self.layers.append(keys_values.new_empty(batch, 2, heads, self.capacity, size))
        used = self.layers[layer][:, :, :, : self.visible.shape[2]].transpose(0, 1)
        used[:, :, :, -new:] = keys_values
        return used

    def __call__(self, layer: int, projected: Tensor) -> Tensor:
        """[batch * beams, 3 * width] to [batch * beams, width]."""
        parts = split_heads(projected.unflatten(0, self.visible.shape[:2]), 3, self.heads)
        key, value = self.store(layer, parts[1:])
        read = scaled_dot_product_attention(parts[0], key, value, self.visible[:, None])
        return read.transpose(1, 2).reshape(len(projected), -1)

    def follow(self, parents: Tensor) -> None:
        self.visible = torch.take_along_dim(self.visible, parents[:, :, None], dim=1)

    def keep(self, examples: Sequence[int]) -> None:
        used = self.visible.shape[2]
        for layer in self.layers:
            keep_rows(layer[:, :, :, :used], examples)
        self.layers = [layer[: len(examples)] for layer in self.layers]
        self.visible = self.visible[list(examples)]


class SourceAttention:
    """A decoder's attention over the encoded source, which all beams of an example share."""

    def __init__(
        self, keys_values: list[Tensor], real: Tensor, heads: int, dropout: float = 0.0
    ) -> None:
        """`keys_values` has [batch, length, 2 * width] per layer; `real` is [batch, length]."""
        self.heads, self.dropout = heads, dropout
        self.layers = [split_heads(x, 2, heads).transpose(0, 1).contiguous() for x in keys_values]
        self.real = real
        self.targets: Packing | None = None  # set when whole targets are read at once

    def __call__(self, layer: int, queries: Tensor) -> Tensor:
        """[tokens, width] to [tokens, width], for packed targets or one token per beam."""
        targets = self.targets
        padded = targets.spread(queries) if targets else queries.unflatten(0, (len(self.real), -1))
        key, value = self.layers[layer].unbind(1)
        read = scaled_dot_product_attention(
            split_heads(padded, 1, self.heads)[0],
            key,
            value,
            self.real[:, None, None],
            self.dropout,
        ).transpose(1, 2)
        return (targets.gather(read) if targets else read).reshape(queries.shape)

    def keep(self, examples: Sequence[int]) -> None:
        self.layers = [keep_rows(layer, examples) for layer in self.layers]
        self.real = self.real[list(examples)]
