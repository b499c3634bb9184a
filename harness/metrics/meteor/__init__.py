"""METEOR 1.5 for English with normalisation, count for count what the jar gives."""
