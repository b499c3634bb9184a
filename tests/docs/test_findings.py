"""The figures that the README and the findings quote are those of the stored results."""

from pathlib import Path

import pytest

from harness.evaluation.report import figure
from harness.leaderboard.folder import Leaderboard, Pages
from harness.leaderboard.ranking import is_significant
from tests.leaderboard.helpers import Page

ROOT = Path(__file__).resolve().parents[2]
METRICS = {"NIST-4": "nist4", "METEOR": "meteor", "F1": "f1", "Distinct-2": "div2"}
METRICS |= {"Knowledge F1": "knowledge_f1", "Perplexity": "ppl"}


@pytest.fixture(scope="module")
def rows():
    (table,) = (t for t in Pages(Leaderboard(ROOT / "leaderboard")).standings if "cmu" in t.title)
    return {row.first.name: row for row in table.rows}


def quoted(page, kind):
    """(first cell, metric, text) for the metrics' cells in each table whose heading starts so."""
    tables = Page.of_markdown((ROOT / page).read_text(encoding="utf-8")).tables
    cells = [
        (line[0], METRICS[title], text)
        for header, *lines in tables
        if header[0] == kind
        for line in lines
        for title, text in zip(header, line, strict=True)
        if title in METRICS
    ]
    assert cells
    return cells


def shown(difference):
    text = figure(difference.value, difference.low, difference.high, sign="+")
    return text + " *" * is_significant(difference)


def test_the_headline_table(rows):
    for label, metric, text in quoted("README.md", "System"):
        assert text == figure(rows[label.split()[0]].seeds.scores[metric].value)


def test_differences(rows):
    for label, metric, text in quoted("docs/findings.md", "Difference"):
        ours, _, theirs = label.split()
        assert text == shown(rows[ours].seeds.minus(rows[theirs].seeds, metric))


def test_drops_with_swapped_facts(rows):
    for name, metric, text in quoted("docs/findings.md", "Drop for"):
        assert text == shown(rows[name].drop(metric))
