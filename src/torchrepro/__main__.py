import os
import sys

# `python -m` searches the current folder first, where a bug's queue.py would run as ours.
if sys.path[0] == os.getcwd():  # noqa: PTH109 - pathlib could be one of those files
    del sys.path[0]

from torchrepro.cli import main

try:
    main()
finally:
    # `python -m` dies of SIGINT at exit if the last `exec` was interrupted, though we handled it.
    exec("")
