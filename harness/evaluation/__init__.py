"""What `harness score`, `compare`, `dstc` and `correlate` do: read inputs, score them, report."""
