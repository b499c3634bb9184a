"""The one exception that users are meant to see."""


class HarnessError(Exception):
    """A mistake in what the user gave us. The message names the file, line and cause.

    The command line prints it without a traceback and exits with status 2.
    """
