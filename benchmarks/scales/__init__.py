"""Benchmarks of `vote` and `scale`. Run each as `python -m benchmarks.scales.NAME`."""
