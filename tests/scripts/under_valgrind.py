"""Runs the hook's main paths, and the end of the process, under valgrind's memcheck."""

import pathlib
import subprocess
import sys

WORK = """
import torch

net = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 2), torch.nn.Dropout(), torch.nn.Flatten()).cuda()
batch = torch.rand(2, 1, 3, 3, device="cuda")
net(batch)[:, [0, 2]].half().sum().backward()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    doubled = net(batch).detach().sort()[0] * 2
graph.replay()
print("kept", len(doubled[doubled != 0]) > 0)
"""
# The loader compares its paths by whole words.
LOADER = "{\nloader\nMemcheck:Addr8\nfun:strncmp\nfun:is_dst\n}\n"

pathlib.Path("work.py").write_text(WORK)
pathlib.Path("loader.supp").write_text(LOADER)
flags = [
    "--error-exitcode=9",
    "--undef-value-errors=no",
    "--leak-check=no",
    "--read-inline-info=no",
]
command = ["valgrind", "-q", *flags, "--suppressions=loader.supp", sys.executable, "work.py"]
sys.exit(subprocess.call(command))
