"""The options of the thesis models. Defaults are the `paper` preset."""

from dataclasses import dataclass
from typing import Literal

from reference_models.options import ModelOptions, option


@dataclass(frozen=True)
class WordModelOptions(ModelOptions):
    """What every word-level model has."""

    generation_batch_size: int = option(32, "prompts decoded together", low=1)
    beams: int = option(10, "beam size; 1 is greedy search", low=1)
    pick: Literal["distinct", "likeliest", "longest"] = option(
        "distinct", "which finished candidate is the reply"
    )
    vocabulary_size: int = option(20_000, "most frequent training words kept", low=1)
    max_words: int = option(64, "kept of a longer history or response", low=1)
    keep: Literal["last", "first"] = option("last", "which end of a longer text is kept")
    min_words: int = option(5, "a training pair or a fact with fewer is dropped", low=0)
    layers: int = option(6, "of the encoder, and of the decoder", low=1)
    width: int = option(768, "of the hidden states", low=1)
    dropout: float = option(0.2, "dropout rate", low=0, high=0.9)
    label_smoothing: float = option(0.1, "label smoothing", low=0, high=0.9)
    steps: int = option(1_000_000, "most training steps", low=1)
    epochs: int = option(1000, "most passes over the training pairs", low=1)
    batch_size: int = option(48, "examples per step, over all processes", low=1)
    learning_rate: float = option(3e-4, "the peak rate", low=0)
    warmup_steps: int = option(4000, "steps to reach the peak rate", low=0)
    decay: Literal["noam", "linear", "none"] = option("noam", "of the rate after its peak")
    validate_every: int = option(2000, "steps between validations", low=1)
    valid_examples: int = option(5000, "most validation examples used", low=1)
    patience: int = option(5, "validations without a gain before stopping", low=1)


@dataclass(frozen=True)
class TransformerOptions(WordModelOptions):
    heads: int = option(8, "attention heads", low=1)
    feed_forward: int = option(512, "width of the feed-forward layers", low=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads or self.width % 2:
            raise ValueError(
                f"width ({self.width}) must be even and a multiple of heads ({self.heads})"
            )


@dataclass(frozen=True)
class FusionOptions(TransformerOptions):
    """A Transformer that reads facts."""

    encoder: str = option("google-bert/bert-base-uncased", "the frozen fact encoder")
    retrieval: Literal["tfidf", "cosine"] = option("tfidf", "how facts are ranked")
    facts: int = option(10, "facts kept per example", low=1)


@dataclass(frozen=True)
class Scheme1Options(FusionOptions):
    """One vector per fact."""


@dataclass(frozen=True)
class Scheme2Options(FusionOptions):
    """One vector per keyword."""

    keywords: int = option(2, "keywords per fact", low=1)


@dataclass(frozen=True)
class LstmOptions(WordModelOptions):
    layers: int = option(2, "of the encoder, and of the decoder", low=1)
    learning_rate: float = option(1e-3, "the peak rate", low=0)


@dataclass(frozen=True)
class Seq2SeqOptions(WordModelOptions):
    """DSTC7's baseline."""

    embedding_width: int = option(100, "of the word embeddings", low=1)
