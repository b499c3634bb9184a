import hashlib
from dataclasses import replace

import pytest

from harness.datasets import count_overlap, data_hash
from harness.protocol import Example

EXAMPLE = Example("1", ("hi", "é"), ("a", "b"), "yes", ("yes", "no"), (), "g")


def sha256(line):
    return hashlib.sha256(f"{line}\n".encode()).hexdigest()


def test_the_documented_recipe():
    facts, gold = sha256('["a","b"]'), sha256("[]")
    row = rf'["1",["hi","\u00e9"],"{facts}","yes",["yes","no"],"{gold}"]'
    assert data_hash([EXAMPLE, EXAMPLE]) == sha256(f"{row}\n{row}")


@pytest.mark.parametrize(
    "change",
    [
        {"id": "2"},
        {"history": ("hié",)},
        {"facts": ("b", "a")},
        {"response": "no"},
        {"references": ("yes",)},
        {"gold_facts": ("a",)},
    ],
)
def test_any_change_moves_the_hash(change):
    assert data_hash([EXAMPLE, replace(EXAMPLE, **change)]) != data_hash([EXAMPLE, EXAMPLE])


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ({"id": "other", "group": "other"}, 2),
        ({"response": "no"}, 2),
        ({"response": "maybe"}, 0),
        ({"history": ("hi",)}, 0),
        ({"facts": ("a",)}, 0),
    ],
)
def test_overlap_counts_each_test_example_once(change, count):
    test = [EXAMPLE, replace(EXAMPLE, id="2"), replace(EXAMPLE, history=())]
    assert count_overlap([replace(EXAMPLE, **change)] * 3, test) == count
