"""The reference models as the harness sees them."""

import pytest

import harness
from harness_plugins.trained import SPECS
from reference_models.training.trainer import _Trainer


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
@pytest.mark.parametrize("preset", ["tiny", "small", "paper"])
def test_every_preset_is_a_valid_set_of_options(spec, preset):
    assert isinstance(spec.options(**spec.presets[preset]), spec.options)


def test_the_training_time_of_a_resumed_run_counts_from_its_start(tmp_path, monkeypatch):
    def run():
        options = {"width": 16, "feed_forward": 16, "steps": 4, "max_tokens": 2}
        return harness.run("transformer", options=options, limit=1, score=False, resume=tmp_path)

    def stop_after_an_hour(trainer):
        trainer.report.seconds = 3600.0
        raise RuntimeError("the machine went away")

    with monkeypatch.context() as patch:
        patch.setattr(_Trainer, "show_progress", stop_after_an_hour)
        with pytest.raises(RuntimeError, match="went away"):
            run()
    training = run()["training"]
    assert (training["resumed"], training["steps"]) == (True, 4)
    assert training["seconds"] > 3600
