import math

import pytest
import torch

from harness import Example
from harness.metrics.f1 import unigram_f1
from reference_models.knowledgpt import candidates
from reference_models.knowledgpt.formulas import curriculum_rate, pseudo_label, reinforcement_loss
from reference_models.knowledgpt.options import KnowledGptOptions

RESPONSE = "owls hunt mice nightly"


def test_pseudo_label_is_the_best_prefix_of_the_ranking():
    # Alone their F1s are 0, 1/3, 2/3 and 2/7; the prefixes reach 2/3, 3/4, 8/11 and 2/3.
    facts = ["rain", "mice squeak", "owls hunt", "nightly news today"]
    assert pseudo_label(facts, RESPONSE, unigram_f1, max_facts=4) == [2, 1]
    assert pseudo_label(facts, RESPONSE, unigram_f1, max_facts=1) == [2]


def test_pseudo_label_ties_and_no_facts():
    assert pseudo_label(["rain", "snow"], RESPONSE, unigram_f1, max_facts=2) == [0]
    assert pseudo_label([], RESPONSE, unigram_f1, max_facts=2) == []


def test_reinforcement_loss():
    loss = reinforcement_loss(torch.tensor([0.5, 0.25]).log(), torch.tensor([0.8, 0.2]), 0.5)
    assert loss.item() == pytest.approx(0.3 * math.log(2) - 0.3 * math.log(4))


def test_curriculum_rate():
    assert curriculum_rate(0.8, 1e-5, 0) == 0.8
    assert curriculum_rate(0.8, 1e-5, 100_000) == pytest.approx(0.294304, abs=1e-6)


def test_candidates_are_limited_without_losing_the_label_or_the_order():
    facts = (*(f"filler {letter}" for letter in "bcdefgh"), "owls hunt", "filler b", "barn door")
    example = Example("1", ("which barn?",), facts, RESPONSE)
    item = candidates.for_training(example, KnowledGptOptions(train_candidates=4), unigram_f1, 0)
    assert item.labelled_facts == ["owls hunt"]
    assert len(item.facts) == 4
    assert list(item.facts) == sorted(item.facts, key=facts.index)
    limited = candidates.for_prompt(example, KnowledGptOptions(candidates=2))
    assert limited.facts == ("filler b", "barn door")
