import pytest

import harness
from tests.runner.helpers import read_rows, system, write_dataset


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data(tmp_path):
    return write_dataset(tmp_path / "talks")


@pytest.fixture
def run(data):
    """`harness.run` on the small dataset with one quick metric. Names are those of systems.py."""

    def quick_run(name, /, **flags):
        chosen = system(name) if isinstance(name, str) else name
        return harness.run(chosen, **{"dataset": data, "metrics": "f1", **flags})

    return quick_run


@pytest.fixture
def events(tmp_path, monkeypatch):
    """Returns what the systems have noted since it was last called."""
    log = tmp_path / "events.jsonl"
    monkeypatch.setenv("EVENT_LOG", str(log))

    def drain():
        noted = read_rows(log) if log.exists() else []
        log.unlink(missing_ok=True)
        return noted

    return drain
