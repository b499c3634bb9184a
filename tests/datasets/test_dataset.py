import sys
from collections import UserList
from types import SimpleNamespace

import pytest

from harness import registry
from harness.datasets import open_dataset
from harness.errors import HarnessError
from harness.protocol import Example
from harness.specs import DatasetSpec

FIRST, SECOND = Example(1, ["a"], ["f"], "b"), Example(2, ["a", "b"], ["f"], "c")


@pytest.fixture
def plugin(monkeypatch):
    def install(examples, loader="invented_plugin:load"):
        module = SimpleNamespace(load=lambda folder, split: examples)
        monkeypatch.setitem(sys.modules, "invented_plugin", module)
        monkeypatch.setattr(registry, "datasets", lambda: {"zoo": DatasetSpec("zoo", "", loader)})
        return open_dataset("zoo")

    return install


def test_a_plugins_examples_are_completed(plugin):
    first, second = plugin(iter([FIRST, SECOND])).split("test")
    assert second == Example("2", ("a", "b"), ("f",), "c", ("c",), (), first.group)
    assert first.group


def test_a_lazy_training_split_stays_lazy(plugin):
    lazy = UserList([FIRST])
    assert plugin(lazy).split("train") is lazy
    assert plugin(lazy).split("test")[0].references == ("b",)


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ([FIRST, FIRST], "zoo, test, example 2: the id '1' is already that of example 1"),
        ([{"id": 1}], "must return a list of harness.Example; found a value of type dict"),
        (None, "NoneType"),
        ([], "has no examples"),
    ],
)
def test_a_loaders_mistakes_are_named(plugin, examples, message):
    with pytest.raises(HarnessError, match=message):
        plugin(examples).split("test")


def test_a_loader_that_cannot_be_imported_is_named(plugin):
    with pytest.raises(HarnessError, match="cannot import invented_plugin:lode, the loader of zoo"):
        plugin([], "invented_plugin:lode").split("test")
