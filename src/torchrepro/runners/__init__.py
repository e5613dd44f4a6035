"""Where a probe runs: a container or this machine."""
