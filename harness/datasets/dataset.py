"""What the rest of the harness sees of a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from harness.errors import HarnessError
from harness.protocol import Example
from harness.specs import DatasetSpec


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
        if not len(examples):
            raise HarnessError(f"the {name} split of {self.location} has no examples")
        return examples

    @property
    def why_no_references(self) -> str:
        """What to tell a user whose split has examples that cannot be scored."""
        return f"{self.name} does not give the responses of this split."

    def is_partial(self, split: str, size: int) -> bool:
        """Whether the user's copy of a split, with this many examples, is known to lack some."""
        return False

    def write_submission(self, split: str, replies: Mapping[str, str], path: Path) -> bool:
        """Write replies, given by id, in the dataset's official layout. False if it has none."""
        return False
