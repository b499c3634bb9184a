"""The rows' speeds, by hardware."""

from collections import defaultdict
from dataclasses import dataclass, replace
from statistics import fmean

from harness.leaderboard.entry import Speed
from harness.leaderboard.ranking import Row, Standings


@dataclass(frozen=True)
class Timing:
    row: Row
    speed: Speed  # the mean over the row's seeds


def by_hardware(table: Standings) -> dict[str, list[Timing]]:
    """The hardware with most rows comes first, and on each the fastest row."""
    found = defaultdict(list)
    for row in table.rows:
        for speed in _speeds(row):
            found[speed.hardware].append(Timing(row, speed))
    return {
        hardware: sorted(found[hardware], key=lambda timing: -timing.speed.responses_per_second)
        for hardware in sorted(found, key=lambda hardware: (-len(found[hardware]), hardware))
    }


def _speeds(row: Row) -> list[Speed]:
    """One per hardware: that of `bench` where there is one. An endpoint's hardware is unknown."""
    alike = defaultdict(list)
    for speed in (speed for entry in row.entries for speed in entry.speeds):
        if speed.device_type != "remote":
            alike[speed.hardware].append(speed)
    return [_mean([s for s in each if s.timed_by == "bench"] or each) for each in alike.values()]


def _mean(speeds: list[Speed]) -> Speed:
    speeds = [speed for speed in speeds if speed.precision == speeds[0].precision]
    return replace(
        speeds[0],
        responses_per_second=fmean(speed.responses_per_second for speed in speeds),
        words_per_second=fmean(speed.words_per_second for speed in speeds),
        batch_size=speeds[0].batch_size if len({s.batch_size for s in speeds}) == 1 else None,
    )
