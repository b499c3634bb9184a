import logging
import sys

from harness.runner import progress


def test_a_run_reports_its_stages_to_a_log(run, monkeypatch, caplog):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with caplog.at_level(logging.INFO, "harness"):
        run("Learner")
    assert {"responses: 4/36", "responses: 36/36", "likelihoods: 36/36"} <= set(caplog.messages)


def test_in_a_terminal_notes_go_above_the_bars_and_a_stages_name_stays_text(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    terminal, handler, log = sys.stderr, logging.StreamHandler(), logging.getLogger("notes")
    monkeypatch.setattr(log, "handlers", [handler])
    with progress.reporting() as report:
        report("[/stage]", 1, 2, "loss 3")
        assert handler.stream is not terminal
        log.warning("a note")
    assert handler.stream is terminal
    printed = capsys.readouterr().err
    assert all(part in printed for part in ("[/stage]", "loss 3", "a note"))
