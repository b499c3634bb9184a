"""Check a device's replies against the CPU's, then time every reference model at `paper` size.

    python -m benchmarks.accelerator [--device cuda] [--out build/accelerator.json]

It needs no network. Models that are not in the Hugging Face cache get random weights.
"""

import argparse
import copy
import json
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"  # read when the hub's library is imported

import torch
from transformers import GPT2LMHeadModel

from benchmarks import engines
from harness import Context, HarnessError
from harness.datasets import open_dataset
from harness.runner.hardware import describe
from harness_plugins.trained import SPECS
from harness_plugins.trained.gpt2 import KnowledGptSystem, TruncatedSystem
from harness_plugins.trained.thesis import ThesisSystem
from reference_models import pretrained
from reference_models.batching import evenly_spaced
from reference_models.decoding import Search
from reference_models.devices import pick_device
from reference_models.errors import ModelError
from reference_models.gpt2.generator import Grounded
from reference_models.thesis.texts import cut_words
from reference_models.thesis.vocabulary import END, START
from reference_models.training import Setting
from tests.pegasus import as_pegasus
from tests.stand_ins import random_bert, random_gpt2

SYSTEMS = {"knowledgpt": KnowledGptSystem, "gpt2-trunc": TruncatedSystem}
MIN_AGREEMENT = 0.85  # untrained weights have many near-ties; a real fault leaves almost none alike


def paper_options(spec, train, scratch):
    """The `paper` preset, and the options whose pretrained model had to be replaced."""
    options, replaced = spec.options(**spec.presets["paper"]), []
    for name, make in (("encoder", random_bert), ("generator", random_gpt2)):
        if not hasattr(options, name):
            continue
        try:
            pretrained.base_model(getattr(options, name))
        except ModelError:
            folder = scratch / name
            if not folder.exists():
                make(folder, [text.lower() for e in train for text in (e.response, *e.facts[:1])])
            options = replace(options, **{name: str(folder)})
            replaced.append(name)
    return options, replaced


def decoders(name, model, prompts):
    """Our decoder and transformers on the same token ids, or None where it has no such model."""
    length, device = model.options.max_tokens, model.setting.device
    if name == "transformer":
        ids = [model.vocabulary.encode(cut_words(p.history, model.options)) for p in prompts]
        ids = [source or [START] for source in ids]
        network, search = model.network, Search(END, length, length, model.options.beams)
        peer = as_pegasus(network)
    elif name in SYSTEMS:
        generator = getattr(model, "generator", model.network)
        facts = model.choose(prompts) if name == "knowledgpt" else [p.facts for p in prompts]
        texts = [Grounded(p.history, f) for p, f in zip(prompts, facts, strict=True)]
        # The peer has no markers, so both read the same prompts with those left out.
        size = generator.gpt2.shape.vocabulary
        ids = [[t for t in generator.prompt(text).ids if t < size] for text in texts]
        network, search = copy.copy(generator.gpt2), Search(generator.end, length, length)
        network.shape = replace(network.shape, markers=0)
        peer = GPT2LMHeadModel.from_pretrained(model.options.generator).eval()
    else:
        return None
    return ids, engines.ours(network, search), engines.transformers(peer.to(device), search)


def rates(engine, prompts, args):
    """Replies a second at batch 1, and at the best of the batch sizes."""
    few = prompts[: args.checked]
    seconds, size, _ = engines.best_batch_size(engine, prompts, args.batch_sizes)
    alone = engines.best_batch_size(engine, few, [1])[0]
    return {"batch_1": len(few) / alone, "best": len(prompts) / seconds, "best_batch": size}


def measure(spec, train, prompts, args, scratch):
    options, replaced = paper_options(spec, train, scratch)

    def build(device):
        context = Context(device=device, cache_dir=Path(tempfile.mkdtemp(dir=scratch)))
        system = SYSTEMS.get(spec.name, ThesisSystem)(options, context)
        return system, system.prepare_untrained(train)

    few = prompts[: args.checked]
    expected = build("cpu")[0].generate(few)
    system, note = build(args.device)
    result = {
        "weights": note + "".join(f"; random {name}" for name in replaced),
        "same_as_cpu": engines.agreeing(system.generate(few), expected) / len(few),
    }

    def from_text(batch, size):
        system.model.options = replace(system.model.options, generation_batch_size=size)
        for part in system.model.network.modules():
            if hasattr(part, "options"):
                part.options = system.model.options
        if vectors := getattr(system.model, "fact_vectors", None):
            vectors.forget()  # so that every timed call encodes its facts
        return system.generate(batch)

    result["text_to_text"] = rates(from_text, prompts, args)
    if pair := decoders(spec.name, system.model, prompts):
        ids, ours, theirs = pair
        result |= {"decoder": rates(ours, ids, args), "transformers": rates(theirs, ids, args)}
        result["ratio"] = {
            key: result["decoder"][key] / result["transformers"][key] for key in ("batch_1", "best")
        }
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dataset", default="cmu-dog", help="must be in $HARNESS_DATA already")
    parser.add_argument("--systems", nargs="+", default=[spec.name for spec in SPECS])
    parser.add_argument("--prompts", type=int, default=256)
    parser.add_argument("--checked", type=int, default=8, help="prompts run on the CPU, and alone")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 64, 256])
    parser.add_argument("--out", type=Path, default=Path("build/accelerator.json"))
    args = parser.parse_args()

    report = {"hardware": describe(Setting(pick_device(args.device))), "torch": torch.__version__}
    dataset = open_dataset(args.dataset)
    train = dataset.split("train")
    prompts = [e.prompt() for e in evenly_spaced(dataset.split("valid"), args.prompts)]
    args.out.parent.mkdir(parents=True, exist_ok=True)
    wrong = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for spec in (spec for spec in SPECS if spec.name in args.systems):
            report[spec.name] = result = measure(spec, train, prompts, args, Path(scratch))
            print(spec.name, json.dumps(result), flush=True)
            args.out.write_text(json.dumps(report, indent=2) + "\n")
            if result["same_as_cpu"] < MIN_AGREEMENT:
                wrong.append(spec.name)
    if wrong:
        sys.exit(f"replies on {args.device} differ from the CPU's: {', '.join(wrong)}")


if __name__ == "__main__":
    try:
        main()
    except (HarnessError, ModelError) as error:
        sys.exit(str(error))
