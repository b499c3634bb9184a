"""The models' library cannot import the harness, so its errors are translated here."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness import HarnessError
from reference_models.errors import ModelError


@contextmanager
def translated() -> Iterator[None]:
    """Report a `ModelError` as a user's mistake. Also works as a decorator."""
    try:
        yield
    except ModelError as error:
        raise HarnessError(str(error)) from error
