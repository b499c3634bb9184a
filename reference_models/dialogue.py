"""The shape of the data that the models read. Any object with these attributes will do."""

from collections.abc import Sequence
from typing import Protocol


class Prompt(Protocol):
    @property
    def history(self) -> Sequence[str]:
        """Turns, oldest first."""

    @property
    def facts(self) -> Sequence[str]:
        """Candidate sentences."""


class Example(Prompt, Protocol):
    @property
    def response(self) -> str: ...
