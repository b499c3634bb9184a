"""The systems that train a reference model. Importing this does not import PyTorch."""

from harness_plugins.trained import gpt2_specs, thesis_specs

SPECS = [*thesis_specs.SPECS, *gpt2_specs.SPECS]
