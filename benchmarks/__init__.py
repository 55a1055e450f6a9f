"""Every published figure, repeated by `python -m benchmarks`."""
