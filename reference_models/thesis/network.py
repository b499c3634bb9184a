"""What the word-level networks have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from reference_models.decoding import Search
from reference_models.layers.projection import Logits


class Source(NamedTuple):
    ids: list[int]  # never empty
    fact_vectors: Tensor | None = None  # [vectors, width]


class WordNetwork(nn.Module, ABC):
    """An encoder-decoder that the shared decoder can drive."""

    output: Logits

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    @abstractmethod
    def forward(self, sources: Sequence[Source], inputs: Sequence[list[int]]) -> Tensor:
        """The logits after each of the decoder's inputs, end to end: [tokens, vocabulary]."""

    @abstractmethod
    def prefill(self, inputs: Sequence[Source], search: Search) -> tuple[Tensor, Any]: ...

    @abstractmethod
    def step(self, tokens: Tensor, cache: Any) -> Tensor: ...
