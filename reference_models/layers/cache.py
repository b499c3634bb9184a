"""The keys and values that a decoder keeps between steps, and attention over them.

A cache is allocated once, and holds a prompt once for all its beams. Reordering the beams changes
only which slots each one sees.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from reference_models.layers.packing import Packing, split_heads
from reference_models.layers.ragged import RaggedAttention


class KeyValueCache(ABC):
    """Attention of one new token per beam, over a prompt and the beam's earlier tokens."""

    def __call__(self, layer: int, projected: Tensor) -> Tensor:
        """Queries, keys and values, [batch * beams, 3 * width], to [batch * beams, width]."""
        width = projected.shape[1] // 3
        self.store(layer, projected[:, width:])
        return self.read(layer, projected[:, :width])

    @abstractmethod
    def store_prompts(self, layer: int, keys_values: Tensor) -> None:
        """Write [packed, 2 * width]."""

    @abstractmethod
    def open_slots(self) -> None:
        """Make room for one more token on every beam."""

    @abstractmethod
    def store(self, layer: int, keys_values: Tensor) -> None:
        """Write [batch * beams, 2 * width] into the slots that were opened last."""

    @abstractmethod
    def read(self, layer: int, queries: Tensor) -> Tensor:
        """[batch * beams, width] to the same."""

    @abstractmethod
    def follow(self, parents: Tensor) -> None: ...

    @abstractmethod
    def keep(self, examples: Sequence[int]) -> None: ...


def new_cache(prompts: Packing, heads: int, room: int) -> KeyValueCache:
    """The kind that suits the device. `room` counts an example's tokens to come, on all beams."""
    return (PackedCache if prompts.tokens.is_cpu else PaddedCache)(prompts, heads, room)


class PackedCache(KeyValueCache):
    """One flat list of tokens, in which each beam reads only its own. For a CPU."""

    def __init__(self, prompts: Packing, heads: int, room: int) -> None:
        self.heads = heads
        self.newest = slice(0, len(prompts.tokens))
        self.capacity = self.newest.stop + len(prompts.lengths) * room
        # [batch, beams, length], with -1 for padding
        self.slots = prompts.slots.where(prompts.real, -1)[:, None]
        self.layers: list[tuple[Tensor, Tensor]] = []  # each [heads, capacity, width / heads]
        self.attention: RaggedAttention | None = None  # for `slots`, shared by the layers

    def store_prompts(self, layer: int, keys_values: Tensor) -> None:
        self.store(layer, keys_values)

    def open_slots(self) -> None:
        batch, beams, _ = self.slots.shape
        self.newest = slice(self.newest.stop, self.newest.stop + batch * beams)
        new = torch.arange(self.newest.start, self.newest.stop).view(batch, beams, 1)
        self._see(torch.cat([self.slots, new], dim=2))

    def store(self, layer: int, keys_values: Tensor) -> None:
        keys, values = split_heads(keys_values[None], 2, self.heads)[:, 0]
        if layer == len(self.layers):
            shape = (self.heads, self.capacity, keys.shape[2])
            self.layers.append(
                (keys.new_empty(shape, dtype=torch.float32), values.new_empty(shape))
            )
        for stored, new in zip(self.layers[layer], (keys, values), strict=True):
            stored[:, self.newest] = new

    def read(self, layer: int, queries: Tensor) -> Tensor:
        if self.attention is None or self.attention.queries != len(queries):
            slots = self.slots.expand(-1, len(queries) // len(self.slots), -1).flatten(0, 1)
            self.attention = RaggedAttention(slots, self.heads, self.capacity)
        return self.attention(queries, *self.layers[layer])

    def follow(self, parents: Tensor) -> None:
        self._see(torch.take_along_dim(self.slots, parents[:, :, None], dim=1))

    def keep(self, examples: Sequence[int]) -> None:
        self._see(self.slots[list(examples)])

    def _see(self, slots: Tensor) -> None:
        self.slots, self.attention = slots, None


class PaddedCache(KeyValueCache):
    """A row for each example, with its beams side by side under a mask. For an accelerator."""

    def __init__(self, prompts: Packing, heads: int, room: int) -> None:
        self.prompts, self.heads = prompts, heads
        self.capacity = prompts.real.shape[1] + room
        self.visible = prompts.real[:, None]  # [batch, beams, slots]
        self.layers: list[Tensor] = []  # each [2, batch, heads, capacity, width / heads]

    def store_prompts(self, layer: int, keys_values: Tensor) -> None:
        self.store(layer, self.prompts.spread(keys_values).flatten(0, 1))

    def open_slots(self) -> None:
        batch, beams, _ = self.visible.shape
        own_slot = torch.eye(beams, dtype=torch.bool, device=self.visible.device)
        self.visible = torch.cat([self.visible, own_slot.expand(batch, -1, -1)], dim=2)

    def store(self, layer: int, keys_values: Tensor) -> None:
        new = self._split(keys_values, parts=2)
        if layer == len(self.layers):
            self.layers.append(new.new_empty(*new.shape[:3], self.capacity, new.shape[4]))
        self._used(layer)[:, :, :, -new.shape[3] :] = new

    def read(self, layer: int, queries: Tensor) -> Tensor:
        (query,), (key, value) = self._split(queries, parts=1), self._used(layer)
        read = scaled_dot_product_attention(query, key, value, self.visible[:, None])
        return read.transpose(1, 2).reshape(queries.shape)

    def follow(self, parents: Tensor) -> None:
        self.visible = torch.take_along_dim(self.visible, parents[:, :, None], dim=1)

    def keep(self, examples: Sequence[int]) -> None:
        rows = torch.tensor(examples, device=self.visible.device)
        for layer in range(len(self.layers)):
            used = self._used(layer)
            used[:, : len(rows)] = used[:, rows]
        self.layers = [layer[:, : len(rows)] for layer in self.layers]
        self.visible = self.visible[rows]

    def _split(self, projected: Tensor, parts: int) -> Tensor:
        return split_heads(projected.unflatten(0, (len(self.visible), -1)), parts, self.heads)

    def _used(self, layer: int) -> Tensor:
        return self.layers[layer][:, :, :, : self.visible.shape[2]]
