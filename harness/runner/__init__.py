"""Runs a system on a dataset and keeps what it says in a run folder. `run.py` is the outline."""
