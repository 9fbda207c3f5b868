"""Joining or starting Ray, and spreading tasks over it."""
