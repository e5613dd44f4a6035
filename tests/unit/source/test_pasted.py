"""Code as it arrives from a page or a session."""

import pytest

from torchrepro.source.pasted import as_python


def output_of(source, capsys):
    exec(source, {})
    return capsys.readouterr().out


@pytest.mark.parametrize(
    "pasted",
    [
        "```python\nfor x in [3]:\n    print(x)\n```\n",
        "Run this:\n\n```py\nfor x in [3]:\n    print(x)\n```\n\n```\nRuntimeError: it is 3\n```",
        "    for x in [3]:\n        print(x)\n",
        "for x in [3]:\n\xa0\xa0\xa0\xa0print(x)\n",
        "$ python\n>>> for y in [3]:\n...     x = y\n...\n>>> x\ntensor([1,\n  ...\n",
        "In [1]: for y in [3]:\n   ...:     x = y\n   ...:\n\nIn [2]: x\nOut[2]: 3\n",
        'print(3)\n\nTraceback (most recent call last):\n  File "a.py", line 1\nOSError: it is 3',
        "```pycon\n>>> 1 + 2\n3\n```",
    ],
)
def test_pasted_text(pasted, capsys):
    assert output_of(as_python(pasted.encode()), capsys) == "3\n"


def test_valid_python_is_never_rewritten():
    source = '"""\n>>> 1\n```\n"""\nprint("\xa0")\n'.encode()
    assert as_python(source) == source
