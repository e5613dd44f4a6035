"""The controls at an edge, where a real bug would not miss on cue."""

from worlds import WORDS, fails, passes

from torchrepro import api


def test_a_flaky_bug_that_misses_in_a_control_is_not_put_down_to_numpy(world):
    def behaviour(probe):
        misses = range(4) if probe.requirements else (1, 2, 3)
        return fails() if probe.stack.torch == "1.4.0" and probe.attempt not in misses else passes()

    world.behaviour = behaviour
    script = world.write("bug.py", "import torch\n\n\ntorch.ones(2)\n")
    found = api.bisect(script, bad="1.4", first="1.4", last="1.5.0", match=WORDS)
    assert (found.flaky, found.fixed.component) == (True, "torch")
    assert any(probe.requirements for probe in world.probes)
