"""Slim stacks: torch with stubs in place of its own CUDA libraries."""
