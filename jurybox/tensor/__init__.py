"""The score tensor and its clusterings."""
