"""The options of the GPT-2 generator. Defaults are the `paper` preset."""

from dataclasses import dataclass

from reference_models.options import ModelOptions, option


@dataclass(frozen=True)
class GeneratorOptions(ModelOptions):
    min_tokens: int = option(15, "shortest reply", low=1)
    max_tokens: int = option(30, "longest reply", low=1)
    generator: str = option("openai-community/gpt2", "a GPT-2 model on the hub or in a folder")
    history_turns: int = option(2, "latest turns that are read", low=1)
    text_tokens: int = option(64, "kept from the start of each fact, turn and response", low=1)
    prompt_tokens: int = option(256, "longest prompt; the end of the facts is cut first", low=2)
    generator_steps: int = option(1000, "likelihood steps of the generator", low=0)
    generator_rate: float = option(5e-5, "the generator's peak learning rate", low=0)
    batch_size: int = option(64, "examples per likelihood step, over all processes", low=1)
    pool_batches: int = option(16, "batches sorted together, so that like facts meet", low=1)
    dropout: bool = option(True, "train with the pretrained models' dropout")
    validate_every: int = option(250, "steps between validations", low=1)
    valid_examples: int = option(1000, "most validation examples used", low=1)
    patience: int = option(5, "validations without a gain before a stage stops", low=1)
