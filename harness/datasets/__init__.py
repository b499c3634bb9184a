"""Datasets: the built-in ones, plugins' and users' own JSON Lines, behind one interface."""

from harness.datasets.catalogue import BUILTIN, Dataset, open_dataset
from harness.datasets.hashing import data_hash

__all__ = ["BUILTIN", "Dataset", "data_hash", "open_dataset"]
