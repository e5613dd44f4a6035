"""The release catalogue, the locks, and the store that holds unpacked stacks."""
