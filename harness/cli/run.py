"""`harness run`."""

import argparse
import json
import os

from harness.cli import scoring_flags, system_flags
from harness.runner import report
from harness.runner.run import execute


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--system", metavar="S", help=system_flags.SYSTEM_HELP)
    system_flags.add_system_flags(parser)
    add("--limit", type=int, metavar="N", help="answer only the split's first N examples")
    add("--name", metavar="LABEL", help="the run's name in tables (default: the system's)")
    add("--out", metavar="DIR", help="the run folder (default: a new one under runs/)")
    add("--resume", metavar="RUN", help="continue the run in this folder, or start it there")
    add(
        "--swap-facts",
        action="store_true",
        default=None,
        help="also answer with unrelated facts, and record the drop in each score",
    )
    add(
        "--no-score",
        dest="score",
        action="store_false",
        default=None,
        help="save the replies only; `harness score RUN` completes the run",
    )
    scoring_flags.add_scoring_flags(parser)
    scoring_flags.add_output_flags(parser)


def main(args: argparse.Namespace) -> None:
    own = {name: getattr(args, name) for name in ("name", "out", "resume", "swap_facts", "score")}
    request = system_flags.request_from(args, scoring=scoring_flags.given_settings(args), **own)
    with system_flags.running_a_system():
        result, job = execute(request)
    if "LOCAL_RANK" in os.environ and os.environ.get("RANK", "0") != "0":
        return
    if args.json:
        print(json.dumps(result, indent=2))
        return
    table, rest = report.scores(result, args.format), report.details(result, job)
    if table:
        print(table, end="\n\n" if args.format == "plain" else "\n")
    print(rest, file=scoring_flags.notes_stream(args))
