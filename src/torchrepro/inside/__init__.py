"""Code that runs within a stack: Python 3.6, and no import from torchrepro."""
