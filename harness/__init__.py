"""Benchmark and evaluation harness for knowledge-grounded dialogue."""

from harness.errors import HarnessError
from harness.protocol import Context, Example, Failure, Likelihood, Prompt, Reply

__version__ = "0.1.0"

__all__ = ["Context", "Example", "Failure", "HarnessError", "Likelihood", "Prompt", "Reply"]
