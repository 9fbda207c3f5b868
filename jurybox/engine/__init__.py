"""Scoring with trained models, for `Scorer`, `score` and `serve` alike."""
