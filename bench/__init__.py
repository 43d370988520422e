"""Benchmarks and checks on real models. Run one from the root: `python -m bench.models.speed`."""
