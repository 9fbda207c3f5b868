"""Thin Ray shells around the library."""
