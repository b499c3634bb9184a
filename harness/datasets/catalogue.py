"""Which datasets exist, and how a name or a path becomes one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from harness.errors import HarnessError
from harness.paths import data_dir
from harness.protocol import Example
from harness.specs import DatasetSpec

BUILTIN = [
    DatasetSpec(
        "demo",
        "a small synthetic corpus that ships with the package",
        "harness.datasets.demo:load",
        default_preset="tiny",
        synthetic=True,
    ),
    DatasetSpec(
        "cmu-dog",
        "CMU Document Grounded Conversations (Zhou et al. 2018): chats about 30 films",
        "harness.datasets.cmu_dog:load",
        splits=("train", "valid", "test", "test-2k"),
        default_split="test-2k",
    ),
]


@dataclass(frozen=True)
class Dataset:
    """A dataset and the place of its files. Nothing is read until a split is asked for."""

    spec: DatasetSpec
    location: Path

    @property
    def name(self) -> str:
        return self.spec.name

    def split(self, name: str) -> Sequence[Example]:
        """The examples of one split, in their fixed order."""
        if name not in self.spec.splits:
            raise HarnessError(
                f"dataset {self.name} has no split {name!r}; it has {', '.join(self.spec.splits)}"
            )
        examples: Sequence[Example] = resolve_name(self.spec.loader)(self.location, name)
        return examples


def open_dataset(name_or_path: str | Path) -> Dataset:
    """The dataset of that name."""
    specs = {spec.name: spec for spec in BUILTIN}
    if name_or_path in specs:
        return Dataset(specs[name_or_path], data_dir() / name_or_path)
    raise HarnessError(f"unknown dataset {name_or_path}")
