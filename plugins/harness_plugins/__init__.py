"""The built-in systems, registered through the same entry point as anyone else's.

Each hook imports only its own lists, so that looking up a metric does not load the systems.
"""

import harness


@harness.hookimpl
def harness_systems() -> list[harness.SystemSpec]:
    from importlib import import_module
    from importlib.util import find_spec

    from harness.runner import human

    names = [f"{__name__}.{name}" for name in ("baselines", "trained", "hf", "openai")]
    modules = [import_module(name) for name in names if find_spec(name)]
    return [*(spec for module in modules for spec in getattr(module, "SPECS", ())), human.SPEC]


@harness.hookimpl
def harness_datasets() -> list[harness.DatasetSpec]:
    from harness.datasets import BUILTIN

    return list(BUILTIN)


@harness.hookimpl
def harness_metrics() -> "list[harness.MetricSpec]":
    from harness.metrics import BUILTIN

    return list(BUILTIN)
