"""The one merge, and the cases that scripts and labs get from it."""

from dataclasses import fields

import pytest

from torchrepro.api._targets import case_for
from torchrepro.labs.lab import load_lab
from torchrepro.progress import Progress
from torchrepro.settings import options
from torchrepro.settings.flags import from_flags
from torchrepro.settings.settings import PRECEDENCE, Settings, merge

SCRIPT = "import torch, torchvision\nx = torch.ones(2).to('cuda:1')\n"
LAB = """
title = "A lab"
torch = "1.6"
gpus = 2
python = "3.7"
env = { A = "lab", B = "lab" }
with = ["six==1.14.0"]

[[experiment]]
id = "own"
change = "Its own settings"
expect = "absent"
gpus = 1
python = "3.6"
env = { A = "own" }
"""


@pytest.mark.parametrize("count", range(1, len(PRECEDENCE) + 1))
def test_the_later_origin_wins_in_whatever_order_they_are_given(count):
    merged = merge({origin: Settings(apex=origin) for origin in reversed(PRECEDENCE[:count])})
    assert merged.apex == merged.origins["apex"] == PRECEDENCE[count - 1]


def test_zero_and_an_empty_list_are_values():
    merged = merge({"lab": Settings(gpus=2, match=("a",)), "flags": Settings(gpus=0, match=())})
    assert (merged.gpus, merged.match) == (0, ())


def test_lists_add_up_and_an_item_replaces_its_namesake():
    lab, flags = Settings(packages=("six==1.0", "a>1", "a<3")), Settings(packages=("Six>=2", "b"))
    assert merge({"lab": lab, "flags": flags}).packages == ("a>1", "a<3", "Six>=2", "b")


def test_every_option_has_a_field():
    commands = [value for name, value in vars(options).items() if name.endswith("Options")]
    keywords = {keyword for each in commands for keyword in options.declared(each)}
    read_into_another = {"torch", "wheel", "image", "source", "model"}
    assert keywords - {each.name for each in fields(Settings)} == read_into_another


def case_of(world, **flags):
    return case_for(world.write("bug.py", SCRIPT), from_flags(flags), Progress())[0]


@pytest.mark.parametrize(
    ("flags", "count", "origin"),
    [
        ({}, 2, "inferred"),
        ({"gpus": 4}, 4, "flags"),
        ({"gpus": 0}, 0, "flags"),
        ({"gpu": "none"}, 0, None),
    ],
)
def test_the_number_of_gpus_has_one_origin(world, flags, count, origin):
    case = case_of(world, **flags)
    assert (case.request.gpus.count, case.settings.origins.get("gpus")) == (count, origin)
    assert case.request.gpus.declined == (count == 0)
    assert ("gpus" in case.request.script.inferred) == (origin == "inferred")


def test_a_pin_that_fits_one_torch_is_lifted_on_the_good_side(world):
    listed = world.write("requirements.txt", "torch==2.4.0\ntorchvision==0.19.0\n")
    case = case_of(world, requirements=listed, good="2.3")
    assert (case.request.stack.title, case.request.stack.extras) == (
        "2.4.0",
        ("torchvision==0.19.0",),
    )
    assert (case.good.title, case.good.extras) == ("2.3.1", ("torchvision",))


def test_the_host_gets_only_the_callers_packages_and_its_good_side_gets_all(world):
    case = case_of(world, stack="host", packages="six", good="2.3")
    assert (case.request.stack.extras, case.good.extras) == (("six",), ("torchvision", "six"))


def test_flags_win_over_a_lab_and_an_experiment_over_the_flags(world):
    world.write("lab/repro.py", "import torch\n")
    lab = load_lab((world.folder / world.write("lab/lab.toml", LAB)).parent)
    flags = from_flags({"gpus": 4, "python": "3.8", "env": "A=flag", "packages": "six==1.16.0"})
    reported, own = (lab.case(each, flags, own_keys_win=True).request for each in lab.experiments)
    assert (reported.gpus.count, reported.stack.python, reported.script.env) == (
        4,
        "3.8",
        {"A": "flag", "B": "lab"},
    )
    assert (own.gpus.count, own.stack.python, own.script.env) == (1, "3.6", {"A": "own"})
    assert reported.stack.extras == own.stack.extras == ("six==1.16.0",)
