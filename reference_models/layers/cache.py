"""The keys and values that a decoder keeps between steps."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def split_heads(padded: Tensor, parts: int, heads: int) -> Tensor:
    """[batch, length, parts * width] to [parts, batch, heads, length, width / heads]."""
    return torch.unflatten(padded, -1, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


class CacheGroup:
    """The keys and values of a few examples, allocated once.

    The beams of an example write side by side into one row, and a mask says which slots are a
    beam's ancestors. Reordering beams then moves only the mask, and a prompt is stored once.
    """

    def __init__(self, prefix: Tensor, room: int) -> None:
        """`prefix` is [rows, longest], true at prompt tokens; `room` counts the slots to come."""
        self.capacity = prefix.shape[1] + room
        self.visible = prefix[:, None]  # [rows, beams, slots]
        self.layers: list[Tensor] = []  # each [2, rows, heads, capacity, width / heads]

    def __len__(self) -> int:
        return len(self.visible)

    def store(self, layer: int, keys_values: Tensor) -> Tensor:
        """Write [2, rows, heads, new, size] into the last slots; return all the slots in use."""
        _, rows, heads, new, size = keys_values.shape
        if layer == len(self.layers):
            self.layers.append(keys_values.new_empty(2, rows, heads, self.capacity, size))
        used = self.layers[layer][:, :, :, : self.visible.shape[2]]
        used[:, :, :, -new:] = keys_values
        return used

    def keep(self, rows: list[int]) -> None:
        if len(rows) < len(self):
            for layer in self.layers:
                used = layer[:, :, :, : self.visible.shape[2]]
                for place, row in enumerate(rows):
                    if place != row:
                        used[:, place] = used[:, row]
            self.layers = [layer[:, : len(rows)] for layer in self.layers]
            self.visible = self.visible[rows]


class KeyValueCache:
    """Attention of one new token per beam, over the cached keys and values."""

    def __init__(self, prefixes: Sequence[Tensor], room: int, heads: int) -> None:
        self.heads = heads
        self.groups = [CacheGroup(prefix, room) for prefix in prefixes]

    def open_slots(self) -> None:
        """Make room for one more token on every beam."""
        for group in self.groups:
            rows, beams, _ = group.visible.shape
            own_slot = torch.eye(beams, dtype=torch.bool, device=group.visible.device)
            group.visible = torch.cat([group.visible, own_slot.expand(rows, -1, -1)], dim=2)

    def __call__(self, layer: int, projected: Tensor) -> Tensor:
        """Queries, keys and values, [batch * beams, 3 * width], to [batch * beams, width]."""
        return self._attend(layer, projected, parts=3)

    def read(self, layer: int, queries: Tensor) -> Tensor:
        """Like a call, for queries alone: [batch * beams, width]. The cache is left as it is."""
        return self._attend(layer, queries, parts=1)

    def follow(self, parents: Tensor) -> None:
        for group, own in zip(self.groups, parents.split(self._sizes()), strict=True):
            group.visible = torch.take_along_dim(group.visible, own[:, :, None], dim=1)

    def keep(self, examples: Sequence[int]) -> None:
        start = 0
        for group, size in zip(self.groups, self._sizes(), strict=True):
            group.keep([row - start for row in examples if start <= row < start + size])
            start += size
        self.groups = [group for group in self.groups if len(group)]

    def _sizes(self) -> list[int]:
        return [len(group) for group in self.groups]

    def _attend(self, layer: int, projected: Tensor, parts: int) -> Tensor:
        sizes, reads = self._sizes(), []
        split = split_heads(torch.unflatten(projected, 0, (sum(sizes), -1)), parts, self.heads)
        for group, own in zip(self.groups, split.split(sizes, dim=1), strict=True):
            key, value = group.store(layer, own[1:]) if parts == 3 else group.layers[layer]
            read = scaled_dot_product_attention(own[0], key, value, group.visible[:, None])
            reads.append(read.transpose(1, 2))
        return torch.cat(reads).reshape(len(projected), -1)
