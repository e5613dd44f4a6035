"""Reproduce, bisect and explain PyTorch bugs on pinned historical stacks."""
