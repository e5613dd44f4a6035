"""Reading a bug report: its script, its complaint and its versions."""
