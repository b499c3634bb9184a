"""Sequences of unequal length, stored without padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


class Packing:
    """The tokens of a batch in one flat list, so that no matrix product is spent on padding.

    With `share_prefixes`, sequences that begin alike hold those tokens once. That is exact under
    causal attention, where a token's state depends only on what precedes it.

    Attributes:
        tokens, positions: [packed]
        lengths: [batch]
        slots: [batch, longest], where each token of each sequence lies in the flat list.
        real: [batch, longest], false at padding.
    """

    def __init__(
        self, sequences: Sequence[Sequence[int]], device: torch.device, share_prefixes: bool = False
    ) -> None:
        lengths = np.array([len(sequence) for sequence in sequences])
        real = np.arange(lengths.max()) < lengths[:, None]
        tokens = np.concatenate(sequences).astype(np.int64)
        nodes = _trie_nodes(sequences) if share_prefixes else np.arange(len(tokens))
        firsts = np.unique(nodes, return_index=True)[1]
        slots = np.zeros(real.shape, np.int64)
        slots[real] = nodes
        cells = np.flatnonzero(real)[firsts]

        self.lengths = torch.from_numpy(lengths).to(device)
        self.real = torch.from_numpy(real).to(device)
        self.slots = torch.from_numpy(slots).to(device)
        self.tokens = torch.from_numpy(tokens[firsts]).to(device)
        self._rows = torch.from_numpy(cells // real.shape[1]).to(device)
        self.positions = torch.from_numpy(cells % real.shape[1]).to(device)

    def spread(self, packed: Tensor) -> Tensor:
        """[packed, ...] to [batch, longest, ...]. Padding repeats the first token."""
        return torch.unflatten(packed.index_select(0, self.slots.flatten()), 0, self.slots.shape)

    def gather(self, padded: Tensor) -> Tensor:
        """[batch, longest, ...] to [packed, ...]."""
        return padded[self._rows, self.positions]

    def last_slots(self) -> Tensor:
        """[batch], where each sequence ends in the flat list."""
        return self.slots.gather(1, self.lengths[:, None] - 1)[:, 0]


def _trie_nodes(sequences: Sequence[Sequence[int]]) -> np.ndarray:
    """A number for every token, the same only for the same token after the same prefix."""
    children: dict[tuple[int, int], int] = {}
    nodes = []
    for sequence in sequences:
        node = -1
        for token in sequence:
            node = children.setdefault((node, token), len(children))
            nodes.append(node)
    return np.array(nodes)
