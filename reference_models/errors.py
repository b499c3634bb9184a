"""The library's one exception for mistakes in what it was given."""


class ModelError(Exception):
    """The message names the cause, and is fit to show to a user."""
