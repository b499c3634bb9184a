import math

import pytest
import torch

from reference_models.decoding import Search, decode
from reference_models.thesis.network import Source
from reference_models.thesis.options import TransformerOptions
from reference_models.thesis.transformer import Transformer, sinusoids
from reference_models.thesis.vocabulary import END, START
from tests.pegasus import as_pegasus

SOURCES = [[7, 8, 9, 10], [11]]


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = Transformer(TransformerOptions(layers=2, width=16, heads=2), 30).eval()
    network.embedding.weight.data *= 50
    return network


def test_sinusoids_by_hand():
    expected = [math.sin(3), math.cos(3), math.sin(0.03), math.cos(0.03)]
    assert sinusoids(torch.tensor([3]), 4)[0].tolist() == pytest.approx(expected)


def test_logits_equal_those_of_an_independent_implementation(network):
    theirs, inputs = as_pegasus(network), [[START, 12], [START, 13, 14]]
    expected = [
        theirs(torch.tensor([source]), decoder_input_ids=torch.tensor([target])).logits[0]
        for source, target in zip(SOURCES, inputs, strict=True)
    ]
    torch.testing.assert_close(network(list(map(Source, SOURCES)), inputs), torch.cat(expected))


def test_beams_equal_those_of_generate(network):
    found = decode(network, list(map(Source, SOURCES)), Search(END, 6, 6, beams=4))
    for source, hypotheses in zip(SOURCES, found, strict=True):
        expected = as_pegasus(network).generate(
            torch.tensor([source]),
            num_beams=4,
            num_return_sequences=4,
            min_new_tokens=6,
            max_new_tokens=6,
        )
        assert [h.tokens for h in hypotheses] == expected[:, 1:].tolist()
