"""Follows docs/plugin-tutorial.md, block by block, in an empty folder and a new environment."""

import json
import os
import re
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TUTORIAL = (ROOT / "docs/plugin-tutorial.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", TUTORIAL, re.M | re.S))
*STEPS, LEADERBOARD_STEP = re.findall(r"^```sh\n(.*?)^```", TUTORIAL, re.M | re.S)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.fixture(scope="module")
def shell(folder, tmp_path_factory):
    """Runs commands in an environment that sees this one's packages, and installs into its own."""
    root = tmp_path_factory.mktemp("environment")
    venv.create(root, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": root}))
    additions = "".join(f"; site.addsitedir({path!r})" for path in site.getsitepackages())
    (packages / "outer.pth").write_text(f"import site{additions}\n")
    script = root / "bin/harness"
    script.write_text(f"#!{root}/bin/python\nimport sys, harness.cli\nsys.exit(harness.cli.main())")
    script.chmod(0o755)
    # pip reads a false value of its --no-build-isolation variable as "no isolation".
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    environment = {**os.environ, **offline, "PATH": f"{root}/bin:{os.environ['PATH']}"}

    def run(commands):
        finished = subprocess.run(
            ["sh", "-e", "-c", commands],
            cwd=folder,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    return run


@pytest.fixture(scope="module")
def printed(folder, shell):
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return [shell(step) for step in STEPS]


def test_the_tutorial_shows_the_example_plugin_as_it_is():
    assert len(FILES["parrot.py"].splitlines()) <= 10
    for name in ("harness_example.py", "pyproject.toml"):
        assert FILES[name] == (ROOT / "plugins/example" / name).read_text()


def test_the_plugin_is_listed_and_scored(printed, folder):
    for name in ("overlap", "zoo", "copied"):
        assert re.search(rf"^{name} .*harness-example 0.1.0", printed[1], re.M)
    result = json.loads((folder / "runs/overlap/result.json").read_text())
    assert result["scores"]["copied"]["value"] == 1
    # "keepers feed X at T" against "they feed X at T"
    assert result["scores"]["f1"]["value"] == pytest.approx(0.8)


@pytest.mark.usefixtures("printed")
def test_the_run_becomes_a_leaderboard_row(shell, folder):

    shell(LEADERBOARD_STEP)
    assert re.search(r"^\|.*overlap", (folder / "board/README.md").read_text("utf-8"), re.M)
    assert "(synthetic)" in (folder / "board/README.md").read_text("utf-8")
