"""Fixtures for what lies outside the repository."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harness.datasets import download

# Tests run in parallel processes, whose thread pools would fight over the cores.
os.environ["OMP_NUM_THREADS"] = "1"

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


@pytest.fixture(autouse=True)
def _datasets_come_from_loopback_only(monkeypatch):
    transfer = download._transfer

    def guarded(url, path):
        assert urlsplit(url).hostname == "127.0.0.1", f"a test tried to download {url}"
        transfer(url, path)

    monkeypatch.setattr(download, "_transfer", guarded)
