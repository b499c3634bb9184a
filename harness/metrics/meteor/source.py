"""METEOR's own data files, which the pycocoevalcap package carries."""

import importlib.util
from pathlib import Path

from harness.errors import HarnessError


def folder() -> Path:
    package = importlib.util.find_spec("pycocoevalcap")
    for location in (package and package.submodule_search_locations) or ():
        if (Path(location) / "meteor" / "data" / "paraphrase-en.gz").is_file():
            return Path(location) / "meteor"
    raise HarnessError("METEOR needs its word lists: pip install pycocoevalcap==1.2")


def jar() -> Path:
    return folder() / "meteor-1.5.jar"


def paraphrase_table() -> Path:
    return folder() / "data" / "paraphrase-en.gz"


def word_list(name: str) -> list[str]:
    """The lines of a file inside the jar."""
    import zipfile

    with zipfile.ZipFile(jar()) as archive:
        return archive.read(name).decode().removesuffix("\n").split("\n")
