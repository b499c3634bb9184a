"""Datasets: the built-in ones, plugins' and users' own JSON Lines, behind one interface."""

from harness.datasets.catalogue import BUILTIN, open_dataset
from harness.datasets.dataset import Dataset
from harness.datasets.hashing import data_hash, prompt_hash
from harness.datasets.overlap import count_overlap

__all__ = ["BUILTIN", "Dataset", "count_overlap", "data_hash", "open_dataset", "prompt_hash"]
