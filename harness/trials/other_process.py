"""Ask a system in a new Python process, where strings hash otherwise and globals start afresh."""

import json
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from harness.errors import HarnessError
from harness.runner.job import prepare
from harness.trials import workshop


def replies(shop: workshop.Workshop) -> list[str]:
    """The replies to the job's examples, with the workshop's weights."""
    answer = shop.new_folder() / "replies.json"
    request = replace(shop.job.request, system=shop.job.found.address)
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((request, shop.weights, answer)),
        env={**os.environ, "PYTHONHASHSEED": "random", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
    )
    if child.returncode:
        last_line = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise HarnessError(f"a new process, as after --resume, failed with {last_line}")
    texts: list[str] = json.loads(answer.read_bytes())
    return texts


def _answer() -> None:
    request, weights, answer = pickle.load(sys.stdin.buffer)
    job = prepare(request, needs_weights=False)
    with workshop.opened(job) as shop:
        shop.weights = weights
        records = workshop.answer_all(shop.fresh(), job.examples, job.seed).records
    Path(answer).write_text(json.dumps([record["response"] for record in records]))


if __name__ == "__main__":
    _answer()
