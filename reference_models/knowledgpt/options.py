"""The options of KnowledGPT. Defaults are the `paper` preset."""

from dataclasses import dataclass

from reference_models.gpt2.options import GeneratorOptions
from reference_models.options import option


@dataclass(frozen=True)
class KnowledGptOptions(GeneratorOptions):
    encoder: str = option("google-bert/bert-base-uncased", "reads each history and fact as a pair")
    pair_tokens: int = option(64, "longest pair; the oldest history is cut first", low=8)
    selector_width: int = option(256, "of the selector's LSTM and attention", low=1)
    max_facts: int = option(2, "most facts chosen (the paper: 2 on CMU DoG, 1 on WoW)", low=1)
    candidates: int = option(999, "facts considered; of more, the best by tf-idf", low=1)
    train_candidates: int = option(32, "facts per training example, the rest sampled", low=1)
    warmup: bool = option(True, "first train both parts on pseudo-labels")
    reinforcement: bool = option(True, "train the selector in the joint stage")
    curriculum: bool = option(True, "train the generator in the joint stage")
    selector_steps: int = option(1000, "likelihood steps of the selector", low=0)
    encoder_rate: float = option(2e-5, "the pair encoder's peak learning rate", low=0)
    selector_rate: float = option(1e-3, "peak rate of the selector's new layers", low=0)
    joint_steps: int = option(2000, "steps of the joint stage", low=0)
    joint_batch_size: int = option(128, "examples per joint step, over all processes", low=2)
    joint_selector_scale: float = option(0.25, "the selector's joint rates, as a share", low=0)
    joint_generator_scale: float = option(1.0, "the generator's joint rate, as a share", low=0)
    curriculum_start: float = option(1.0, "p0, the first share of pseudo-labels", low=0, high=1)
    curriculum_decay: float = option(1e-3, "lambda in p0 * exp(-lambda * step)", low=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.train_candidates < self.max_facts:
            raise ValueError(
                f"train_candidates ({self.train_candidates}) is below max_facts ({self.max_facts})"
            )
