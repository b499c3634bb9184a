"""Two processes train as one does, at the same total batch."""

import multiprocessing

import pytest
import torch
import torch.distributed as distributed

from reference_models.training import Setting

pytestmark = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"
)


def in_two_processes(work, folder):
    def member(rank):
        distributed.init_process_group(
            "gloo", store=distributed.FileStore(str(folder / "store"), 2), rank=rank, world_size=2
        )
        torch.save(work(), folder / str(rank))

    members = [multiprocessing.get_context("fork").Process(target=member, args=[r]) for r in (0, 1)]
    for process in members:
        process.start()
    for process in members:
        process.join(120)
        assert process.exitcode == 0
    return [torch.load(folder / str(rank)) for rank in (0, 1)]


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def test_the_loss_is_that_of_one_process(make_model, examples, tmp_path):
    def work():
        model = make_model("scheme2", dropout=0.0, min_words=1, mixed_precision=False)
        # The last batch of 17 examples has one, which leaves a process without a share.
        (report,) = model.fit(examples[:17], examples).values()
        return report.train_loss, report.valid_loss

    for losses in in_two_processes(work, tmp_path):
        assert losses == pytest.approx(work(), abs=1e-4)


def test_knowledgpt_keeps_its_copies_alike(make_model, examples, tmp_path):
    def work():
        model = make_model("knowledgpt", Setting(torch.device("cpu"), checkpoint_dir=tmp_path))
        model.fit(examples[:9], examples)
        return list(model.network.parameters())

    assert all(map(torch.equal, *in_two_processes(work, tmp_path)))
