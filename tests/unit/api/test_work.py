"""What every command does around its own steps."""

import pytest
from worlds import WORDS, events, fails, passes

from torchrepro import api
from torchrepro.errors import UnavailableError
from torchrepro.issues.github import GitHub

EITHER_DEVICE = (
    'import torch\nx = torch.ones(2, device="cuda" if torch.cuda.is_available() else "cpu")\n'
)
COMMANDS = {
    "run": lambda target: api.run(target, torch="2.4", match=WORDS),
    "bisect": lambda target: api.bisect(target, first="2.4.1", last="2.5.0", match=WORDS),
    "explain": lambda target: api.explain(target, bad="2.4", good="2.5", match=WORDS),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "on_gpus", [passes(events=events("unsupported")), passes(events=events("read", "checked"))]
)
def test_the_cpu_is_tried_when_virtual_gpus_are_to_blame(world, command, on_gpus):
    def behaviour(probe):
        on_the_cpu = fails() if probe.stack.torch == "2.4.1" else passes()
        return on_gpus if probe.gpu.count else on_the_cpu

    world.behaviour = behaviour
    found = COMMANDS[command](world.write("bug.py", EITHER_DEVICE))
    assert (found.doubt, found.inferred) == (None, {})
    assert "the script's CPU path" in found.cautions[0] in found.summary


def test_the_cpu_cannot_clear_a_bug(world):
    world.behaviour = lambda probe: passes(events=events("unsupported") * probe.gpu.count)
    found = COMMANDS["run"](world.write("bug.py", EITHER_DEVICE))
    assert (found.doubt, [probe.gpu.count for probe in world.probes]) == ("gpu_layer", [1, 0])


def test_a_scripts_own_words_do_not_send_it_to_the_cpu(world):
    world.by_release({}, otherwise=fails("ValueError: the GPU layer of my model is empty"))
    found = COMMANDS["run"](world.write("bug.py", EITHER_DEVICE))
    assert (found.doubt, len(world.probes)) == ("other_error", 1)


@pytest.mark.parametrize("command", [*COMMANDS.values(), api.shrink, api.triage])
def test_a_report_that_cannot_be_fetched_raises_nothing(world, monkeypatch, command):
    def issue(self, url):
        raise UnavailableError("The server is down.")

    monkeypatch.setattr(GitHub, "issue", issue)
    found = command("https://github.com/a/b/issues/1")
    assert (found.exit_code, found.reason, found.doubt) == (125, "The server is down.", "not_run")
