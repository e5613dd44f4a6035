"""Virtual GPUs against the results that were recorded on a real card."""

import json
import re
import runpy

import pytest
from conftest import ROOT

from torchrepro.files import locked
from torchrepro.stacks.catalogue import find_release

pytestmark = pytest.mark.torch_2
fidelity = runpy.run_path(str(ROOT / "scripts/fidelity.py"))
CARD = json.loads(fidelity["FIXTURE"].read_bytes())


@pytest.fixture(scope="module")
def virtual(tmp_path_factory, testrun_uid):
    """Measured once, however many workers share these tests."""
    kept = tmp_path_factory.getbasetemp().parent / f"fidelity-{testrun_uid}.json"
    with locked(kept):
        if not kept.read_text():
            measured = fidelity["measure"](find_release(CARD["versions"]["torch"]), "virtual")
            kept.write_text(json.dumps(measured))
        return json.loads(kept.read_text())


@pytest.mark.parametrize("name", CARD["seen"])
def test_only_the_explained_cases_differ_from_the_card(virtual, name):
    if name in fidelity["EXPLAINED"]:
        assert virtual["seen"][name] != CARD["seen"][name]
    else:
        assert virtual["seen"][name] == CARD["seen"][name]


@pytest.mark.parametrize("model", CARD["losses"])
def test_a_model_trains_to_the_cards_losses(virtual, model):
    in_float32, under_autocast = fidelity["loss_differences"](CARD, virtual)[model]
    assert in_float32 < 1e-5
    assert under_autocast < 5e-3


def test_host_code_raises_the_cards_errors(virtual):
    assert sum(bool(each["error"]) for each in CARD["errors"].values()) >= 50
    assert fidelity["different_errors"](CARD, virtual) == []


def test_the_published_page_is_this_comparison(virtual):
    def without_rounding(page):  # the CPU's last bits differ from one processor to another
        return re.sub(r"\b\de[-+]\d\d\b", "", page)

    assert virtual["seen"].keys() == CARD["seen"].keys()
    published, measured = fidelity["PAGE"].read_text(), fidelity["page"](CARD, virtual)
    assert without_rounding(published) == without_rounding(measured)
