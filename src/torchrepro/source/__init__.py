"""A script's parsed text, and the questions that are asked of it."""
