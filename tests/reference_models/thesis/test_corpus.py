import pytest

from harness import Example
from reference_models.decoding import Hypothesis
from reference_models.errors import ModelError
from reference_models.thesis.corpus import Corpus
from reference_models.thesis.model import PICKS
from reference_models.thesis.options import LstmOptions, TransformerOptions
from reference_models.thesis.texts import cut_words
from reference_models.thesis.vocabulary import SPECIALS


def test_long_texts_keep_one_end():
    turns = ["a b c", "d e", "f"]
    assert cut_words(turns, LstmOptions(max_words=4)) == ["c", "d", "e", "f"]
    assert cut_words(turns, LstmOptions(max_words=4, keep="first")) == ["a", "b", "c", "d"]


def test_short_pairs_are_dropped_and_rare_words_become_unknown():
    corpus = Corpus(
        [
            Example("short", ("x y x y x",), (), "x y x y"),
            Example("kept", ("c b", "a b 7"), (), "a b d b a"),
        ],
        LstmOptions(vocabulary_size=2),
    )
    assert corpus.vocabulary.words == [*SPECIALS, "b", "a"]
    (pair,) = corpus
    assert corpus.vocabulary.decode(pair.source) == ["<unk>", "b", "a", "b", "<number>"]
    assert corpus.vocabulary.decode(pair.target) == ["a", "b", "<unk>", "b", "a"]


def test_a_split_with_no_long_pair_is_refused(make_model):
    with pytest.raises(ModelError, match="min_words"):
        make_model("lstm").fit([Example("1", ("hi",), (), "hello")], [])


def test_placeholders_are_never_said(make_model):
    example = Example("1", ("how many were there then",), (), "1 www.a.b 2 www.a.b 3")
    model = make_model("transformer", steps=20)
    model.fit([example], [])
    assert model.log_likelihood([example])[0][0] < 6  # it would say them if it could
    (reply,) = model.generate([example])
    assert reply
    assert "<" not in reply


def test_picks_go_to_the_likelier_on_ties():
    found = [Hypothesis(t, -i) for i, t in enumerate([[1], [1, 2], [3, 4], [5, 5, 5], [6, 6, 6]])]
    picked = {name: max(found, key=key).tokens for name, key in PICKS.items()}
    assert picked == {"likeliest": [1], "distinct": [1, 2], "longest": [5, 5, 5]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"beams": 0}, "beams must be at least 1"),
        ({"dropout": 1.0}, "dropout must be at most"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"heads": 7}, "multiple of heads"),
        ({"min_tokens": 65}, "above max_tokens"),
    ],
)
def test_bad_options_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        TransformerOptions(**change)
