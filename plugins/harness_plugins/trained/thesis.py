"""`seq2seq`, `lstm`, `transformer`, `scheme1` and `scheme2`."""

from harness import Context, Prompt
from harness_plugins.model_errors import translated
from harness_plugins.trained.adapter import Adapter, setting_for
from reference_models.thesis.model import WordModel
from reference_models.thesis.options import WordModelOptions


class ThesisSystem(Adapter[WordModel]):
    def __init__(self, options: WordModelOptions, context: Context) -> None:
        with translated():
            super().__init__(WordModel(options, setting_for(context), context.cache_dir))

    @translated()
    def generate(self, prompts: list[Prompt]) -> list[str]:
        return self.model.generate(prompts)
