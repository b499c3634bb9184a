"""Fixtures for what lies outside the repository."""

import os
import shutil
from pathlib import Path

import pytest

# Tests run in parallel processes, whose thread pools would fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def _require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    _require(SHARED.is_dir(), "needs the reference data and golden files in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def java():
    _require(shutil.which("java"), "needs Java, to run the METEOR jar")
    return shutil.which("java")
