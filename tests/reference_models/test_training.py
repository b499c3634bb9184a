import os
import signal
from itertools import islice

import pytest
import torch

from reference_models.errors import ModelError
from reference_models.training import Loss, Objective, Plan, Setting, checkpoint, train
from reference_models.training.order import batches

CPU = torch.device("cpu")


class Mean(Objective):
    """One weight that moves from 0 towards the items, by about 0.1 a step."""

    name = "mean"

    def __init__(self):
        self.network = torch.nn.ParameterList([torch.zeros(())])

    def parameter_groups(self):
        return [(self.network.parameters(), 0.1)]

    def loss(self, batch, step):
        return Loss((torch.tensor(batch) - self.network[0]).abs().sum(), len(batch))

    def length(self, item):
        return item


def test_schedules():
    noam = Plan(100, 1, warmup_steps=4, decay="noam")
    assert [noam.rate(step) for step in (1, 4, 16)] == [0.25, 1, 0.5]
    linear = Plan(6, 1, warmup_steps=2, decay="linear")
    assert [linear.rate(step) for step in range(1, 7)] == [0.5, 1, 1, 0.75, 0.5, 0.25]


def test_each_epoch_holds_every_item_once_in_batches_of_like_length():
    stream = batches(range(1003), Plan(1, 10), lambda item: item, seed=0)
    first, second = list(islice(stream, 101)), list(islice(stream, 101))
    assert first != second
    for epoch in (first, second):
        assert sorted(item for batch in epoch for item in batch) == list(range(1003))
        assert sum(max(batch) - min(batch) for batch in epoch) / 101 < 100  # about 820 if unsorted


@pytest.mark.parametrize("skip", [1, 16, 37, 100, 101, 230])
@pytest.mark.parametrize("pool", [1, 16, 256])
def test_skipping_batches_continues_the_same_order(skip, pool):
    def stream(skip):
        return batches(range(1003), Plan(1, 10, pool), lambda item: item % 7, seed=3, skip=skip)

    assert list(islice(stream(skip), 120)) == list(islice(stream(0), skip, skip + 120))


def test_early_stopping_keeps_the_best_weights():
    objective = Mean()
    report = train(objective, [5.0], [0.4], Plan(50, 1, validate_every=2, patience=3), Setting(CPU))
    assert (report.best_step, report.steps) == (4, 10)
    assert objective.network[0].item() == pytest.approx(0.4, abs=1e-4)


def test_starting_weights_are_kept_if_training_only_harms():
    objective = Mean()
    train(objective, [5.0], [-1.0], Plan(3, 1, validate_first=True), Setting(CPU))
    assert objective.network[0].item() == 0


def test_a_loss_that_is_not_finite_stops_training():
    with pytest.raises(ModelError, match="loss is nan at step 1"):
        train(Mean(), [float("nan")], [], Plan(5, 1), Setting(CPU))


def test_ctrl_c_during_an_update_waits_for_it_and_saves(tmp_path, monkeypatch, request):
    # A shell starts background jobs with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    update = torch.optim.Adam.step

    def interrupted(optimizer):
        os.kill(os.getpid(), signal.SIGINT)
        update(optimizer)

    with monkeypatch.context() as patch:
        patch.setattr(torch.optim.Adam, "step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(Mean(), [5.0], [], Plan(3, 1), Setting(CPU, checkpoint_dir=tmp_path))
    state = checkpoint.Checkpoint(tmp_path / "mean.pt").read()
    assert state["report"]["steps"] == 1
    assert state["weights"]["0"].item() == pytest.approx(0.1)


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path):
    if not os.access("/dev/full", os.W_OK):
        pytest.skip("needs /dev/full")
    saved = checkpoint.Checkpoint(tmp_path / "stage.pt")
    saved.write({"step": 1})
    (tmp_path / "stage.partial").symlink_to("/dev/full")
    with pytest.raises(ModelError, match="No space left"):
        saved.write({"step": 2, "weights": torch.zeros(100_000)})
    assert saved.read() == {"step": 1}
