import ast

import pytest

from torchrepro.source.dodged import dodged_in

TWICE = "\nf(a)\nf(a.half())"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("loss.backward", [1]),
        ("map(torch.abs, rows)", [1]),
        ("r = map(torch.abs, rows)\nprint(r)", [1]),
        ("r = map(torch.abs, rows)\nprint(list(r))", []),
        ("r = map(torch.abs, rows)\nprint(*r)", []),
        ("pool.map(work, rows)", []),
        ("def f(x):\n if not exists(p):\n  save(x @ x, p)\n return load(p)" + TWICE, [3]),
        ("def f(x):\n if not exists(p):\n  save(x @ x, p)\n return load(p)\nf(a)", []),
        ("def f(x):\n k = x.size()\n if k in c:\n  return c[k]\n c[k] = x.abs()" + TWICE, [5]),
        ("def f(n):\n if n not in c:\n  c[n] = ones(n)\n return c[n]" + TWICE, []),
        ("def f(x):\n if s.b is None:\n  s.b = zeros_like(x)\n return x + s.b" + TWICE, []),
        ("def f(x, m):\n if m is None:\n  return x\n return x * m" + TWICE, []),
        ("def f(x, m):\n if m is not None:\n  log(x * m)" + TWICE, []),
        ("def f(x, how):\n if how in ways:\n  return 0\n return x.sum()" + TWICE, []),
    ],
)
def test_work_that_a_statement_may_leave_undone(text, lines):
    assert sorted(each.lineno for each in dodged_in(ast.parse(text))) == lines
