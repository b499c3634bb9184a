import pytest
import torch

from harness.datasets import demo
from harness.metrics.f1 import unigram_f1
from reference_models.gpt2.options import GeneratorOptions
from reference_models.gpt2.truncated import TruncatedGpt2
from reference_models.knowledgpt.model import KnowledGpt
from reference_models.knowledgpt.options import KnowledGptOptions
from reference_models.thesis import options
from reference_models.thesis.model import WordModel
from reference_models.training import Setting
from tests.stand_ins import random_bert, random_gpt2


@pytest.fixture(scope="session")
def examples():
    return demo.load(None, "valid")


@pytest.fixture(scope="session")
def texts(examples):
    return [text.lower() for e in examples for text in (*e.history, *e.facts, e.response)]


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory, texts):
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 48}
    folder = tmp_path_factory.mktemp("bert")
    return random_bert(
        folder, texts, vocab_size=700, num_hidden_layers=2, initializer_range=0.2, **sizes
    )


@pytest.fixture(scope="session")
def tiny_gpt2(tmp_path_factory, texts):
    sizes = {"n_embd": 32, "n_head": 2, "n_layer": 2, "initializer_range": 0.2}
    return random_gpt2(tmp_path_factory.mktemp("gpt2"), texts, vocab_size=700, **sizes)


@pytest.fixture(scope="session")
def make_model(tiny_bert, tiny_gpt2, tmp_path_factory):
    """Builds any of the reference models, untrained and small enough to train in a moment."""
    cache = tmp_path_factory.mktemp("cache")
    common = {"batch_size": 8, "validate_every": 3, "valid_examples": 8, "max_tokens": 8}
    words = common | {"layers": 2, "width": 32, "steps": 8, "warmup_steps": 2, "beams": 3}
    words |= {"learning_rate": 0.01}
    fusion = words | {"encoder": tiny_bert}
    gpt2 = common | {"generator": tiny_gpt2, "generator_steps": 5, "generator_rate": 0.003}
    gpt2 |= {"min_tokens": 1}
    selector = {"encoder": tiny_bert, "selector_width": 16, "selector_steps": 5, "joint_steps": 5}
    selector |= {"joint_batch_size": 4, "curriculum_decay": 0.2}
    word_models = {
        "seq2seq": (options.Seq2SeqOptions, words),
        "lstm": (options.LstmOptions, words),
        "transformer": (options.TransformerOptions, words),
        "scheme1": (options.Scheme1Options, fusion),
        "scheme2": (options.Scheme2Options, fusion),
    }

    def make(name, setting=None, **changes):
        setting = setting or Setting(torch.device("cpu"))
        if name == "knowledgpt":
            return KnowledGpt(KnowledGptOptions(**gpt2 | selector | changes), setting, unigram_f1)
        if name == "gpt2-trunc":
            return TruncatedGpt2(GeneratorOptions(**gpt2 | changes), setting)
        kind, defaults = word_models[name]
        return WordModel(kind(**defaults | changes), setting, cache)

    return make
