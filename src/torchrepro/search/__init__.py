"""Searches written as pure functions over a probe callback. No I/O."""
