"""Intervals, paired tests and correlations. All resample whole conversations, with a fixed seed."""

from harness.stats.paired import Difference, holm, p_value, paired

__all__ = ["Difference", "holm", "p_value", "paired"]
