"""Tiny random models of each kind, in folders. Their large weights make the replies vary."""

import random

import pytest
import tokenizers
import torch
import transformers

from harness.errors import HarnessError
from harness.protocol import Context, Example, Prompt
from harness_plugins.hf import Options
from harness_plugins.hf.prefixes import ARCHITECTURES, can_share_prefixes
from harness_plugins.hf.system import HuggingFace, _by_length

WORDS = ["tea", "is", "hot", "cats", "nap", "rain", "falls", "why", "so", "yes", "no", "blue"]
VOCABULARY = ["<pad>", "<eos>", "<unk>", "<turn>", "\n", ":", "-", "A", "B", "user", *WORDS]
CHAT = (
    "{% for m in messages %}"
    "{% if m.role == 'system' %}{{ raise_exception('no system role') }}{% endif %}"
    "{{ 'A' if m.role == 'user' else 'B' }} {{ m.content }}<turn>{% endfor %}"
    "{% if add_generation_prompt %}B{% endif %}"
)
IDS = {"vocab_size": len(VOCABULARY), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 1}
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
KINDS = ["plain", "chat", "t5"]


def make_model(kind):
    torch.manual_seed(0)
    if kind == "t5":
        config = transformers.T5Config(
            **IDS,
            d_model=32,
            d_ff=32,
            num_layers=1,
            initializer_factor=5.0,
            decoder_start_token_id=0,
        )
        return transformers.T5ForConditionalGeneration(config)
    if kind == "plain":
        config = transformers.GPT2Config(**IDS, **SMALL, n_positions=64, initializer_range=0.5)
        return transformers.GPT2LMHeadModel(config)
    config = transformers.LlamaConfig(**IDS, **SMALL, intermediate_size=32, initializer_range=0.5)
    model = transformers.LlamaForCausalLM(config)
    model.generation_config.update(do_sample=True, repetition_penalty=5.0)
    return model


def make_tokenizer(kind):
    vocabulary = {word: token for token, word in enumerate(VOCABULARY)}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unk>"))
    pieces = tokenizers.Regex(r"\w+|[^\w ]")
    core.pre_tokenizer = tokenizers.pre_tokenizers.Split(pieces, "removed", invert=True)
    core.post_processor = tokenizers.processors.TemplateProcessing(
        "$A <eos>", special_tokens=[("<eos>", 1)]
    )
    core.add_special_tokens(VOCABULARY[:4])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="<eos>", model_max_length=64
    )
    tokenizer.chat_template = CHAT if kind == "chat" else None
    return tokenizer


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for kind in KINDS:
        make_model(kind).save_pretrained(folder / kind)
        make_tokenizer(kind).save_pretrained(folder / kind)
    return folder


def system(folder, **options):
    defaults = {"model": str(folder), "prompt": "{facts}", "max_new_tokens": 8}
    return HuggingFace(Options(**defaults | options), Context(device="cpu"))


def prompts(count=16):
    draw = random.Random(0)

    def texts(most):
        return tuple(" ".join(draw.choices(WORDS, k=3)) for _ in range(draw.randint(0, most)))

    return [Prompt(str(i), texts(6), texts(12)) for i in range(count)]


@pytest.mark.parametrize("options", [{}, {"beams": 3}, {"no_repeat": 1}], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_the_batch_size_changes_no_reply(models, kind, options):
    alone = system(models / kind, generation_batch_size=1, **options).generate(prompts())
    assert system(models / kind, generation_batch_size=7, **options).generate(prompts()) == alone
    assert len({reply.text for reply in alone}) > 2
    assert not any("\n" in reply.text for reply in alone if kind == "plain")
    if "no_repeat" in options:
        assert all(len(set(words := reply.text.split())) == len(words) for reply in alone)


@pytest.mark.parametrize(
    ("device", "batches"), [("cpu", [[1, 4, 2], [3], [0]]), ("cuda", [[1, 4, 2], [3, 0]])]
)
def test_batches_hold_like_lengths(device, batches):
    inputs = [[0] * length for length in (10, 100, 90, 85, 95)]
    assert list(_by_length(inputs, 3, torch.device(device))) == batches


@pytest.mark.parametrize(
    ("architecture", "beams"), [*((name, 1) for name in ARCHITECTURES), ("llama", 3)]
)
def test_shared_prefixes_save_work_and_change_no_answer(tmp_path, monkeypatch, architecture, beams):
    torch.manual_seed(0)
    sizes = {"intermediate_size": 32, "num_key_value_heads": 1, "head_dim": 16}
    config = transformers.AutoConfig.for_model(
        architecture, **IDS, **SMALL, **sizes, sliding_window=None, initializer_range=0.5
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    tokenizer = make_tokenizer("plain")  # not saved, since qwen2 would load it as its own kind
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda *_, **__: tokenizer)
    # The same facts with other turns, repeats, and a prompt that is the start of another.
    turns = [("why",), ("why",), ("why so",), ("no",), ("rain falls so blue",)]
    documents = [(), ("tea is hot", "cats nap"), ("tea is hot", "rain falls", "cats nap so")]
    examples = [Example("", turn, facts, "yes so") for turn in turns for facts in documents]

    def answers(shares, batch_size):
        options = {"beams": beams, "generation_batch_size": batch_size, "no_repeat": 2}
        model, read = system(tmp_path, prompt="{facts} {last_turn}", **options), []
        model._shares_prefixes &= shares
        embedding = model._model.get_input_embeddings()
        embedding.register_forward_pre_hook(lambda _, tokens: read.append(tokens[0].numel()))
        losses = [likelihood.loss for likelihood in model.log_likelihood(examples)]
        return sum(read), losses, model.generate([example.prompt() for example in examples])

    all_tokens, losses, replies = answers(shares=False, batch_size=1)
    for batch_size in (1, 4):
        tokens, *shared = answers(shares=True, batch_size=batch_size)
        assert shared == [pytest.approx(losses, rel=1e-4), replies]
        assert tokens < 0.6 * all_tokens
    assert len({reply.text for reply in replies}) > 2


def test_no_prefix_is_shared_where_what_follows_would_change_or_drop_it():
    stretched = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    assert can_share_prefixes(transformers.LlamaConfig())
    assert not can_share_prefixes(transformers.LlamaConfig(rope_parameters=stretched))
    assert not can_share_prefixes(transformers.LlamaConfig(is_causal=False))
    assert not can_share_prefixes(transformers.MistralConfig(sliding_window=16))
    assert not can_share_prefixes(transformers.MambaConfig())


def test_a_chat_reply_is_the_likeliest_token_each_time_until_the_turn_ends(models):
    model, tokenizer = make_model("chat").eval(), make_tokenizer("chat")
    turns = [Prompt("", (word,), ("tea is hot",)) for word in WORDS]
    replies = system(models / "chat").generate(turns)
    for word, reply in zip(WORDS, replies, strict=True):
        text = f"A - tea is hot\n\n{word}<turn>B"  # the system message joins the user's
        prompt, new = tokenizer(text, add_special_tokens=False).input_ids, []
        while len(new) < 8 and not {1, 3} & set(new):
            new.append(model(torch.tensor([prompt + new])).logits[0, -1].argmax().item())
        assert reply.text == tokenizer.decode(new, skip_special_tokens=True).strip()
        assert reply.extras == {
            "truncated": False,
            "last_turn_cut": False,
            "cut_by_length": new[-1] not in (1, 3),
            "prompt_tokens": len(prompt),
            "completion_tokens": len(new),
        }
    assert {reply.extras["cut_by_length"] for reply in replies} == {True, False}


@pytest.mark.parametrize(
    ("kind", "prompt", "target"),
    [
        ("plain", "why :", "tea is hot \n"),
        ("chat", "A why : <turn> B", "tea is hot <turn>"),
        ("t5", "why : <eos>", "tea is hot <eos>"),
    ],
)
def test_the_loss_covers_the_response_and_its_end_alone(models, kind, prompt, target):
    given, wanted = ([VOCABULARY.index(w) for w in text.split(" ")] for text in (prompt, target))
    tokens, labels = (
        (given, wanted) if kind == "t5" else (given + wanted, [-100] * len(given) + wanted)
    )
    mean = make_model(kind).eval()(torch.tensor([tokens]), labels=torch.tensor([labels])).loss
    example = Example("", ("why",), (), "tea is hot")
    [likelihood] = system(models / kind, prompt="{last_turn}:").log_likelihood([example])
    assert likelihood == (pytest.approx(4 * mean.item(), rel=1e-5), 4)


@pytest.mark.parametrize(("kind", "room"), [("plain", 64 - 8), ("t5", 64)])
def test_long_inputs_are_cut_to_the_models_window_and_counted(models, kind, room):
    model = system(models / kind)
    many = Example("", ("why so",) * 50, ("tea is hot",) * 50, "no " * 100)
    replies = model.generate([many.prompt(), Prompt("", ("why " * 100,), ())])
    assert [(r.extras["truncated"], r.extras["last_turn_cut"]) for r in replies] == [
        (True, False),
        (True, True),
    ]
    assert all(room - 6 < reply.extras["prompt_tokens"] <= room for reply in replies)
    assert model.log_likelihood([many])[0].tokens == 32


def test_mistakes_are_found_before_any_reply(models, tmp_path):
    with pytest.raises(HarnessError, match="cannot load the model"):
        system(tmp_path)
    with pytest.raises(HarnessError, match="max_new_tokens leaves no room"):
        system(models / "plain", max_new_tokens=64)
    with pytest.raises(HarnessError, match="the template alone"):
        system(models / "plain", max_prompt_tokens=3)
    make_model("chat").model.save_pretrained(tmp_path)
    with pytest.raises(HarnessError, match="no weights for lm_head"):
        system(tmp_path)


def test_a_folders_own_code_is_not_run(tmp_path):
    (tmp_path / "config.json").write_text('{"auto_map": {"AutoConfig": "own.Config"}}')
    (tmp_path / "own.py").write_text("raise AssertionError('this ran')")
    with pytest.raises(HarnessError, match="custom code"):
        system(tmp_path)
