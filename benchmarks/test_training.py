"""What fusion costs in training, once the fact vectors are cached."""

import torch

from harness.datasets import open_dataset
from harness.paths import cache_dir
from harness_plugins.trained.thesis_specs import TRANSFORMER_PRESETS
from reference_models.thesis.model import NextWord, WordModel
from reference_models.thesis.options import Scheme2Options, TransformerOptions
from reference_models.training import Plan, Setting, train

STEPS = 6


def test_scheme2_beside_transformer(benchmark, record_ratio, shared, monkeypatch):
    monkeypatch.setenv("HARNESS_DATA", str(shared / "data"))
    examples = open_dataset("cmu-dog").split("train")

    def trainer(kind):
        options = kind(**TRANSFORMER_PRESETS["small"])
        model = WordModel(options, Setting(torch.device("cpu")), cache_dir())
        corpus, plan = model.initialise(examples), Plan(STEPS, options.batch_size)
        return lambda: train(NextWord(model), corpus, [], plan, model.setting).seconds

    plain, fused = trainer(TransformerOptions), trainer(Scheme2Options)
    # Every call sees the same batches, so the first fills the cache.
    seconds = [(plain(), fused()), (plain(), benchmark.pedantic(fused, rounds=1))]
    best_plain, best_fused = map(min, zip(*seconds, strict=True))
    record_ratio("train-scheme2/transformer", best_plain / best_fused)
