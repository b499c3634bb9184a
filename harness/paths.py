"""Where data and caches live."""

import os
from pathlib import Path

import platformdirs

_APP = "grounded-harness"


def data_dir() -> Path:
    """The folder that holds one sub-folder per named dataset."""
    return Path(os.environ.get("HARNESS_DATA") or platformdirs.user_data_dir(_APP)).expanduser()


def cache_dir() -> Path:
    """The folder for whatever can be computed again."""
    return Path(os.environ.get("HARNESS_CACHE") or platformdirs.user_cache_dir(_APP)).expanduser()
