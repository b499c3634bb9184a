"""Slips in a user's system that must end in a message, and never in a score."""

from pathlib import Path

import pytest

import harness
from harness import HarnessError, Reply


def run(generate, **flags):
    return harness.run(type("Mine", (), {"generate": generate}), limit=40, **flags)


def sorts_in_place(self, prompts):
    prompts.sort(key=lambda prompt: prompt.id, reverse=True)
    return [prompt.id for prompt in prompts]


def exits(self, prompts):
    raise SystemExit(0)


def with_extras(extras):
    return lambda self, prompts: [Reply("yes", extras(prompt)) for prompt in prompts]


@pytest.mark.parametrize(
    ("generate", "message"),
    [
        (sorts_in_place, "reordered its list of prompts"),
        (exits, r"called exit\(0\)"),
        (lambda prompts: [], r"must define generate\(self, prompts\)"),
        (with_extras(lambda p: ["note"]), "must be a dict"),
        (with_extras(lambda p: {"chosen_facts": [0]}), "exactly as they were given"),
        (with_extras(lambda p: {"chosen_facts": [p.facts[0].upper()]}), "exactly as they"),
    ],
)
def test_it_is_named(generate, message):
    with pytest.raises(HarnessError, match=message):
        run(generate, metrics="f1")


def test_a_system_may_use_up_its_list_and_choose_facts():
    def generate(self, prompts):
        taken = [prompts.pop(0) for _ in range(len(prompts))]
        return [Reply("yes", {"chosen_facts": prompt.facts[:1]}) for prompt in taken]

    assert run(generate, metrics="selection_acc", swap_facts=True)["n"] == 40


def test_a_fit_with_other_parameters_is_refused_before_a_folder_is_made():
    methods = dict.fromkeys(["generate", "fit", "save", "load"], lambda self, one: None)
    with pytest.raises(HarnessError, match=r"must define fit\(self, train, valid, context\)"):
        harness.run(type("Mine", (), methods), out="r")
    assert not Path("r").exists()


def test_a_script_that_exits_as_it_is_imported_is_named():
    Path("script.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.raises(HarnessError, match=r"SystemExit: 0 \(.*script.py, line 2"):
        harness.run("script.py:Mine")


def test_replies_that_cannot_be_scored_are_kept_for_other_flags():
    Path("russian.py").write_text(
        "class Mine:\n    def generate(self, prompts): return ['\\u0434\\u0430'] * len(prompts)\n"
    )
    with pytest.raises(HarnessError, match="other scoring flags may be given on resuming"):
        harness.run("russian.py:Mine", metrics="avg_len", out="r")
    assert harness.run(resume="r", clean=False)["scores"]["avg_len"]["value"] == 1
