import json

from harness.cli import main

LINE = {"id": 1, "history": "é\u2028\n", "facts": [], "response": "secret", "gold_facts": "secret"}


def test_prompts_are_one_line_each_and_hold_no_answer(tmp_path, capsys):
    path = tmp_path / "data.jsonl"
    path.write_text("\n".join(json.dumps(LINE | {"id": i, "group": "g"}) for i in range(3)))
    assert main(["prompts", "--dataset", str(path), "--limit", "2"]) == 0
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == [
        {"id": key, "history": ["é\u2028\n"], "facts": [], "group": "g"} for key in "01"
    ]


def test_an_existing_file_is_not_overwritten(tmp_path, capsys):
    path = tmp_path / "prompts.jsonl"
    assert main(["prompts", "--limit", "3", "--out", str(path)]) == 0
    assert main(["prompts", "--limit", "1", "--out", str(path)]) == 2
    assert "File exists" in capsys.readouterr().err
    assert len(path.read_text().splitlines()) == 3
