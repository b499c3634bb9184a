import pytest
import torch

from harness import Example
from reference_models.gpt2.generator import Grounded


def spelled(generator, ids):
    markers = dict(enumerate(["<k>", "<partner>", "<responder>"], generator.gpt2.shape.vocabulary))
    return "".join(markers.get(i) or generator.tokenizer.decode([i]) for i in ids)


def test_prompt_format_and_cutting(make_model):
    model = make_model("knowledgpt")
    model.initialise([])
    item = Grounded(["old", "Hello there", "The park?"], ["Red bus.", "The band."])
    prompt = model.generator.prompt(item)
    dialogue = "<responder> hello there .<partner> the park?<responder>"
    assert spelled(model.generator, prompt.ids) == " red bus.<k> the band." + dialogue
    assert not prompt.facts_cut

    short = make_model("gpt2-trunc", prompt_tokens=len(prompt.ids) - 2)
    short.initialise([])
    cut = short.network.prompt(item)
    assert spelled(short.network, cut.ids) == " red bus.<k> the" + dialogue
    assert cut.facts_cut
    assert short.network.end not in short.network.prompt(Grounded(["<|endoftext|>"], [])).ids


def test_loss_covers_the_response_and_one_end_token(make_model):
    model = make_model("gpt2-trunc")
    model.initialise([])
    generator = model.network.eval()
    ids, total = generator.prompt(Grounded(["hi"], ["red bus"])).ids, 0.0
    for token in [*generator.tokenizer.encode(" the park").ids, generator.end]:
        total -= generator.gpt2([ids], [1]).log_softmax(-1)[0, token].item()
        ids = [*ids, token]
    ((loss, count),) = model.log_likelihood([Example("1", ("hi",), ("red bus",), "The park")])
    assert (loss, count) == (pytest.approx(total), 3)


@pytest.mark.parametrize(
    ("switches", "stages", "changed"),
    [
        ({}, ["selector", "generator", "joint"], [True, True]),
        ({"reinforcement": False, "curriculum": False}, ["selector", "generator"], [True, True]),
        ({"warmup": False, "reinforcement": False}, ["joint"], [False, True]),
        ({"warmup": False, "curriculum": False}, ["joint"], [True, False]),
    ],
)
def test_ablations(make_model, examples, switches, stages, changed):
    before, model = make_model("knowledgpt"), make_model("knowledgpt", **switches)
    before.initialise(examples)
    model.similarity = lambda text, response: len(text) / 100  # varies even for random replies
    assert list(model.fit(examples, [])) == stages
    assert changed == [
        not all(map(torch.equal, old.parameters(), new.parameters()))
        for old, new in zip(before.network, model.network, strict=True)
    ]


@pytest.mark.parametrize("start", [0.0, 1.0])
def test_the_curriculum_rate_chooses_between_label_and_selector(make_model, examples, start):
    model = make_model(
        "knowledgpt", reinforcement=False, curriculum_start=start, curriculum_decay=0.0
    )
    model.initialise(examples)
    batch, (*_, (joint, _)) = examples[:6], model.stages()
    labels = [joint.label(example).labelled_facts for example in batch]
    assert labels != model.choose(batch)
    facts = labels if start else model.choose(batch)
    grounded = [Grounded(e.history, f, e.response) for e, f in zip(batch, facts, strict=True)]
    loss = joint.loss(batch, 1)
    assert loss.units == 6
    assert loss.total.item() == pytest.approx(model.generator.losses(grounded).sum().item())


def test_reinforcement_alone_teaches_the_selector(make_model, examples):
    """With a generator that repeats its fact, the reward is high only for the right one."""
    facts = ("The red bus.", "Ducks in the park.", "The jazz band.", "The museum.")
    example = Example("1", ("What lives here?",), facts, "ducks in the park")
    model = make_model(
        "knowledgpt", warmup=False, curriculum=False, max_facts=1, selector_rate=0.1,
        joint_steps=30, joint_batch_size=16,
    )  # fmt: skip
    model.initialise([])
    model.initialise = lambda examples: None
    generator = model.generator
    generator.generate = lambda prompts: [
        generator.tokenizer.decode(prompt.ids[: prompt.knowledge]) for prompt in prompts
    ]

    def chance():
        selection = model.selector.pointer(model.selector.encode([example]), 1, labels=[[1]])
        return selection.log_probabilities.exp().item()

    assert chance() < 0.4
    model.fit([example] * 16, [])
    assert chance() > 0.9
