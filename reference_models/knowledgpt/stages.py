"""The selector's warm-up, and the joint stage."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from reference_models.dialogue import Example
from reference_models.gpt2.generator import Generator, Grounded
from reference_models.knowledgpt.candidates import Candidates, for_prompt
from reference_models.knowledgpt.formulas import Similarity, curriculum_rate, reinforcement_loss
from reference_models.knowledgpt.selector import Selector
from reference_models.training import Loss, Objective, processes

Label = Callable[[Example], Candidates]


class _PerExample(Objective[Example]):
    def length(self, item: Example) -> Any:
        return 0  # pairs are packed, and batches of like examples would bias the mean reward


class SelectorLikelihood(_PerExample):
    name = "selector"

    def __init__(self, selector: Selector, label: Label) -> None:
        self.selector = self.network = selector
        self.label = label

    def parameter_groups(self) -> list[tuple[Iterable[nn.Parameter], float]]:
        return self.selector.parameter_groups()

    def loss(self, batch: list[Example], step: int) -> Loss:
        items, selector = [self.label(example) for example in batch], self.selector
        selection = selector.pointer.forward(
            selector.encode(items), selector.options.max_facts, labels=[i.label for i in items]
        )
        return Loss(-selection.log_probabilities.sum(), len(batch))


class Joint(_PerExample):
    """A reinforcement step for the selector and a curriculum step for GPT-2, on each batch.

    The two losses share no parameter, so one update on their sum is an update on each.
    """

    name = "joint"

    def __init__(
        self, selector: Selector, generator: Generator, label: Label, similarity: Similarity
    ) -> None:
        self.selector, self.generator = selector, generator
        self.label, self.similarity, self.options = label, similarity, selector.options
        self.network = nn.ModuleDict()
        if self.options.reinforcement:
            self.network["selector"] = selector
        if self.options.curriculum:
            self.network["generator"] = generator

    def parameter_groups(self) -> list[tuple[Iterable[nn.Parameter], float]]:
        options, groups = self.options, []
        if options.reinforcement:
            groups += self.selector.parameter_groups(options.joint_selector_scale)
        if options.curriculum:
            rate = options.generator_rate * options.joint_generator_scale
            groups.append((self.generator.parameters(), rate))
        return groups

    def loss(self, batch: list[Example], step: int) -> Loss:
        options, items = self.options, [self.label(example) for example in batch]
        with torch.set_grad_enabled(options.reinforcement):
            vectors = self.selector.encode(items)
        losses = []
        if options.reinforcement:
            losses.append(self._reinforcement(items, vectors))
        if options.curriculum:
            losses.append(self._curriculum(items, vectors, step))
        return Loss(torch.stack(losses).sum(), len(batch))

    def validation_loss(self, batch: list[Example]) -> Loss:
        """Minus the reward of the replies that the model would really give."""
        chosen = self.selector.choose([for_prompt(example, self.options) for example in batch])
        rewards = self._rewards(batch, chosen)
        return Loss(torch.tensor(-sum(rewards)), len(batch))

    def _reinforcement(self, items: list[Candidates], vectors: list[Tensor]) -> Tensor:
        sampled = self.selector.pointer.forward(vectors, self.options.max_facts, sample=True)
        rewards = self._rewards(items, sampled.facts_of(items))
        log_probabilities = sampled.log_probabilities
        total, count = processes.sum_numbers([sum(rewards), len(items)], log_probabilities.device)
        return reinforcement_loss(
            log_probabilities, log_probabilities.new_tensor(rewards), baseline=total / count
        )

    def _curriculum(self, items: list[Candidates], vectors: list[Tensor], step: int) -> Tensor:
        options = self.options
        with torch.no_grad():
            chosen = self.selector.pointer.forward(vectors, options.max_facts).facts_of(items)
        rate = curriculum_rate(options.curriculum_start, options.curriculum_decay, step)
        use_label = (torch.rand(len(items)) < rate).tolist()
        grounded = [
            Grounded(item.history, item.labelled_facts if labelled else facts, item.response)
            for item, facts, labelled in zip(items, chosen, use_label, strict=True)
        ]
        return self.generator.losses(grounded).sum()

    def _rewards(self, items: Sequence[Example], chosen: list[list[str]]) -> list[float]:
        """How like the response is what GPT-2 says, without dropout, given these facts."""
        generator, was_training = self.generator, self.generator.training
        prompts = [Grounded(i.history, facts) for i, facts in zip(items, chosen, strict=True)]
        # The decoder needs logits in fp32.
        with torch.autocast(generator.gpt2.positions.device.type, enabled=False):
            replies = generator.eval().generate([generator.prompt(prompt) for prompt in prompts])
        generator.train(was_training)
        return [self.similarity(r, i.response) for r, i in zip(replies, items, strict=True)]
