"""Loading a script, tests or a notebook, with the files that it uses."""
