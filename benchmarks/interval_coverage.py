"""How often the intervals cover, and how often the paired test rejects a true null.

    python benchmarks/interval_coverage.py [SAMPLES]

Each sample is drawn with replacement from real conversations and scored from scratch, so NIST's
weights vary as they do between test sets. The expected score is the mean over the samples. The
null is true because both systems answer with real replies picked at random.
"""

import random
import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from harness.datasets import open_dataset
from harness.evaluation.ratings.archive import read_archive
from harness.metrics import Scorer, Settings
from harness.stats import paired
from harness.tables import render

METRICS = ("nist2", "nist4", "meteor", "f1", "bleu1", "bleu2", "bleu3", "bleu4")


def cmu_dog(turns):
    """Conversations of at most this many turns, answered by repeating the last turn."""
    conversations = defaultdict(list)
    for example in open_dataset("cmu-dog").split("train"):
        conversations[example.group].append((example, example.history[-1]))
    rng = random.Random(0)
    return [rng.sample(pairs, min(turns, len(pairs))) for pairs in conversations.values()]


def dstc7():
    """Single turns with six references, answered by the best team."""
    rated = read_archive()
    return [[pair] for pair in zip(rated.examples, rated.replies["TeamB"], strict=True)]


def simulate(conversations, size, samples, metrics=METRICS):
    """For each metric, the shares of samples that are covered, rejected and marked."""
    rng = random.Random(1)
    pool = [reply for pairs in conversations for _, reply in pairs]
    scores, p_values = [], []
    for _ in range(samples):
        drawn = list(enumerate(rng.choices(conversations, k=size)))
        examples = [replace(e, group=str(n)) for n, pairs in drawn for e, _ in pairs]
        scorer = Scorer(examples, Settings(metrics))
        scores.append(scorer.score([reply for _, pairs in drawn for _, reply in pairs]))
        a, b = (scorer.score(rng.choices(pool, k=len(examples))).counts for _ in range(2))
        p_values.append(paired(a, b))
    shares = {}
    for name in metrics:
        expected = np.mean([each[name].value for each in scores])
        shares[name] = {
            "covered": np.mean([each[name].low <= expected <= each[name].high for each in scores]),
            "rejected": np.mean([each[name].p < 0.05 for each in p_values]),
            "marked": np.mean([each[name].few_matches for each in scores]),
        }
    return shares


def main(samples):
    designs = {
        "CMU DoG, 500 conversations of 4 turns": (cmu_dog(4), 500),
        "CMU DoG, 25 conversations of 20 turns": (cmu_dog(20), 25),
        "DSTC7, 500 single turns": (dstc7(), 500),
    }
    for title, (conversations, size) in designs.items():
        shares = simulate(conversations, size, samples)
        rows = [[kind, *(f"{shares[m][kind]:.1%}" for m in METRICS)] for kind in shares[METRICS[0]]]
        print(render([title, *METRICS], rows, "markdown"), end="\n\n", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
