"""Frozen BERT, from a fact's words to its vectors."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from reference_models import pretrained
from reference_models.batching import in_sorted_batches
from reference_models.thesis.fact_choice import WHOLE_FACT, ChosenFact

MAX_PIECES = 128


class FactEncoder:
    """Nothing is loaded until it is needed."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        return pretrained.load(AutoTokenizer, self.name)

    @cached_property
    def bert(self) -> Any:
        from transformers import AutoModel

        with torch.random.fork_rng(devices=[]):  # a cache miss must not change the dropout masks
            return pretrained.load(AutoModel, self.name, dtype=torch.float32).to(self.device).eval()

    def words_seen(self, words: Sequence[str]) -> int:
        """How many words reach the encoder, if only with their first piece."""
        return 1 + max(
            (word for word in self._pieces([words]).word_ids() if word is not None), default=-1
        )

    def encode(self, facts: Sequence[ChosenFact]) -> list[Tensor]:
        """For each fact, [keywords, width]."""
        # A CPU gains little from batches, and alone a fact gets the same bits whatever is cached.
        size = 1 if self.device.type == "cpu" else 128
        return in_sorted_batches(self._encode_batch, facts, size, key=lambda fact: len(fact.text))

    @torch.no_grad()
    def _encode_batch(self, facts: list[ChosenFact]) -> list[Tensor]:
        words = [fact.text.split() for fact in facts]
        pieces = self._pieces(words)
        with torch.autocast(self.device.type, enabled=False):
            states = self.bert(**pieces.to(self.device)).last_hidden_state.cpu()
        return [
            keyword_vectors(states[row], pieces.word_ids(row), words[row], fact.keywords)
            for row, fact in enumerate(facts)
        ]

    def _pieces(self, facts: Sequence[Sequence[str]]) -> Any:
        return self.tokenizer(
            [list(words) for words in facts],
            is_split_into_words=True,
            truncation=True,
            max_length=MAX_PIECES,
            padding=True,
            return_tensors="pt",
        )


def keyword_vectors(
    states: Tensor,
    word_of_piece: Sequence[int | None],
    words: Sequence[str],
    keywords: Sequence[str],
) -> Tensor:
    """[pieces, width] to [keywords, width]: the mean over a word's pieces, then its occurrences."""
    pieces_of: dict[int, list[int]] = {}
    for piece, word in enumerate(word_of_piece):
        if word is not None:
            pieces_of.setdefault(word, []).append(piece)

    def vector(keyword: str) -> Tensor:
        found = [states[at].mean(0) for word, at in pieces_of.items() if words[word] == keyword]
        # A tokeniser can erase a word altogether, and the whole fact then stands in for it.
        return states[0] if keyword == WHOLE_FACT or not found else torch.stack(found).mean(0)

    return torch.stack([vector(keyword) for keyword in keywords])
