"""From a request to the things that it names. `run`, `bench` and `check` all start here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from harness import registry
from harness.datasets import Dataset, open_dataset
from harness.errors import HarnessError
from harness.protocol import Context, Example, System
from harness.registry import options as system_options
from harness.registry.lookup import FoundSystem, find_system, label_of
from harness.runner import human
from harness.runner.calls import seed_libraries
from harness.runner.fingerprints import option_files
from harness.runner.folder import RunFolder
from harness.runner.plan import Plan, file_changes, option_changes
from harness.runner.request import Request
from harness.runner.weights import SavedModel


@dataclass(frozen=True)
class Job:
    """A system with its options, and the examples that it is to answer."""

    request: Request  # with no flag left open that decides the replies
    found: FoundSystem
    options: Any
    dataset: Dataset
    whole_split: Sequence[Example]
    examples: list[Example]
    source: SavedModel | None  # the weights of `--from`

    @property
    def name(self) -> str:
        return str(self.request.name)

    @property
    def seed(self) -> int:
        return self.request.seed or 0

    @property
    def split(self) -> str:
        return str(self.request.split)

    @property
    def is_human(self) -> bool:
        return self.found.spec == human.SPEC

    def construct(self, context: Context) -> System:
        """A new instance of the system, untrained."""
        if self.is_human:
            return human.Human(self.examples)
        seed_libraries(context.seed)
        return self.found.construct(self.options, context)

    def training_splits(self) -> tuple[Sequence[Example], Sequence[Example]]:
        """All that a system may learn from: `train`, and `valid` if there is one."""
        splits = self.dataset.spec.splits
        if "train" not in splits:
            raise HarnessError(
                f"{self.name} learns, but {self.dataset.name} has no train split. Give a folder "
                "that holds train.jsonl, or take trained weights with --from RUN."
            )
        valid = self.dataset.split("valid") if "valid" in splits else []
        return self.dataset.split("train"), valid


def prepare(request: Request, needs_weights: bool = True) -> Job:
    """Look up everything that the request names, and refuse what is wrong with it."""
    source = None
    if request.from_run:
        run = RunFolder(request.from_run)
        plan = Plan.read(run)
        if needs_weights or plan.training_data or plan.from_weights:
            source = SavedModel.behind(run)
        request = _inherit(request, plan)
    if request.system is None:
        raise HarnessError("give --system NAME; `harness list systems` shows what is installed")
    found = find_system(request.system)
    dataset = open_dataset(request.dataset or "demo")
    request = replace(
        request,
        split=request.split or dataset.spec.default_split,
        preset=request.preset or dataset.spec.default_preset,
        name=request.name or _default_name(found, request),
    )
    # An option that a stored run lacks is newer than it. Its default is how that run behaved.
    preset = {} if request.from_run else found.spec.presets.get(str(request.preset), {})
    values = {**preset, **request.options}
    options = system_options.build(found.spec.name, found.spec.options, values)
    if source:
        _require_same_training(source.run, found, options)
    whole_split = dataset.split(str(request.split))
    if found.spec == human.SPEC and not any(example.references for example in whole_split):
        raise HarnessError(f"human has nothing to reply with: {dataset.why_no_references}")
    examples = select(whole_split, request.limit, found.spec == human.SPEC)
    return Job(request, found, options, dataset, whole_split, examples, source)


def select(split: Sequence[Example], limit: int | None, for_human: bool) -> list[Example]:
    """The examples that a run answers and is scored on."""
    examples = list(islice(split, limit))
    if not examples:
        raise HarnessError("the split has no examples")
    seen = set()
    for example in examples:
        if example.id in seen:
            raise HarnessError(f"the split has two examples with the id {example.id!r}")
        seen.add(example.id)
    return human.hold_out(examples) if for_human else examples


def dataset_address(dataset: Dataset) -> str:
    """What opens the dataset again from any working directory."""
    is_installed = dataset.spec is registry.datasets().get(dataset.name)
    return dataset.name if is_installed else str(dataset.location.absolute())


def _default_name(found: FoundSystem, request: Request) -> str:
    """Two models behind one system, such as `hf`, are two rows."""
    model = request.options.get("model")
    return f"{found.label}:{Path(str(model)).name}" if model else found.label


def _inherit(request: Request, source: Plan) -> Request:
    """With `--from`, the flags that are not given are the source run's."""
    stored = source.request
    if source.address is None:
        raise HarnessError(f"{request.from_run} holds replies that were made elsewhere")
    if request.preset not in (None, stored["preset"]):
        raise HarnessError(f"{request.from_run} was trained with --preset {stored['preset']}")
    inherited = {key: stored[key] for key in ("system", "preset", "seed", "name")}
    if request.dataset is None:
        inherited |= {"dataset": stored["dataset"], "split": stored["split"]}
    # The same class in another place will do: its file may have moved with the run.
    if request.system is not None and find_system(request.system).label != label_of(source.address):
        raise HarnessError(f"{request.from_run} is a run of {source.address}")
    return request.over({**inherited, "options": source.options, "scoring": {}})


def _require_same_training(run: RunFolder, found: FoundSystem, options: Any) -> None:
    trained = Plan.read(run)
    free = {*found.spec.generation_options, *system_options.without_effect(found.spec.options)}
    changes = list(option_changes(trained.options, system_options.as_json(options), free))
    # A file that only training read may be gone by now, but may not be another.
    files = {key: digest for key, digest in option_files(options).items() if key not in free}
    read = {key: digest for key, digest in trained.option_files.items() if key in files}
    changes += file_changes(read, files)
    if changes:
        raise HarnessError(
            f"the weights in {run.path} were trained otherwise: {'; '.join(changes)}. "
            f"Options that may change with --from: {', '.join(sorted(free)) or 'none'}."
        )
