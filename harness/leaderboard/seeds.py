"""Statistics of a mean over seeds. With one seed they are those of `harness compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean, stdev

import numpy as np

from harness.metrics import Counts, Score, Scores
from harness.metrics.arrays import Array
from harness.metrics.formulas import evaluate
from harness.stats import Difference, p_value
from harness.stats.resampling import bootstrap_sums, percentile_interval, random_half_sums


@dataclass(frozen=True)
class _Draws:
    """One run's resamples. All runs meet the same draws, so they serve for every pair."""

    counts: Counts

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.counts, intervals=False)

    @cached_property
    def resampled(self) -> dict[str, Array]:
        sums = bootstrap_sums(self.counts.table)
        return {name: recipe.score(sums) for name, recipe in self.counts.recipes.items()}

    @cached_property
    def _halves(self) -> Array:
        return random_half_sums(self.counts.table)

    def split(self, metric: str) -> tuple[Array, Array]:
        """The sums that stay and those that change sides, each of shape (columns, draws)."""
        columns = list(self.counts.recipes[metric].columns)
        moved = self._halves[columns]
        return self.counts.table[columns].sum(axis=1)[:, None] - moved, moved


class Seeds:
    """Runs on the same conversations. A metric counts if all have it on the same basis."""

    def __init__(self, runs: Sequence[Counts]) -> None:
        self._runs = [_Draws(counts) for counts in runs]
        self._conversations = runs[0].conversations
        self.scores: dict[str, Score] = {}
        self.spreads: dict[str, float] = {}  # sample standard deviations, given several runs
        for name, first in self._runs[0].scores.items():
            found = [run.scores[name] for run in self._runs if name in run.scores]
            if [score.basis for score in found] == [first.basis] * len(runs):
                values = [score.value for score in found]
                interval = self._interval(self._resampled(name))
                few_matches = any(score.few_matches for score in found)
                self.scores[name] = Score(fmean(values), *interval, few_matches, first.basis)
                if len(runs) > 1:
                    self.spreads[name] = stdev(values)

    def comparable(self, other: "Seeds", metric: str) -> bool:
        ours, theirs = self.scores.get(metric), other.scores.get(metric)
        return ours is not None and theirs is not None and ours.basis == theirs.basis

    def minus(self, other: "Seeds", metric: str) -> Difference:
        """The difference of the means, with a paired interval and permutation test."""
        ours, theirs = self.scores[metric].value, other.scores[metric].value
        a, b = self._resampled(metric), other._resampled(metric)
        if a is None or b is None:
            return Difference(ours - theirs)
        if ours == theirs:  # every draw is as far from 0, so none need be made
            return Difference(0.0, *self._interval(a - b), 1.0)
        formula = self._runs[0].counts.recipes[metric].formula
        sides = ([run.split(metric) for run in side._runs] for side in (self, other))
        swaps = [
            evaluate(formula, a_kept + b_moved) - evaluate(formula, b_kept + a_moved)
            for (a_kept, a_moved), (b_kept, b_moved) in product(*sides)
        ]
        p = p_value(ours, theirs, np.mean(swaps, axis=0))
        return Difference(ours - theirs, *self._interval(a - b), p)

    def _resampled(self, metric: str) -> Array | None:
        if self._conversations < 2 or any(metric not in run.resampled for run in self._runs):
            return None
        return np.asarray(np.mean([run.resampled[metric] for run in self._runs], axis=0))

    def _interval(self, resampled: Array | None) -> tuple[float | None, float | None]:
        if resampled is None:
            return None, None
        return percentile_interval(resampled, self._conversations)
