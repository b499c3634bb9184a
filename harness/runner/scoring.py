"""The part of a result that can be worked out from a run folder, without the system."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from harness import metrics
from harness.datasets import Dataset
from harness.errors import HarnessError
from harness.protocol import Example, Likelihood, Reply
from harness.runner.folder import RunFolder
from harness.runner.journal import Journal, Record

if TYPE_CHECKING:
    from harness.metrics import Scorer, Scores


def settings_for(dataset: Dataset, flags: Mapping[str, Any]) -> metrics.Settings:
    """The dataset's own way of scoring, changed by the user's flags."""
    unknown = flags.keys() - {item.name for item in fields(metrics.Settings)}
    if unknown:
        raise HarnessError(f"unknown setting {min(unknown)!r}")
    return metrics.Settings(**{"straighten_quotes": dataset.spec.straighten_quotes, **flags})


def replies_in(journal: Journal, examples: Sequence[Example]) -> list[Reply]:
    """The saved reply to each example."""
    records = _records(journal, examples)
    if not all(isinstance(record.get("response"), str) for record in records):
        raise HarnessError(f"{journal.path} is damaged: a line has no response")
    return [Reply(record["response"], record.get("extras", {})) for record in records]


def as_fields(scores: "Scores", settings: metrics.Settings) -> dict[str, Any]:
    """The fields of a result that hold its scores."""
    return {
        "scores": scores.to_json(),
        "signature": scores.signature,
        "scoring": {**asdict(settings), "metrics": list(settings.metrics)},
    }


def score_folder(
    folder: RunFolder,
    examples: Sequence[Example],
    scorer: "Scorer",
    settings: metrics.Settings,
    result: Mapping[str, Any],
) -> tuple[dict[str, Any], "Scores"]:
    """The result with its scores filled in, and the scores with their counts."""
    likelihoods = None
    if result.get("tokenizer") is not None:
        records = _records(folder.likelihoods, examples)
        likelihoods = [Likelihood(record["loss"], record["tokens"]) for record in records]
    replies = replies_in(folder.responses, examples)
    scores = scorer.score(replies, likelihoods, result.get("tokenizer") or "")
    scored = {**result, **as_fields(scores, settings)}
    if result.get("swapped_facts"):
        drops = _drops(folder, examples, settings, scorer, scores)
        scored["swapped_facts"] = {**result["swapped_facts"], "drop": drops}
    return scored, scores


def _drops(
    folder: RunFolder,
    examples: Sequence[Example],
    settings: metrics.Settings,
    scorer: "Scorer",
    scores: "Scores",
) -> dict[str, Any]:
    """How much lower each score is with unrelated facts, paired by conversation."""
    from harness.stats import paired

    # Likelihoods and chosen facts are about the true facts, so only the text is scored.
    texts = [reply.text for reply in replies_in(folder.swapped, examples)]
    names = [name for name in scores if name not in ("ppl", "selection_acc")]
    if not names:
        return {}
    if {"ppl", "selection_acc"} & set(settings.metrics):
        scorer = metrics.Scorer(
            examples, metrics.Settings(**{**asdict(settings), "metrics": names})
        )
    differences = paired(scores.counts, scorer.score(texts).counts, names)
    return {name: difference.to_json() for name, difference in differences.items()}


def _records(journal: Journal, examples: Sequence[Example]) -> list[Record]:
    records = journal.by_id()
    for example in examples:
        if example.id not in records:
            raise HarnessError(f"{journal.path} has no line for the example {example.id!r}")
    if len(records) > len(examples):
        stray = min(records.keys() - {example.id for example in examples}, key=str)
        raise HarnessError(f"{journal.path} has a line for {stray!r}, which is not in this run")
    return [records[example.id] for example in examples]
