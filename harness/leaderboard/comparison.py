"""Paired differences between rows, from their stored counts alone."""

from collections.abc import Sequence

from harness.errors import HarnessError
from harness.evaluation.comparison import Comparison, Contrast, require_several, with_holm
from harness.evaluation.report import comparison_table, with_notes
from harness.leaderboard.ranking import Row, Standings
from harness.metrics.signature import with_bases
from harness.registry import suggest


def compare_rows(
    standings: Sequence[Standings], names: Sequence[str]
) -> dict[str, list[Comparison]]:
    """Each later row against the first, by the title of every table that has them all."""
    require_several(len(names))
    tables = {table: {row.first.name: row for row in table.rows} for table in standings}
    known = {name for rows in tables.values() for name in rows}
    for name in names:
        if name not in known:
            raise HarnessError(f"no row is named {name!r}.{suggest(name, known)}")
    found = {
        table.title: with_holm([_compare(table, rows[name], rows[names[0]]) for name in names[1:]])
        for table, rows in tables.items()
        if rows.keys() >= set(names)
    }
    if not found:
        raise HarnessError(f"no table has all of {', '.join(names)}, so they answered other data")
    return found


def tables(found: dict[str, list[Comparison]], style: str) -> str:
    """What `compare_rows` found, in one of `tables.FORMATS`."""
    if style == "csv":
        return comparison_table([pair for pairs in found.values() for pair in pairs], style)
    return "\n\n".join(
        with_notes(comparison_table(pairs, style), [f"On {title}."], style)
        for title, pairs in found.items()
    )


def _compare(table: Standings, row: Row, baseline: Row) -> Comparison:
    for each in (row, baseline):
        if each.stands_apart:
            raise HarnessError(f"{each.first.name} has other references, so no paired test fits it")
    contrasts = {}
    for metric in table.metrics:
        if row.seeds.comparable(baseline.seeds, metric):
            ours, theirs = row.seeds.scores[metric], baseline.seeds.scores[metric]
            contrasts[metric] = Contrast.of(ours, theirs, row.seeds.minus(baseline.seeds, metric))
    entry = row.first
    return Comparison(
        entry.name,
        baseline.first.name,
        contrasts,
        n=entry.n,
        conversations=entry.counts.conversations,
        partial=entry.partial,
        synthetic=entry.synthetic,
        data_hash=entry.data_hash,
        signature=with_bases(entry.signature, [row.seeds.scores[m].basis for m in contrasts]),
    )
