"""Kinds of real bug reports that were once misread, on real wheels and the real engine.

Each is retold by a model from the PyTorch issue of its number, and names a release that other
tests store too.
"""

import pytest

pytestmark = pytest.mark.usefixtures("engine")

ECHOED_BY_THE_CONSOLE = """
    At the prompt of torch 1.4.0:

    ```python
    import torch
    steps = torch.arange(6)
    steps.as_strided((6,), (-1,), storage_offset=5)
    ```

    ```
    Traceback (most recent call last):
      File "torch/tensor.py", line 159, in __repr__
    RuntimeError: setStorage: sizes [], strides [], and storage offset 6 requiring a storage size of 7 are out of bounds for storage with numel 6
    ```
"""
OF_A_TYPE_CHECKER = """
    The stubs of torch 1.4.0 lack a method, so mypy rejects this.

    ```python
    import torch
    torch.ones(3).add_(1)
    ```

    ```
    error: "Tensor" has no attribute "add_"
    ```
"""
STEPS_IN_A_LIST = """
    # OneCycleLR ends in an UnboundLocalError on torch 1.4.0

    ```
     cycle.step()
     File "torch/optim/lr_scheduler.py", line 150, in step
    for param_group, lr in zip(self.optimizer.param_groups, values):
    UnboundLocalError: local variable 'values' referenced before assignment
    ```

    1. `cycle = torch.optim.lr_scheduler.OneCycleLR(adam, 0.5, epochs=passes, steps_per_epoch=3)`
    2. `adam.step()`
    3. `cycle.step()`
"""
A_CONTROL_COMES_FIRST = """
    # DataParallel changes a GRU's result on torch 1.4.0

    ```python
    torch.manual_seed(0)
    print(nn.GRU(2, 2).cuda()(torch.ones(4, 4, 2).cuda())[0].sum().item())
    ```

    ```
    1.2345
    ```

    And on two cards:

    ```python
    torch.manual_seed(0)
    print(DataParallel(nn.GRU(2, 2).cuda())(torch.ones(4, 4, 2).cuda())[0].sum().item())
    ```

    ```
    2.3456
    ```
"""
AN_ENDLESS_LOOP = """
    torch 1.4.0 draws Sobol points above one, sooner or later.

    ```
    import time, torch
    sobol = torch.quasirandom.SobolEngine(1)
    sobol.num_generated = 2**30 - 150
    while True:
        print("in range:", sobol.draw(100).max().item() <= 1)
        time.sleep(1)
    ```

    ## Expected behavior

    At first all is well:

    ```
    in range: True
    ```

    After that it is wrong:

    ```
    in range: False
    ```
"""
A_VALUE_IN_PROSE_TOO = """
    On torch 1.12.0 the sign of NaN is `0.0`.

    ```
    print("is:", torch.tensor([float("nan"), 5.0]).sign())
    print("ought to be:", torch.tensor([float("nan"), 1.0]))
    ```

    ### Actual vs expected result

    ```text
    is: tensor([0., 1.])
    ought to be: tensor([nan, 1.])
    ```
"""
OUTPUT_WITH_NO_FENCE = """
    GELU at the end of the line, on torch 1.12.0.

    ```
    print("value:")
    print(torch.nn.functional.gelu(torch.tensor([-float("inf"), 0.0, 0.0, 0.0])))
    ```

    actual:
    tensor([nan, 0., 0., 0.])

    expected:
    tensor([0., 0., 0., 0.])
"""
WITH_THE_CPUS_FLAWS = """
    ```python
    class Doubled(nn.BatchNorm1d):
        def forward(self, rows):
            return 2 * super().forward(rows)

    rows, before = torch.ones(4, 2), Doubled(2).eval()
    after = nn.SyncBatchNorm.convert_sync_batchnorm(before).eval()
    print("unchanged:", torch.equal(before(rows), after(rows)))
    ```

    ```
    unchanged: False
    ```

    ```
    PyTorch version: 2.8.0
    Architecture:                  x86_64
    Vulnerability Tsx async abort: Not affected
    ```
"""
A_LINE_OF_SOURCE_WITH_NO_BODY = """
    With torch 2.8.0 an import gives `TypeError: Too few arguments for CSE; actual 1, expected 2`.

    ### Root cause

    ```python
    class CSE(Generic[First, Second]):
    ```

    ### Steps

    ```sh
    python -c "from torch._inductor.codegen import common"
    ```
"""
A_COMPREHENSION_IN_A_TARGET = """
    On torch 2.8.0:

    ```python
    marks = torch.zeros(4)
    marks[[k for k in range(4) if k != 1]] = 5.0
    print("all marked:", bool(marks.all()))
    ```

    ```
    all marked: False
    ```
"""


def case(number, text, verdict, words, *marks):
    return pytest.param(text, verdict, words, id=str(number), marks=marks)


@pytest.mark.parametrize(
    ("text", "verdict", "words"),
    [
        case(33290, ECHOED_BY_THE_CONSOLE, "reproduced", "setStorage"),
        case(32824, OF_A_TYPE_CHECKER, "inconclusive", 'has no attribute "add_"'),
        case(32898, STEPS_IN_A_LIST, "reproduced", "UnboundLocalError"),
        case(33081, A_CONTROL_COMES_FIRST, "inconclusive", "real card"),
        case(33388, AN_ENDLESS_LOOP, "reproduced", "in range: False"),
        case(187295, A_VALUE_IN_PROSE_TOO, "reproduced", "tensor([0., 1.])"),
        case(187293, OUTPUT_WITH_NO_FENCE, "reproduced", "tensor([nan, 0., 0., 0.])"),
        case(187298, WITH_THE_CPUS_FLAWS, "reproduced", "unchanged: False", pytest.mark.torch_2),
        case(187241, A_LINE_OF_SOURCE_WITH_NO_BODY, "inconclusive", "to its end", pytest.mark.torch_2),
        case(192226, A_COMPREHENSION_IN_A_TARGET, "reproduced", "marked: False", pytest.mark.torch_2),
    ],
)  # fmt: skip
def test_a_report_gets_its_answer_with_no_flag(cli, text, verdict, words):
    found = cli.json("run", cli.write("report.md", text))
    assert (found["verdict"], words in found["reason"]) == (verdict, True), found["reason"]
    assert bool(found["question"]) == bool(found["draft"]) == (verdict == "inconclusive")
    if "DataParallel" in text:
        assert "DataParallel(" in (cli.folder / found["report"]).read_text()
