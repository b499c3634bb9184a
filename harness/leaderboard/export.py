"""The standings for other programs, and for the terminal."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from harness import tables
from harness.evaluation.report import csv_table, with_notes
from harness.leaderboard import sections
from harness.leaderboard.ranking import Row, Standings
from harness.leaderboard.rounding import settled

TSV_START = "dataset\tsplit\tname\t"


def records(standings: Sequence[Standings]) -> list[dict[str, Any]]:
    """One record for each score of each row."""
    return [
        _record(table, row, metric)
        for table in standings
        for row in table.rows
        for metric in table.metrics
        if metric in row.seeds.scores
    ]


def _record(table: Standings, row: Row, metric: str) -> dict[str, Any]:
    entry, score = row.first, row.seeds.scores[metric]
    figures = {"value": score.value, "low": score.low, "high": score.high}
    figures["seed_sd"] = row.seeds.spreads.get(metric)
    return {
        **{key: getattr(entry, key) for key in ("dataset", "split", "name")},
        "metric": metric,
        **{key: x if x is None else float(f"{settled(x):.6g}") for key, x in figures.items()},
        "seeds": len(row.entries),
        "rank": table.ranks.get(row) if metric == table.metric else None,
        "basis": score.basis,
        **{mark: getattr(entry, mark) for mark in ("probe", "human", "synthetic")},
    }


def tsv(standings: Sequence[Standings]) -> str:
    out = io.StringIO()
    rows = csv.reader(io.StringIO(csv_table(records(standings))))
    csv.writer(out, "excel-tab", lineterminator="\n").writerows(rows)
    return out.getvalue()


def summary(standings: Sequence[Standings], style: str) -> str:
    """Each headline table in one of `tables.FORMATS`. The plain ones leave out the intervals."""
    if style == "csv":
        return csv_table(records(standings))
    parts = []
    for table in filter(lambda table: table.rows, standings):
        shown = sections.headline(table)
        rows = [
            [
                cell.text
                if style == "plain"
                else tables.one_line(f"{cell.text} {cell.detail}").strip()
                for cell in row
            ]
            for row in shown.rows
        ]
        rendered = tables.render([column.title for column in shown.columns], rows, style)
        parts.append(with_notes(rendered, [f"On {table.title}.", *sections.legend(table)], style))
    return "\n\n".join(parts)
