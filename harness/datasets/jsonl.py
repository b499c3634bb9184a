"""Users' own data: a folder of JSON Lines files, or one file as a test split."""

from pathlib import Path

from harness.datasets.records import to_examples
from harness.errors import HarnessError
from harness.files import read_json_lines
from harness.protocol import Example
from harness.specs import DatasetSpec

_FILE_STEMS = {"train": ["train"], "valid": ["valid", "validation", "dev"], "test": ["test"]}


def split_files(path: Path) -> dict[str, Path]:
    """The file of each split that is there."""
    if not path.is_dir():
        return {"test": path}
    files: dict[str, Path] = {}
    for split, stems in _FILE_STEMS.items():
        for file in filter(Path.is_file, (path / f"{stem}.jsonl" for stem in stems)):
            files.setdefault(split, file)
    return files


def describe(path: Path) -> DatasetSpec:
    """The dataset at this path, named after its file or folder."""
    splits = tuple(split_files(path))
    if not splits:
        raise HarnessError(f"{path} holds none of train.jsonl, valid.jsonl and test.jsonl")
    return DatasetSpec(path.resolve().name, "your JSON Lines", f"{__name__}:load", splits)


def load(location: Path, split: str) -> list[Example]:
    """The examples of one file, each checked."""
    path = split_files(location)[split]
    return to_examples(read_json_lines(path), split, str(path))
