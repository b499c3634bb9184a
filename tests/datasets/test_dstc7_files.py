from dataclasses import replace

import pytest

from harness.datasets import dstc7_files
from harness.datasets.dstc7_files import read_keys, read_slots, read_submission, slot_cells
from harness.errors import HarnessError


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return write


@pytest.mark.parametrize(
    ("n_cells", "vshuman", "cells"),
    [
        (1, 1, "000000"),
        (1, 0, "000000"),
        (2, 1, "000000"),
        (3, 1, "022022"),
        (4, 1, "022302"),
        (5, 1, "022340"),
        (9, 1, "022345"),
        (4, -1, "012301"),
        (3, 2, "010010"),
    ],
)
def test_the_slot_rule(n_cells, vshuman, cells):
    assert slot_cells(n_cells, 6, vshuman) == list(map(int, cells))


def test_a_reference_ends_at_its_second_bar_and_is_not_trimmed(file):
    path = file("k\t1|replaced\nother\nk\t3|left|right\tno bar, unused\t-2| padded \t0|\n")
    assert read_slots(path, ["k"], n_refs=4) == {"k": ("left", " padded ", " padded ", "")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\t1|x\n\nk\tno bar\n", r"line 3: column 2 has no '\|'"),
        ("k\n", "line 1: no tab and reference"),
        ("a\t1|x\n", "no references for 1 of the 1 keys to be scored, such as k"),
    ],
)
def test_a_bad_reference_file_is_named(file, text, message):
    with pytest.raises(HarnessError, match=message):
        read_slots(file(text), ["k"])


def test_a_submission_gives_the_last_column_of_the_last_line(file):
    path = file("\ufeffa\tx\told\r\n\r\nb\t\rc\nd\tone\u2028line\na\tx\ty\t new ")
    assert read_submission(path, {"a", "b", "d"}) == {"a": " new ", "b": "", "d": "one\u2028line"}
    with pytest.raises(HarnessError, match="line 4: expected a key, a tab and a reply"):
        read_submission(path, {"c"})


def test_keys_as_people_save_them(file):
    assert read_keys(file("\ufeffa\r\n\r\nb \r\na")) == {"a", "b"}
    with pytest.raises(HarnessError, match="line 1: expected one key"):
        read_keys(file("a\ta reply\n"))


def test_the_official_keys_are_downloaded(shared, web, data_folder, monkeypatch):
    url = web.offer("keys", (shared / "data/dstc7-sample/test.2k.txt").read_bytes())
    monkeypatch.setattr(dstc7_files, "KEYS", replace(dstc7_files.KEYS, url=url))
    assert len(read_keys(dstc7_files.official_keys())) == 2208
    assert (data_folder / "dstc7" / "test.2k.txt").exists()
