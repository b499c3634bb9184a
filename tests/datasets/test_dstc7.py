import hashlib
import pickle
import shutil

import pytest

import harness
from harness.datasets import data_hash, open_dataset, prompt_hash
from harness.datasets.dstc7_files import read_submission
from harness.errors import HarnessError

CONVOS = [
    "k1\tsub\tkite\t5\t1\tSTART\ttil kites are old",
    "k2\tsub\tmoss\t2\t2\tSTART EOS til moss is soft\tit is",
    'k3\tsub\tkite\t1\t3\t... are old EOS how old ?\t" very',
    "k4\tsub\tnone\t1\t2\tSTART EOS a page that is gone\tpity",
]
FACTS = [
    "f1\tsub\tkite\texample.org\t<title> kites </title>",
    "f2\tsub\tmoss\texample.org\tmoss\u2028is a plant",
    "f3\tsub\tkite\texample.org\t<p> café kites fly . </p>",
]
HIDDEN = [row.rpartition("\t")[0] + "\t__UNDISCLOSED__" for row in CONVOS]
REFS = ["k3\t1|a\t2|held out\t3|b|c", "k2\t1|only"]


@pytest.fixture
def dstc7(data_folder):
    (data_folder / "dstc7").mkdir(parents=True)
    dataset = open_dataset("dstc7")
    for split, rows in (("train", CONVOS), ("dev", CONVOS * 2), ("test", HIDDEN)):
        write(dataset, f"{split}.convos.txt", rows)
        write(dataset, f"{split}.facts.txt", FACTS)
    write(dataset, "test.2k.txt", ["k3", "k2"])
    return dataset


def write(dataset, name, rows):
    (dataset.location / name).write_bytes("".join(f"{row}\n" for row in rows).encode())


def test_rows_become_examples_conversation_by_conversation(dstc7):
    first, second, third, fourth = train = dstc7.split("train")
    assert [example.id for example in train] == ["k1", "k3", "k2", "k4"]
    assert (first.history, first.response, first.group) == ((), "til kites are old", "kite")
    assert (second.history, second.references) == (("... are old", "how old ?"), ('" very',))
    assert first.facts == ("<title> kites </title>", "<p> café kites fly . </p>")
    assert first.facts is second.facts
    assert (third.facts, fourth.facts) == (("moss\u2028is a plant",), ())


def test_a_lazy_split_behaves_like_a_list(dstc7):
    train = dstc7.split("train")
    examples = list(train)
    assert (len(train), train[2], train[-1], train[1:3]) == (
        4,
        examples[2],
        examples[3],
        examples[1:3],
    )
    assert list(pickle.loads(pickle.dumps(train))) == examples
    with pytest.raises(IndexError):
        train[4]


def test_dev_stands_in_for_an_absent_valid_and_has_no_repeated_ids(dstc7):
    assert len(dstc7.split("valid")) == 4
    write(dstc7, "valid.convos.txt", CONVOS[:1])
    write(dstc7, "valid.facts.txt", FACTS)
    assert len(dstc7.split("valid")) == 1


@pytest.mark.parametrize("split", ["train", "test"])
def test_files_as_people_save_them(dstc7, split):
    clean = list(dstc7.split(split))
    for path in dstc7.location.glob(f"{split}.*s.txt"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().strip().replace(b"\n", b"\r\n\r\n"))
    assert list(dstc7.split(split)) == clean


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train.convos.txt", b"\nk\ts\tc\tSTART\thi\n", "line 2: found 5 tab-separated columns"),
        ("train.facts.txt", b"f\ts\tc\td\tcaf\xe9\n", r"facts\.txt, line 1: this is not UTF-8"),
        ("train.facts.txt", b'f\ts\tc\td\t"a "" word """\n', "line 1: cells are quoted"),
        ("train.facts.txt", b'"f"\t"s"\t"c"\t"d"\t"a"\n', "line 1: cells are quoted"),
        ("train.facts.txt", b"f\ts\tc\td\ta\r" * 2, "must end in LF or CRLF"),
        ("train.convos.txt", b"", "has no examples"),
    ],
)
def test_bad_files_are_refused_when_they_are_opened(dstc7, name, content, message):
    (dstc7.location / name).write_bytes(content)
    with pytest.raises(HarnessError, match=message):
        dstc7.split("train")


@pytest.mark.parametrize("split", ["train", "test"])
def test_another_splits_facts_are_noticed(dstc7, split, caplog):
    dstc7.split(split)
    assert "no facts" not in caplog.text
    write(dstc7, f"{split}.facts.txt", ["f\tsub\tother\texample.org\ta fact"])
    dstc7.split(split)
    assert "has no facts for 3 of the 3 conversations" in caplog.text


def test_absent_files_say_where_to_get_them_and_where_to_put_them(data_folder):
    with pytest.raises(HarnessError, match=r"dstc7 has no test\.convos\.txt.*github\.com"):
        open_dataset("dstc7").split("test-2k")


def test_references_are_the_official_slots_and_the_response_is_the_held_out_cell(dstc7):
    hidden = dstc7.split("test-2k")
    assert [(e.id, e.response, e.references) for e in hidden] == [("k2", "", ()), ("k3", "", ())]
    write(dstc7, "test.refs", REFS)
    sole, several = known = dstc7.split("test-2k")
    assert (sole.response, sole.references) == ("only", ("only",) * 6)
    assert (several.response, several.references) == ("held out", tuple("abbabb"))
    assert prompt_hash(known) == prompt_hash(hidden)
    assert data_hash(known) != data_hash(hidden)


def test_only_the_scored_keys_must_have_references(dstc7):
    write(dstc7, "test.refs", REFS[:1])
    assert [bool(e.references) for e in dstc7.split("test")] == [False, False, True, False]
    with pytest.raises(HarnessError, match="no references for 1 of the 2 keys"):
        dstc7.split("test-2k")


def test_a_copy_that_lacks_scored_keys_is_partial(dstc7):
    assert not dstc7.is_partial("test-2k", len(dstc7.split("test-2k")))
    write(dstc7, "test.2k.txt", ["k3", "lost"])
    assert dstc7.is_partial("test-2k", len(dstc7.split("test-2k")))
    write(dstc7, "test.2k.txt", ["lost"])
    with pytest.raises(HarnessError, match="has none of the keys"):
        dstc7.split("test-2k")


def test_a_cut_context_keeps_its_turn_number(dstc7):
    assert dstc7.turn_numbers("test") == {"k1": 1, "k2": 2, "k3": 3, "k4": 2}


def test_a_submission_is_the_convos_file_with_one_line_per_reply(dstc7, tmp_path):
    path = tmp_path / "submission.txt"
    assert dstc7.write_submission("test-2k", {"k3": "a\tb\nc\u2028d\re", "k2": ""}, path)
    assert path.read_bytes().decode().splitlines() == [
        HIDDEN[1].replace("__UNDISCLOSED__", ""),
        HIDDEN[2].replace("__UNDISCLOSED__", "a b c d e"),
    ]


def test_a_run_on_undisclosed_responses_saves_a_submission_and_no_scores(dstc7, tmp_path, caplog):
    result = harness.run("echo", "dstc7", out=tmp_path / "run")
    assert not result["scores"]
    assert "test.refs" in caplog.text
    replies = read_submission(tmp_path / "run" / "submission.txt")
    assert replies == {"k2": "til moss is soft", "k3": "how old ?"}


def test_the_real_sample(shared, data_folder):
    shutil.copytree(shared / "data" / "dstc7-sample", data_folder / "dstc7")
    dstc7 = open_dataset("dstc7")
    sizes = {split: len(dstc7.split(split)) for split in dstc7.spec.splits}
    assert sizes == {"train": 20, "dev": 20, "valid": 20, "test": 20, "test-2k": 6}
    first = dstc7.split("train")[0]
    assert (first.history, len(first.facts)) == ((), 20)
    # The organisers' hash covers the other columns, so it shows that the text was read exactly.
    row = f"todayilearned\t{first.group}\t1\t1\tSTART\t{first.response}"
    assert hashlib.sha224(row.encode()).hexdigest() == first.id
    assert not any(example.references for example in dstc7.split("test"))
