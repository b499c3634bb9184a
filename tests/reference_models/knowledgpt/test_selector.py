import math

import pytest
import torch

from reference_models.knowledgpt.pointer import Pointer


def test_likelihood_of_labels_under_even_scores():
    pointer = Pointer(4, 3)
    pointer.score.weight.data.zero_()
    facts = [torch.randn(3, 4), torch.randn(3, 4), torch.randn(1, 4), torch.randn(0, 4)]
    selection = pointer(facts, 3, labels=[[2], [0, 1, 2], [0], []])
    # One of three facts; then one of two facts and the stop symbol; then one of one and it.
    expected = [1 / 3 * 1 / 3, 1 / 3 * 1 / 3 * 1 / 2, 1, 1]
    assert selection.log_probabilities.exp().tolist() == pytest.approx(expected)


def test_scores_are_additive_attention():
    pointer = Pointer(1, 1).requires_grad_(False)
    for weight, value in [
        (pointer.of_fact.weight, 2.0),
        (pointer.of_fact.bias, 0.1),
        (pointer.of_state.weight, 0.5),
        (pointer.first_state, 0.4),
        (pointer.score.weight, 3.0),
    ]:
        weight.fill_(value)
    low, high = (math.exp(3 * math.tanh(2 * e + 0.5 * 0.4 + 0.1)) for e in (-1, 0.25))
    selection = pointer([torch.tensor([[-1.0], [0.25]])], 1)
    assert selection.chosen == [[1]]
    assert selection.log_probabilities.exp().item() == pytest.approx(high / (low + high))


def test_samples_never_repeat_and_may_stop():
    torch.manual_seed(0)
    chosen = Pointer(4, 3)([torch.randn(4, 4)] * 200, 3, sample=True).chosen
    assert all(len(set(picks)) == len(picks) for picks in chosen)
    assert {len(picks) for picks in chosen} == {1, 2, 3}


def test_a_pair_loses_its_oldest_history_first(make_model):
    model = make_model("knowledgpt", pair_tokens=11)
    model.initialise([])

    def pair(history, fact):
        ids, first = model.selector.pair(history, fact)
        return " ".join(map(model.selector.tokenizer.id_to_token, ids)), first

    history = ["never read", "what is in the museum?", "the park"]
    assert pair(history, "red bus") == ("[CLS] the museum ? the park . [SEP] red bus [SEP]", 8)
    assert pair(history, "bus " * 20) == ("[CLS] park . [SEP]" + " bus" * 6 + " [SEP]", 4)


def test_recomputing_activations_gives_the_same_gradients(make_model, examples, monkeypatch):
    model = make_model("knowledgpt")
    model.initialise([])
    selector, gradients = model.selector.train(), []
    for kept in (1000, 0):
        monkeypatch.setattr("reference_models.knowledgpt.selector.MOST_PAIRS_KEPT", kept)
        torch.manual_seed(0)
        total = torch.cat(selector.encode(examples[:20]))[:, 0].sum()
        gradients += torch.autograd.grad(total, selector.bert.words.weight)
    torch.testing.assert_close(*gradients)
