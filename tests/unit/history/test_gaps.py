"""What a search says of the releases that it left out."""

import pytest
from worlds import WORDS, fails, passes

from torchrepro import api

SCRIPT = "import torch\n\n\ntorch.ones(2)\n"


@pytest.mark.parametrize(
    ("is_bad", "sentence"),
    [
        (lambda release: release.startswith("1.1."), "Not probed: 1.3.0 to 1.5.1."),
        (lambda release: release.startswith(("1.1.", "1.6.")), "is still there in 1.6.0"),
    ],
)
def test_the_answer_says_which_releases_were_not_probed(world, is_bad, sentence):
    world.behaviour = lambda probe: fails() if is_bad(probe.stack.torch) else passes()
    found = api.bisect(
        world.write("bug.py", SCRIPT), bad="1.1", first="1.1", last="1.6", match=WORDS
    )
    assert sentence in found.summary
