"""A plugin's function, seen as a family of one metric."""

from collections.abc import Callable
from typing import Any

import numpy as np

from harness.errors import HarnessError
from harness.metrics.catalogue import MetricSpec, Settings
from harness.metrics.family import Family, Output, References, Tally, ratio
from harness.protocol import Example

MetricFunction = Callable[[list[str], list[Example]], Any]


class PluginMetric(Family):
    """Averages what the function returns, once that has been checked."""

    def __init__(
        self, references: References, settings: Settings, spec: MetricSpec, function: MetricFunction
    ) -> None:
        super().__init__(references, settings)
        self.basis = f"{spec.name}:{spec.version}"
        self._name = spec.name
        self._function = function

    def count(self, output: Output) -> dict[str, Tally]:
        examples = list(self.references.examples)
        returned = self._function(list(output.texts.plain), examples)
        try:
            values = np.array(list(returned), float)
        except (TypeError, ValueError) as error:
            raise HarnessError(f"metric {self._name} must return a list of numbers") from error
        if values.shape not in ((len(examples),), (len(examples), 2)):
            raise HarnessError(
                f"metric {self._name} must return a number, or a (numerator, denominator) pair, "
                f"for each of the {len(examples)} replies, but returned the shape {values.shape}"
            )
        columns = values.reshape(len(examples), -1).T
        finite = np.isfinite(columns).all(axis=0)
        if not finite.all():
            where = examples[int(finite.argmin())].id
            raise HarnessError(f"metric {self._name} gave no finite number for example {where}")
        denominators = columns[1] if len(columns) == 2 else np.ones(len(examples))
        if denominators.min() < 0 or not denominators.any():
            raise HarnessError(f"metric {self._name} gave negative denominators, or only zeros")
        return {self._name: ratio(self._name, columns[0], denominators, self.basis)}
