from dataclasses import astuple

import numpy as np
import pytest

from harness.leaderboard.seeds import Seeds
from harness.metrics import Scorer, Scores, Settings
from harness.protocol import Example
from harness.stats import paired
from tests.leaderboard.helpers import NOISE, counts_of


def test_one_seed_gives_the_figures_of_score_and_compare():
    random = np.random.default_rng(1)

    def sentences():
        return [" ".join(random.choice(list("bcdefgh"), random.integers(2, 9))) for _ in range(80)]

    examples = [
        Example(str(i), (), (), t, (t,), group=str(i // 2)) for i, t in enumerate(sentences())
    ]
    scorer = Scorer(examples, Settings(metrics="nist4,bleu2,f1,div2"))
    a, b = (scorer.score(sentences()).counts for _ in range(2))
    assert Seeds([a]).scores == dict(Scores(a))
    for metric, expected in paired(a, b).items():
        assert astuple(Seeds([a]).minus(Seeds([b]), metric)) == pytest.approx(astuple(expected))


def test_several_seeds_are_tested_as_their_mean():
    """For a metric that is a mean itself, the mean over seeds can be taken first."""
    runs = NOISE[:3] + np.array([[0.1], [0.2], [0.6]])
    seeds = Seeds([counts_of(run) for run in runs])
    assert seeds.scores["nist4"].value == pytest.approx(0.3)
    assert seeds.spreads["nist4"] == pytest.approx(0.07**0.5)
    expected = paired(counts_of(runs.mean(axis=0)), counts_of(NOISE[3]))["nist4"]
    found = seeds.minus(Seeds([counts_of(NOISE[3])]), "nist4")
    assert astuple(found) == pytest.approx(astuple(expected))
    assert 0.001 < found.p < 0.5


def test_a_row_does_not_differ_from_itself():
    seeds = Seeds([counts_of(run) for run in NOISE[:2] + 1])
    assert astuple(seeds.minus(seeds, "nist4")) == (0, 0, 0, 1)


def test_seeds_on_different_bases_have_no_mean():
    runs = [counts_of(NOISE[0], "ppl", f"tokenizer:{name}") for name in "ab"]
    assert Seeds(runs).scores == {}
