"""Which printed texts say the same thing, and what a pasted output matches."""

import pytest
from records import failed, judged, record

from torchrepro.evidence.records import Printed
from torchrepro.verdicts.symptoms.pasted_output import PastedOutput
from torchrepro.verdicts.symptoms.tokens import DEFAULT_TOLERANCE, all_alike, tokens_of


def same(one, other, tolerance=DEFAULT_TOLERANCE):
    return all_alike(tokens_of(one, {"10.1"}), tokens_of(other, {"12.4"}), tolerance)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("tensor([1, 0], dtype=torch.uint8)", "tensor([ True, False])"),
        (
            "tensor([1., 2.], grad_fn=<AddBackward>)",
            "tensor([1.0000,\n 2.0000], grad_fn=<ThAddBackward0>)",
        ),
        ("tensor(1.2346e+05)", "tensor(123456.7)"),
        ("0.0512", "0.0513"),
        ("loss 0.6931471824645996", "loss 0.6931473"),
        ("max error 0.0", "max error 2.3841858e-07"),
        (
            "(tensor(2.), tensor(5))",
            "torch.return_types.max(\nvalues=tensor(2.),\nindices=tensor(5))",
        ),
        ("[1.5]", "[np.float32(1.5)]"),
        ("odict_keys(['a'])", "dict_keys(['a'])"),
        ("OrderedDict([('a', tensor([1.]))])", "OrderedDict({'a': tensor([1.])})"),
        ("{'a': 1, 'b': 2}", "{'b': 2, 'a': 1}"),
        ("ReLU(inplace)", "ReLU(inplace=True)"),
        ("Net(\n  (0): Linear(in_features=1)\n  (1): Tanh()\n)", "Net(\n  (0-1): 2 x Linear()\n)"),
        (
            "SGD (\nParameter Group 0\n    lr: 0.1\n)",
            "SGD (\nParameter Group 0\n    fused: None\n)",
        ),
        ("<AddBackward object at 0x7f01>", "<AddBackward0 object at 0x55aa>"),
        ("torch 1.0.1.post2 on 3.7.12", "torch 2.4.0+cu121 on 3.12.1"),
        ("built for 10.1", "built for 12.4"),
        ("took 0.00 s", "took 13.5 ms"),
        ("Elapsed time: 0.1, RSS (MB): 210", "Elapsed time: 7.5, RSS (MB): 480"),
        ("2026-01-02 03:04:05,678 ok", "2026-11-12 13:14:15,001 ok"),
        ("saved /tmp/tmpab_1/a.pt", "saved /tmp/tmp9x-z/a.pt"),
        ("[nan, -inf, -0.]", "[nan, -inf, 0.]"),
    ],
)
def test_how_a_release_prints_is_no_difference(one, other):
    assert same(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("tensor([1., 2.])", "tensor([1., 2.01])"),
        ("0.5", "0.6"),
        ("100000", "100001"),
        ("9007199254740993", "9007199254740992"),
        ("True", "False"),
        ("tensor(nan)", "tensor(0.)"),
        ("inf", "-inf"),
        ("tensor([[1, 2]])", "tensor([1, 2])"),
        ("tensor([1.])", "tensor([1.], dtype=torch.float64)"),
        ("tensor([1.])", "tensor([1.], grad_fn=<MulBackward0>)"),
        ("torch.Size([2, 3])", "torch.Size([3, 2])"),
        ("tensor([1.+2.j])", "tensor([1.-2.j])"),
        ("Result(loss=0.3)", "Result(loss=0.9)"),
        ("1.4.0 gives 3 in 2 ms", "1.6.0 gives 4 in 2 ms"),
        ("time step 3: 0.25", "time step 3: 0.75"),
        ("None", "tensor(0.)"),
    ],
)
def test_another_result_is_a_difference(one, other):
    assert not same(one, other)


def test_the_tolerance_can_be_set():
    assert same("1.00", "1.04", 0.05) and not same("1.00", "1.06", 0.05)
    assert not same("1e-12", "0.0", 0)


def printing(text, **seen):
    printed = (Printed(place="x.py:1", code="print(x)", texts=(text,)),)
    return record(exit_code=0, output=text, printed=printed, **seen)


@pytest.mark.parametrize(
    ("pasted", "run", "verdict"),
    [
        ("tensor([1.0000, 2.0000])", printing("got tensor([1., 2.])"), "reproduced"),
        ("1.6.0\r\nsum 3\r\ntook 5 ms", printing("2.4.0\nsum 3\ntook 9 ms"), "reproduced"),
        ("tensor([1., 2.])", printing("tensor([1., 3.])"), "absent"),
        ("equal: False", printing("equal: True", draws="7"), "absent"),
        ("max diff: 3.1", printing("max diff: 2.4"), "reproduced"),
        ("max diff: 3.1", printing("max diff: 1e-07"), "absent"),
        ("eager: 1\ncompiled: 2", printing("eager: 2\ncompiled: 1"), "absent"),
        ("True\nFalse", printing("False\nTrue"), "absent"),
        ("torch.float32", printing("torch.float16"), "absent"),
        ("tensor([1.], dtype=torch.float16)", printing("tensor([1.])"), "absent"),
        ("mine: tensor([1.,\n 2.])  # wrong", printing("tensor([1., 2.])"), "reproduced"),
        ("tensor([0.31, nan])", printing("tensor([0.7, nan])", draws="7"), "reproduced"),
        ("tensor([0.31, nan])", printing("tensor([0.7, 0.1])", draws="7"), "absent"),
        ("tensor([1., 2.])", printing("something else"), "inconclusive"),
        ("tensor([1., 2.])", printing("tensor([1., 3.])", printed_rest="5"), "inconclusive"),
        ("tensor([1., 2.])", failed("ValueError: no", output="tensor([1., 2.])"), "inconclusive"),
        ("False", printing("step 0\nTrue"), "absent"),
        ("0", printing("step 0\n5"), "absent"),
    ],
)
def test_a_pasted_output(pasted, run, verdict):
    symptom = PastedOutput(pasted, is_random=bool(run.observation.draws))
    assert judged(symptom, run).verdict == verdict
