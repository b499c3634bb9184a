"""Seeded resamples of a table of counts, and the percentile bootstrap."""

import math
from collections.abc import Iterator

import numpy as np

from harness.metrics.arrays import Array
from harness.metrics.counts import Counts

RESAMPLES = 1_000
PERMUTATIONS = 10_000
SEED = 0
_CELLS_AT_ONCE = 2**18  # so that a block of weights stays in the processor's cache

Interval = tuple[float, float]


def _random_blocks(rows: int, columns: int, bits_each: int) -> Iterator[Array]:
    """Random 64-bit words, with `bits_each` bits for each column, a block of rows at a time.

    numpy keeps this raw stream the same between releases, which it does not promise for `integers`.
    """
    generator = np.random.PCG64(SEED)
    step = max(_CELLS_AT_ONCE // columns, 16)
    for first in range(0, rows, step):
        shape = (min(step, rows - first), (columns * bits_each + 63) // 64)
        yield generator.random_raw(shape).astype("<u8", copy=False)


def bootstrap_draws(size: int) -> Iterator[Array]:
    """Which of `size` units each resample draws, in blocks of shape (resamples, size)."""
    for block in _random_blocks(RESAMPLES, size, 32):
        draws = block.view("<u4")[:, :size].astype(np.int64)
        draws *= size
        draws >>= 32
        yield draws


def bootstrap_sums(table: Array) -> Array:
    """From counts of shape (columns, conversations), sums of shape (columns, RESAMPLES)."""
    size, sums = table.shape[1], []
    for draws in bootstrap_draws(size):
        draws += size * np.arange(len(draws))[:, None]
        times_drawn = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        sums.append(table @ times_drawn.astype(float).T)
    return np.hstack(sums)


def random_half_sums(table: Array) -> Array:
    """Sums of shape (columns, PERMUTATIONS), in which a coin decides on each conversation."""
    size = table.shape[1]
    return np.hstack(
        [
            table @ np.unpackbits(block.view(np.uint8), axis=1, count=size).astype(float).T
            for block in _random_blocks(PERMUTATIONS, size, 1)
        ]
    )


def percentile_interval(resampled: Array, units: int) -> Interval | tuple[None, None]:
    """A 95% interval from those resamples of `units` units in which the statistic exists."""
    ordered = np.sort(resampled[np.isfinite(resampled)])
    if not len(ordered):
        return None, None
    ranks, tail = np.arange(len(ordered)), _tail(units)
    low, high = np.interp([tail * ranks[-1], (1 - tail) * ranks[-1]], ranks, ordered)
    return float(low), float(high)


def _tail(units: int) -> float:
    """2.5% for many units. Resamples of a few vary too little, so less is cut from their ends."""
    z, freedom = 1.959964, units - 1
    # Student's quantile by its series in z, which spares every scoring the import of scipy.
    t = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    return math.erfc(t * math.sqrt(units / freedom / 2)) / 2


def intervals_of(counts: Counts) -> dict[str, Interval | tuple[None, None]]:
    """The 95% interval of each metric that can be resampled. One conversation gives none."""
    if counts.conversations < 2:
        return {}
    sums = bootstrap_sums(counts.table)
    return {
        name: percentile_interval(each.score(sums), counts.conversations)
        for name, each in counts.recipes.items()
    }
