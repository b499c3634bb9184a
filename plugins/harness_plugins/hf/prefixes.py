"""Reading prompts so that a start which several share, such as their facts, is computed once."""

import operator
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import DynamicCache, StaticCache

# In these, a token's keys and values depend only on the tokens up to it. Each one is tested.
ARCHITECTURES = ("gpt2", "gpt_neox", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3")
_FIXED_ROTATIONS = ("default", "linear", "llama3", "yarn")  # others vary with the text's length


def can_share_prefixes(config: Any) -> bool:
    return (
        config.model_type in ARCHITECTURES
        and getattr(config, "is_causal", True)
        and getattr(config, "rope_parameters", {}).get("rope_type", "default") in _FIXED_ROTATIONS
        and not any(DynamicCache(config=config).is_sliding)  # a window forgets the start
    )


class PrefixReader:
    """Reads texts one at a time, each from where it departs from the one before. Sort them first.

    Use one for a single call of a system, so that rounding does not depend on earlier calls.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._ids: list[int] = []
        self._cache = DynamicCache(config=model.config)

    def logits(self, ids: list[int], count: int) -> Tensor:
        """[count, vocabulary]: what follows each of the last `count` tokens."""
        same = map(operator.eq, self._ids, ids[:-count])
        shared = sum(takewhile(bool, same))
        if shared < len(self._ids):
            self._cache.crop(shared - len(self._ids))
        self._ids = ids
        tokens = torch.tensor([ids[shared:]], device=self._model.device)
        output = self._model(tokens, cache=self._cache, use_cache=True, logits_to_keep=count)
        logits: Tensor = output.logits[0]
        return logits

    def batch_cache(self, prompts: Sequence[list[int]], beams: int, new_tokens: int) -> StaticCache:
        """What `generate` would hold after all but the last token of these left-padded prompts."""
        width = max(map(len, prompts)) - 1
        layers: list[list[Tensor]] = [[] for _ in self._cache.layers]
        for ids in prompts:
            self.logits(ids, 1)
            for rows, (keys, values, *_) in zip(layers, self._cache, strict=True):
                both = torch.stack([keys, values])[..., :-1, :]  # [2, 1, heads, length, size]
                rows += [functional.pad(both, (0, 0, width - both.shape[-2], 0))] * beams
        # Allocated once: a growing cache is copied at every step.
        cache = StaticCache(self._model.config, max_cache_len=width + new_tokens)
        for layer, rows in enumerate(layers):
            keys, values = torch.cat(rows, dim=1)
            cache.update(keys, values, layer)
            rows.clear()
        return cache
