import os

import pytest

from harness.errors import HarnessError
from harness.files import read_json, read_json_lines, read_lines, write_atomically


def test_only_lf_crlf_and_cr_end_a_line(tmp_path):
    (tmp_path / "f").write_bytes("\ufeffa\r\n\rb\u2028c\x0c\x85d \n\n".encode())
    assert read_lines(tmp_path / "f") == ["a", "", "b\u2028c\x0c\x85d ", ""]


def test_json_keeps_its_line_numbers(tmp_path):
    (tmp_path / "f").write_text('\n{"a": "\\ud83d\\ude00"}\n \n[1]\n')
    records = read_json_lines(tmp_path / "f")
    assert next(records) == (2, {"a": "😀"})
    with pytest.raises(HarnessError, match="line 4: expected one JSON object"):
        next(records)
    with pytest.raises(HarnessError, match="line 4: not valid JSON"):
        read_json(tmp_path / "f")


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "f", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(HarnessError, match="No space left"):
        write_atomically(tmp_path / "f", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
