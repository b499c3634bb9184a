from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest

from harness import HarnessError
from harness.registry.options import as_json, build, parse_assignments


@dataclass(frozen=True)
class Options:
    url: str
    beams: int = 1
    rate: float = 0.1
    warm: bool = True
    mode: Literal["tfidf", "none", 3] = "tfidf"
    steps: int | None = 5
    prompt: str | None = None
    folder: Path | None = None

    def __post_init__(self):
        if self.beams < 1:
            raise ValueError("beams must be positive")


def options(*assignments):
    return build("mine", Options, parse_assignments(["url=u", *assignments]))


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("beams=10", 10),
        ("rate=1e-3", 0.001),
        ("rate=1", 1.0),
        ("warm=False", False),
        ("warm=no", False),
        ("mode=none", "none"),
        ("mode=3", 3),
        ("steps=none", None),
        ("steps=7", 7),
        ("url=a=b", "a=b"),
        ("url=007", "007"),
        ("url=none", "none"),
        ("prompt=", ""),
        ("folder=a/b", Path("a/b")),
    ],
)
def test_text_becomes_the_fields_type_and_survives_storing(assignment, value):
    built = options(assignment)
    got = getattr(built, assignment.partition("=")[0])
    assert (got, type(got)) == (value, type(value))
    assert build("mine", Options, as_json(built)) == built


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("beam=2", "no option 'beam'. Did you mean 'beams'"),
        ("beams=2.5", "beams takes int, not '2.5'"),
        ("beams=0", "bad option for mine: beams must be positive"),
        ("rate=nan", "rate takes float"),
        ("rate=0,1", "rate takes float"),
        ("warm=maybe", "warm takes bool"),
        ("mode=bert", r"mode takes tfidf\|none\|3"),
        ("steps=", r"steps takes int\|none"),
        ("beams", "takes key=value"),
    ],
)
def test_a_bad_option_is_refused_by_name(assignment, message):
    with pytest.raises(HarnessError, match=message):
        options(assignment)


@pytest.mark.parametrize("values", [{"beams": True}, {"beams": 2.5}, {"beams": [2]}, {"url": None}])
def test_python_values_are_checked_too(values):
    with pytest.raises(HarnessError, match="takes"):
        build("mine", Options, {"url": "u", **values})


def test_a_required_option_is_asked_for():
    with pytest.raises(HarnessError, match="mine needs --set url="):
        build("mine", Options, {})
