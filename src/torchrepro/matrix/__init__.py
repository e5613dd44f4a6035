"""A project on several releases: its tests by release, what changed, and its printed series."""
