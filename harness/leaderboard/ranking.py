"""Which results share a table, which share a row, and who is better than whom."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.evaluation.report import SIGNIFICANCE
from harness.leaderboard.entry import Entry
from harness.leaderboard.rounding import settled
from harness.leaderboard.seeds import Seeds
from harness.metrics import BUILTIN
from harness.metrics.signature import base_signature
from harness.stats import Difference


@dataclass(frozen=True, eq=False)
class Row:
    """Runs that differ only in their seed."""

    entries: list[Entry]

    @property
    def first(self) -> Entry:
        return self.entries[0]

    @property
    def label(self) -> str:
        name = self.first.name
        mark = "probe" if self.first.probe else "human" if self.first.human else ""
        return name if mark in ("", name.lower()) else f"{name} ({mark})"

    @property
    def stands_apart(self) -> bool:
        """The `human` row has fewer references than the others, so no paired test fits it."""
        return self.first.source_data_hash is not None

    @cached_property
    def seeds(self) -> Seeds:
        return Seeds([entry.counts for entry in self.entries])

    @cached_property
    def swapped(self) -> list[Entry]:
        """The runs that also answered with unrelated facts."""
        return [entry for entry in self.entries if entry.swapped_counts]

    @cached_property
    def _with_either_facts(self) -> tuple[Seeds, Seeds]:
        whole = self.swapped == self.entries
        true = self.seeds if whole else Seeds([entry.counts for entry in self.swapped])
        return true, Seeds([e.swapped_counts for e in self.swapped if e.swapped_counts])

    def drop(self, metric: str) -> Difference | None:
        """The score with the true facts minus that with unrelated ones."""
        if not self.swapped:
            return None
        true, swapped = self._with_either_facts
        return true.minus(swapped, metric) if true.comparable(swapped, metric) else None


class Standings:
    """The results for one split of one dataset."""

    def __init__(self, entries: Sequence[Entry], metric: str) -> None:
        entries = sorted(entries, key=lambda entry: (entry.added, entry.filename))
        self.model = _most_usual(entries)  # an entry that stands for the table's data and settings
        self.kept_out: list[tuple[Entry, str]] = []
        self.rows = self._form_rows(entries)
        present = {name for row in self.rows for name in row.seeds.scores}
        order = [*(spec.name for spec in BUILTIN), *sorted(present)]
        self.metrics = [name for name in dict.fromkeys(order) if name in present]
        self._higher = {k: v for row in self.rows for k, v in row.first.higher_is_better.items()}
        # A table that lacks the metric asked for is sorted by its first.
        self.metric = metric if metric in present else next(iter(self.metrics), metric)
        self._ranked = self._rankable()
        self.rows.sort(key=self._position)
        self.ranks = {row: self._rank(row) for row in self._ranked}

    @property
    def title(self) -> str:
        return f"{self.model.dataset}, {self.model.split}" + " (synthetic)" * self.model.synthetic

    def beats(self, row: Row, other: Row, metric: str) -> bool:
        """Significantly better or, on a metric that has no test, just better."""
        if self._merit(row, metric) <= self._merit(other, metric):
            return False
        if row.seeds.scores[metric].low is None:
            return metric not in row.first.counts.recipes
        return is_significant(row.seeds.minus(other.seeds, metric))

    def best_probe(self, metric: str) -> Row | None:
        probes = [row for row in self.rows if row.first.probe and metric in row.seeds.scores]
        if self._higher.get(metric) is None:
            return None
        return max(probes, key=lambda row: self._merit(row, metric), default=None)

    def trails_probe(self, row: Row, metric: str) -> bool:
        """Whether the row fails to beat the best probe on this metric."""
        probe = self.best_probe(metric)
        if probe is None or probe is row or row.stands_apart:
            return False
        return row.seeds.comparable(probe.seeds, metric) and not self.beats(row, probe, metric)

    def _form_rows(self, entries: Sequence[Entry]) -> list[Row]:
        by_name: dict[str, list[Entry]] = {}
        for entry in entries:
            fellows = by_name.get(entry.name, [])
            if reason := _why_unlike(entry, self.model) or _why_not_a_seed(entry, fellows):
                self.kept_out.append((entry, reason))
            else:
                by_name[entry.name] = [*fellows, entry]
        return [Row(sorted(runs, key=lambda run: run.seed or 0)) for runs in by_name.values()]

    def _merit(self, row: Row, metric: str) -> float:
        sign = -1 if self._higher.get(metric) is False else 1
        return sign * settled(row.seeds.scores[metric].value)

    def _rankable(self) -> list[Row]:
        """Perplexities by different tokenisers, say, cannot share a ranking."""
        scores = {
            row: row.seeds.scores[self.metric]
            for row in self.rows
            if self.metric in row.seeds.scores and not row.stands_apart
        }
        bases = Counter(score.basis for score in scores.values())
        return [row for row, score in scores.items() if score.basis == bases.most_common(1)[0][0]]

    def _position(self, row: Row) -> tuple[bool, float, str]:
        if row in self._ranked or (row.stands_apart and self.metric in row.seeds.scores):
            return False, -self._merit(row, self.metric), row.first.name
        return True, 0.0, row.first.name

    def _rank(self, row: Row) -> int | None:
        if self._higher.get(self.metric) is None or self.metric not in row.first.counts.recipes:
            return None  # nothing is significantly better where there is no direction or no test
        return 1 + sum(self.beats(other, row, self.metric) for other in self._ranked)


def rank(entries: Iterable[Entry], metric: str) -> list[Standings]:
    """One table for each dataset and split, those of real data first."""
    tables = defaultdict(list)
    for entry in entries:
        tables[entry.synthetic, entry.dataset, entry.split].append(entry)
    return [Standings(tables[key], metric) for key in sorted(tables)]


def is_significant(difference: Difference) -> bool:
    return difference.p is not None and difference.p < SIGNIFICANCE


def _most_usual(entries: Sequence[Entry]) -> Entry:
    """Of the whole runs, the first on the terms that most systems share."""
    whole = [entry for entry in entries if not entry.partial]
    candidates = [entry for entry in whole if not entry.source_data_hash] or whole or entries
    systems = Counter(terms for terms, _ in {(entry.terms, entry.name) for entry in candidates})
    return max(candidates, key=lambda entry: systems[entry.terms])


def _why_unlike(entry: Entry, model: Entry) -> str | None:
    ours, theirs = (each.source_data_hash or each.data_hash for each in (entry, model))
    # `human` leaves out the examples that have one reference, and still belongs to their table.
    held_out = entry.source_data_hash is not None and not model.partial and ours == theirs
    if entry.partial and not held_out:
        return f"a partial run, of {entry.n:,} examples"
    if ours != theirs:
        return f"its data hash is {ours:.16}, and the table's {theirs:.16}"
    ours, theirs = base_signature(entry.signature), base_signature(model.signature)
    skipped = int(held_out)  # the first part is the number of references
    if ours.split("|")[skipped:] != theirs.split("|")[skipped:]:
        return f"its signature is {ours}, and the table's {theirs}"
    if not held_out and entry.counts.grouping != model.counts.grouping:
        return "its examples are grouped into other conversations than the table's"
    return None


def _why_not_a_seed(entry: Entry, fellows: Sequence[Entry]) -> str | None:
    if fellows and (differences := entry.differs_in(fellows[0])):
        return f"the row of this name differs in {', '.join(differences)}"
    if any(entry.seed == fellow.seed for fellow in fellows):
        return "the row already has a run with this seed"
    trained_with = entry.training.get("seed")  # differs from the run's own after --from
    if trained_with is not None and any(f.training.get("seed") == trained_with for f in fellows):
        return "the row already has weights that were trained with this seed"
    return None
