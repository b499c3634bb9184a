"""GPT-2 between texts: its prompt format, its loss and its replies."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from reference_models import pretrained, storage
from reference_models.batching import in_sorted_batches
from reference_models.decoding import Search, decode
from reference_models.errors import ModelError
from reference_models.gpt2.network import Gpt2, Gpt2Shape
from reference_models.gpt2.options import GeneratorOptions
from reference_models.likelihood import per_target, token_losses, vocabulary_fingerprint

KNOWLEDGE, PARTNER, RESPONDER = MARKERS = range(3)
_ENDS_WITH_PUNCTUATION = re.compile(r"""[.!?]['"’”)]*$""")


@dataclass(frozen=True)
class Grounded:
    """A history with the facts that GPT-2 is to read, and for a loss the response."""

    history: Sequence[str]
    facts: Sequence[str]
    response: str = ""


class Tokens(NamedTuple):
    ids: list[int]
    knowledge: int  # how many of them, at the start, are facts
    facts_cut: bool

    def sort_key(self) -> Any:
        """Brings together similar lengths, and prompts whose facts can be computed once."""
        # Cut prompts are all as long as each other, and the same facts are cut at different places.
        size = len(self.ids) if self.facts_cut else self.knowledge
        return size, self.ids[: self.knowledge], len(self.ids)


class Generator(nn.Module):
    def __init__(
        self, gpt2: Gpt2, tokenizer: Tokenizer, end: int, options: GeneratorOptions
    ) -> None:
        super().__init__()
        self.gpt2, self.tokenizer, self.end, self.options = gpt2, tokenizer, end, options
        longest = options.prompt_tokens + max(options.text_tokens, options.max_tokens)
        if longest > gpt2.shape.positions:
            raise ModelError(
                f"prompt_tokens and the longest reply come to {longest} tokens, and "
                f"{options.generator} has {gpt2.shape.positions} positions"
            )
        tokenizer.encode_special_tokens = True  # "<|endoftext|>" in a turn is just text
        self._encode = lru_cache(1 << 16)(self._encode_uncached)

    @classmethod
    def pretrained(cls, options: GeneratorOptions) -> Self:
        base = pretrained.base_model(options.generator)
        gpt2 = Gpt2.from_transformers(base, len(MARKERS), options.dropout)
        tokenizer, named = pretrained.plain_tokenizer(options.generator)
        return cls(gpt2, tokenizer, named.eos_token_id, options)

    def save(self, folder: Path) -> None:
        description = {
            "shape": asdict(self.gpt2.shape),
            "end": self.end,
            "tokenizer": self.tokenizer.to_str(),
        }
        storage.save_network(folder, self.gpt2, description)

    @classmethod
    def load(cls, folder: Path, options: GeneratorOptions, device: torch.device) -> Self:
        saved = storage.read_description(folder)
        gpt2 = storage.load_network(folder, partial(Gpt2, Gpt2Shape(**saved["shape"])), device)
        return cls(gpt2, Tokenizer.from_str(saved["tokenizer"]), saved["end"], options).eval()

    @property
    def tokenizer_name(self) -> str:
        """The same for gpt2 and distilgpt2, which share their vocabulary."""
        fingerprint = vocabulary_fingerprint(self.tokenizer.get_vocab())
        return f"bpe-{fingerprint}-lowercase-first{self.options.text_tokens}"

    def prompt(self, item: Grounded) -> Tokens:
        """fact <knowledge> fact <responder> turn <partner> turn <responder>"""
        marker = self.gpt2.shape.vocabulary
        dialogue = [marker + RESPONDER]
        for age, turn in enumerate(reversed(recent_turns(item.history, self.options))):
            dialogue[:0] = [marker + (RESPONDER if age % 2 else PARTNER), *self._encode(turn)]
        dialogue = dialogue[-self.options.prompt_tokens :]
        room = self.options.prompt_tokens - len(dialogue)
        knowledge: list[int] = []
        for fact in item.facts:
            knowledge += [marker + KNOWLEDGE] * bool(knowledge) + self._encode(fact)
            if len(knowledge) > room:
                return Tokens(knowledge[:room] + dialogue, room, facts_cut=True)
        return Tokens(knowledge + dialogue, len(knowledge), facts_cut=False)

    def losses(self, batch: Sequence[Grounded]) -> Tensor:
        """[tokens], for the batch's responses and their end tokens."""
        targets = [self._target(item) for item in batch]
        inputs = [self.prompt(item).ids + t[:-1] for item, t in zip(batch, targets, strict=True)]
        return token_losses(self.gpt2(inputs, [len(target) for target in targets]), targets)

    @torch.inference_mode()
    def log_likelihood(self, items: Sequence[Grounded]) -> list[tuple[float, int]]:
        return in_sorted_batches(
            lambda batch: per_target(self.losses(batch), [self._target(item) for item in batch]),
            items,
            # Logits for every token of a response take far more room than those of one step.
            max(1, self.options.generation_batch_size // 4),
            key=lambda item: self.prompt(item).sort_key(),
        )

    def generate(self, prompts: Sequence[Tokens]) -> list[str]:
        search = Search.of(self.options, self.end)
        found = in_sorted_batches(
            lambda batch: decode(self.gpt2, [prompt.ids for prompt in batch], search),
            prompts,
            self.options.generation_batch_size,
            key=Tokens.sort_key,
        )
        return [self.tokenizer.decode(best.tokens).strip() for (best,) in found]

    def _target(self, item: Grounded) -> list[int]:
        return [*self._encode(item.response), self.end]

    def _encode_uncached(self, text: str) -> list[int]:
        # After a space, the first word has the token that it has anywhere else.
        pieces = self.tokenizer.encode(" " + text.strip().lower(), add_special_tokens=False)
        return list(pieces.ids[: self.options.text_tokens])


def recent_turns(history: Sequence[str], options: GeneratorOptions) -> list[str]:
    """The turns that are read, each ending in punctuation."""
    turns = (turn.strip() for turn in history[-options.history_turns :])
    return [turn if _ENDS_WITH_PUNCTUATION.search(turn) else f"{turn} ." for turn in turns]
