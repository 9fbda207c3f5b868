"""The scoring endpoint, apart from Ray."""
