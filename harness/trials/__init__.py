"""Trying a system out without making a run: `harness check` and `harness bench`."""
