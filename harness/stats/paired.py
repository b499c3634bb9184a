"""Whether two systems differ on the same conversations."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from harness.errors import HarnessError
from harness.metrics.arrays import Array
from harness.metrics.counts import Counts, Recipe
from harness.metrics.formulas import evaluate
from harness.stats.resampling import bootstrap_sums, percentile_interval, random_half_sums

_TIE = 1e-11  # relative to the scores: sums in another order round differently


@dataclass(frozen=True)
class Difference:
    """One score minus another. Entropy and diversity have no interval and no p-value."""

    value: float
    low: float | None = None
    high: float | None = None
    p: float | None = None  # two-sided

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def paired(a: Counts, b: Counts, metrics: Iterable[str] | None = None) -> dict[str, Difference]:
    """a minus b, for those of the metrics that both have on the same basis."""
    if a.grouping != b.grouping:
        raise HarnessError("a paired test needs the same examples, in the same conversations")
    names = [name for name in (a.metrics if metrics is None else metrics) if _alike(a, b, name)]
    values_a, values_b = a.values(), b.values()
    differences = {name: Difference(values_a[name] - values_b[name]) for name in names}
    tested = [name for name in names if name in a.recipes]
    if not tested or a.conversations < 2:
        return differences

    # Each pair of matching columns once, whatever order the two tables have them in.
    pairs = {n: list(zip(a.recipes[n].columns, b.recipes[n].columns, strict=True)) for n in tested}
    columns = sorted({pair for each in pairs.values() for pair in each})
    ours, theirs = a.table[[i for i, _ in columns]], b.table[[j for _, j in columns]]
    resampled = bootstrap_sums(np.vstack([ours, theirs])).reshape(2, len(columns), -1)
    moved = random_half_sums(theirs - ours)
    swapped = np.stack([ours.sum(axis=1)[:, None] + moved, theirs.sum(axis=1)[:, None] - moved])
    for name in tested:
        rows, formula = list(map(columns.index, pairs[name])), a.recipes[name].formula
        p = p_value(values_a[name], values_b[name], _gap(formula, swapped[:, rows]))
        low, high = percentile_interval(_gap(formula, resampled[:, rows]), a.conversations)
        differences[name] = Difference(differences[name].value, low, high, p)
    return differences


def p_value(a: float, b: float, permuted: Array) -> float:
    """How often the permuted differences are as far from 0 as a minus b. Ties count."""
    smaller = abs(permuted) < abs(a - b) - _TIE * max(abs(a), abs(b))
    return (1 + int((~smaller).sum())) / (1 + len(smaller))


def _alike(a: Counts, b: Counts, name: str) -> bool:
    ours, theirs = a.metrics.get(name), b.metrics.get(name)
    if isinstance(ours, Recipe) and isinstance(theirs, Recipe):
        return (ours.formula, ours.basis) == (theirs.formula, theirs.basis)
    return isinstance(ours, float) and isinstance(theirs, float)


def _gap(formula: str, sums: Array) -> Array:
    """Differences of shape (draws,) from sums of shape (2, columns, draws)."""
    return np.asarray(evaluate(formula, sums[0]) - evaluate(formula, sums[1]))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment: calling those under 0.05 significant errs in at most 5% of families."""
    adjusted = [0.0] * len(p_values)
    floor = 0.0
    for rank, position in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[position]))
        adjusted[position] = floor
    return adjusted
