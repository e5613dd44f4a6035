"""Lab manifests, and the running and judging of their experiments."""
