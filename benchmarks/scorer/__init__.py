"""Benchmarks of the scorer. They need no Ray. Run each as `python -m benchmarks.scorer.NAME`."""
