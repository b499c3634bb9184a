"""Training GPT-2 on the likelihood of responses."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torch import nn

from reference_models.dialogue import Example
from reference_models.gpt2.generator import Generator, Grounded
from reference_models.gpt2.options import GeneratorOptions
from reference_models.training import Loss, Objective, Plan


def plan_for(steps: int, batch_size: int, options: GeneratorOptions) -> Plan:
    """Fine-tuning's usual shape: up for a tenth of the steps, then down to zero."""
    return Plan(
        steps=steps,
        batch_size=batch_size,
        pool_batches=options.pool_batches,
        warmup_steps=steps // 10,
        decay="linear",
        validate_every=options.validate_every,
        patience=options.patience,
        mixed_precision=options.mixed_precision,
    )


class ResponseLikelihood(Objective[Example]):
    name = "generator"

    def __init__(self, generator: Generator, facts: Callable[[Example], Sequence[str]]) -> None:
        """`facts` gives those that the generator reads for an example."""
        self.generator = self.network = generator
        self.facts = facts

    def parameter_groups(self) -> list[tuple[Iterable[nn.Parameter], float]]:
        return [(self.generator.parameters(), self.generator.options.generator_rate)]

    def loss(self, batch: list[Example], step: int) -> Loss:
        grounded = [Grounded(item.history, self.facts(item), item.response) for item in batch]
        losses = self.generator.losses(grounded)
        return Loss(losses.sum(), len(losses))

    def length(self, item: Example) -> Any:
        return self.generator.prompt(Grounded(item.history, self.facts(item))).sort_key()
