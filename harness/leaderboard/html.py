"""The leaderboard as one page that needs no other file, with the systems' replies if asked."""

import base64
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.errors import HarnessError
from harness.leaderboard.folder import Pages
from harness.leaderboard.plots import Plot
from harness.runner.stored import StoredRun


def render(pages: Pages, replies: dict[str, Any] | None = None) -> str:
    def data_address(plot: Plot) -> str:
        return (
            "data:image/svg+xml;base64," + base64.b64encode(pages.picture(plot).encode()).decode()
        )

    templates = Environment(
        loader=PackageLoader("harness.leaderboard"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"kind": lambda block: type(block).__name__, "data_address": data_address}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return templates.get_template("page.html").render(blocks=pages.blocks, replies=replies)


def side_by_side(runs: Sequence[StoredRun]) -> dict[str, Any]:
    """The examples that all the runs answered, with their replies.

    Turns and facts recur across examples, so each text and each set of facts is given once, and
    an example holds their positions.
    """
    answers = [
        {
            e.id: (e.prompt(), reply.text)
            for e, reply in zip(run.examples, run.replies(), strict=True)
        }
        for run in runs
    ]
    # The `human` run's references lack one.
    lead = min(runs, key=lambda run: run.result["human"])
    examples = [e for e in lead.examples if all(e.id in each for each in answers)]
    for run, each in zip(runs, answers, strict=True):
        if not examples or any(each[e.id][0] != e.prompt() for e in examples):
            other = runs[-1] if run is lead else run
            raise HarnessError(
                f"{lead.folder.path} and {other.folder.path} did not answer the same examples, "
                "so their replies cannot stand side by side"
            )
    texts: dict[Hashable, int] = {}
    fact_sets: dict[Any, int] = {}
    shown = [
        {
            "id": example.id,
            "history": _positions(texts, example.history),
            "facts": _positions(fact_sets, [example.facts])[0],
            "references": _positions(texts, dict.fromkeys(example.references)),
            "replies": _positions(texts, (each[example.id][1] for each in answers)),
        }
        for example in examples
    ]
    facts = [_positions(texts, each) for each in fact_sets]
    about = lead.result
    return {
        "title": f"{about['dataset']}, {about['split']}" + " (synthetic)" * about["synthetic"],
        "systems": _names(runs),
        "examples": shown,
        "facts": facts,
        "texts": list(texts),
    }


def _positions(seen: dict[Hashable, int], items: Iterable[Hashable]) -> list[int]:
    return [seen.setdefault(item, len(seen)) for item in items]


def _names(runs: Sequence[StoredRun]) -> list[str]:
    names = [run.result["name"] for run in runs]
    return [
        name if names.count(name) == 1 else f"{name} ({run.folder.path.resolve().name})"
        for name, run in zip(names, runs, strict=True)
    ]
