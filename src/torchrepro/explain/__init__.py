"""From two releases to the Python lines between them that remove or bring a bug."""
