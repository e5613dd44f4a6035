"""The options, their one merge, and the case that results."""
