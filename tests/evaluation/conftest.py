import json

import pytest

from harness.cli import main


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes text, lines or JSON objects into the test's working folder."""
    monkeypatch.chdir(tmp_path)

    def write_file(name, content):
        if isinstance(content, list):
            lines = (json.dumps(line) if isinstance(line, dict) else line for line in content)
            content = "".join(f"{line}\n" for line in lines)
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write_file


@pytest.fixture
def cli(capsys):
    """Runs a command, and gives its output (parsed, with --json) or its expected refusal."""

    def run(command, *more, refused=False):
        status = main([*command.split(), *map(str, more)])
        out, err = capsys.readouterr()
        assert status == (2 if refused else 0), err
        if refused:
            return err
        return json.loads(out) if "--json" in command else out

    return run
