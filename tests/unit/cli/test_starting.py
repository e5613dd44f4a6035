import subprocess
import sys

import pytest

INTERRUPTED_AT = """
import os, signal, sys
class Finder:
    def find_spec(self, name, *rest):
        if name == {module!r}:
            sys.meta_path.remove(self)
            os.kill(os.getpid(), signal.SIGINT)
sys.meta_path.insert(0, Finder())
from torchrepro.cli import main
main()
"""


@pytest.mark.parametrize("module", ["typer", "torchrepro.settings.options", "pydantic_core"])
def test_ctrl_c_while_it_starts_gives_no_traceback(module, tmp_path):
    command = [sys.executable, "-c", INTERRUPTED_AT.format(module=module), "run", "x.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr.strip()) == (130, "Interrupted. Finished probes are kept.")
