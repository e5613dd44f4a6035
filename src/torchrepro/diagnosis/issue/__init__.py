"""Establishing a bug report's bug: run its likeliest script, and look for that run in it."""
