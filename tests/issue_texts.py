"""Pieces of bug reports, for the tests of their reader."""

import textwrap

from torchrepro.issues.origin import IssueText
from torchrepro.issues.understanding import understand

CODE = "import torch\nx = torch.ones(2)\nx.add_(x.long())\n"
FENCED = f"```python\n{CODE}```\n"
TRACEBACK = """\
Traceback (most recent call last):
  File "/home/me/a.py", line 3, in <module>
    x.add_(x.long())
RuntimeError: expected a float tensor of size 2 for the argument
"""


def read(text):
    return understand(IssueText("report", text))


def indented(text, margin):
    return textwrap.indent(text, margin, lambda line: True)


def likeliest(text):
    return read(text).candidates[0]


def lines_of(candidate):
    return [line for line in candidate.code.split("\n") if line]
