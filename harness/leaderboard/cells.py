"""Figures as the tables show them."""

from statistics import fmean

from harness.evaluation.report import figure
from harness.leaderboard.document import Cell, Column
from harness.leaderboard.ranking import Row, Standings, is_significant
from harness.leaderboard.rounding import compact, settled

TRAILS, FEW_MATCHES, SIGNIFICANT = "▽", "†", "*"
_TRAINING_HARDWARE = ("device", "device_type", "threads", "processes")


def estimate(
    value: float, low: float | None, high: float | None, marks: str = "", sign: str = ""
) -> Cell:
    bounds = [settled(each) for each in (low, high) if each is not None]
    text = figure(settled(value), sign=sign)
    interval = f"[{', '.join(map(figure, bounds))}]" if bounds else ""
    return Cell(f"{marks} {text}".strip(), interval, settled(value))


def quantity(value: float | None) -> Cell:
    return Cell() if value is None else Cell(compact(value), number=value)


def systems(rows: list[Row]) -> Column:
    return Column("System", [Cell(row.label, _about(row)) for row in rows])


def _about(row: Row) -> str:
    seeds = [f"{len(row.entries)} seeds"] * (len(row.entries) > 1)
    part = [f"{row.first.n:,} examples"] * row.first.partial
    return ", ".join(filter(None, [row.first.preset, *seeds, *part]))


def scores(table: Standings, metric: str) -> Column:
    return Column(metric, [_score(table, row, metric) for row in table.rows])


def _score(table: Standings, row: Row, metric: str) -> Cell:
    if not (score := row.seeds.scores.get(metric)):
        return Cell()
    marks = TRAILS * table.trails_probe(row, metric) + FEW_MATCHES * score.few_matches
    cell = estimate(score.value, score.low, score.high, marks)
    if (spread := row.seeds.spreads.get(metric)) is None:
        return cell
    return Cell(cell.text, f"{cell.detail}\n±{figure(settled(spread))}".strip(), cell.number)


def drop(row: Row, metric: str) -> Cell:
    if not (found := row.drop(metric)):
        return Cell()
    if not any(settled(each or 0) for each in (found.value, found.low, found.high)):
        return Cell("0", number=0)
    return estimate(found.value, found.low, found.high, SIGNIFICANT * is_significant(found), "+")


def budget(row: Row) -> Cell:
    """The mean training time of a run, and its steps."""
    seconds, steps = (_mean_of(row, key) for key in ("seconds", "steps"))
    if seconds is None:
        return Cell()
    training = row.first.training
    time = f"{seconds / 3600:.1f} h" if seconds >= 7200 else f"{seconds / 60:.0f} min"
    if seconds < 120:
        time = f"{seconds:.0f} s" if seconds >= 1 else "<1 s"
    on_gpu = training.get("device_type") not in (None, "cpu", "remote")
    units = training.get("processes", 1) * (1 if on_gpu else training.get("threads", 1))
    detail = [f"{units} {'GPU' if on_gpu else 'thread'}{'s' * (units > 1)}"]
    if steps:
        detail.insert(0, f"{compact(steps)} steps")
    return Cell(time, "\n".join(detail), seconds)


def _mean_of(row: Row, key: str) -> float | None:
    """Over the seeds that trained on the same hardware as the first."""
    first = row.first.training
    values = [
        entry.training.get(key)
        for entry in row.entries
        if all(entry.training.get(part) == first.get(part) for part in _TRAINING_HARDWARE)
    ]
    numbers = [value for value in values if isinstance(value, int | float)]
    return fmean(numbers) if numbers else None
