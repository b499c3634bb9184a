"""Which datasets exist, and how a name or a path becomes one."""

import logging
from pathlib import Path

from harness.datasets import jsonl
from harness.datasets.dataset import Dataset, PluginDataset
from harness.datasets.dstc7 import Dstc7
from harness.errors import HarnessError
from harness.paths import data_dir
from harness.specs import DatasetSpec

log = logging.getLogger(__name__)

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
    DatasetSpec(
        "dstc7",
        "DSTC7 Track 2 (Galley et al. 2019): Reddit threads about web pages; you supply the files",
        "harness.datasets.dstc7:load",
        splits=("train", "dev", "valid", "test", "test-2k"),
        default_split="test-2k",
        straighten_quotes=False,
    ),
    DatasetSpec(
        "wow",
        "Wizard of Wikipedia (Dinan et al. 2019), with seen and unseen topics",
        "harness.datasets.wow:load",
        splits=("train", "valid", "valid-unseen", "test-seen", "test-unseen"),
        default_split="test-seen",
    ),
]


def open_dataset(name_or_path: str | Path) -> Dataset:
    """The installed dataset of this name, or else the user's JSON Lines at this path."""
    from harness import registry  # reading DSTC7's files alone should not pay for the plugins

    installed = registry.datasets()
    path = Path(name_or_path).expanduser()
    if isinstance(name_or_path, str) and name_or_path in installed:
        if path.is_dir() and jsonl.split_files(path):
            log.warning("Using the installed dataset %s. For your folder, write ./%s", path, path)
        spec = installed[name_or_path]
        kind = PluginDataset if spec not in BUILTIN else Dstc7 if spec.name == "dstc7" else Dataset
        return kind(spec, data_dir() / spec.name)
    if not path.exists():
        raise HarnessError(
            f"{name_or_path} is neither a dataset's name nor a file or folder."
            f"{registry.suggest(str(name_or_path), installed)} Installed: {', '.join(installed)}."
        )
    return Dataset(jsonl.describe(path), path)
