"""Establishing a bug: whether it shows, and by which symptom."""
