"""Studies against known truth, and timings. Run one with `python -m benchmarks.<name>`."""
