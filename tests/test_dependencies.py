"""One real use of each dependency that the unit tests leave out. `nox -s oldest` runs these."""

import pytest
from conftest import Notes

from torchrepro.stacks import conda, index
from torchrepro.stacks.extras import choose_wheels
from torchrepro.stacks.models import Model, model_layer
from torchrepro.stacks.store import Store


@pytest.fixture
def empty(tmp_path):
    yield (store := Store(tmp_path / "store", 10**10, Notes()))
    store.prune(0)


def test_the_index_client_and_the_resolver(empty):
    assert any(file.filename.startswith("six-1.16.0") for file in index.list_files("six"))
    (wheel,) = choose_wheels(empty, ["six==1.16.0"], "3.7", None, [])
    assert wheel.pin == "six==1.16.0" and wheel.size > 0


def test_the_conda_installer(empty):
    with empty.use(conda.python_layer("3.12")) as prefix:
        assert (prefix / "bin/python").exists()
    assert [*empty.verify().values()] == [None]


def test_the_hubs_client(empty):
    model = Model("distilbert/distilgpt2", weights=False)
    layer, snapshot = model_layer(model, empty, has_safetensors=True, offline=False)
    with empty.use(layer) as folder:
        files = {each.name for each in (folder / snapshot.folder).glob("snapshots/*/*")}
    assert "config.json" in files and "model.safetensors" not in files


def test_the_engines_client_and_the_terminal(cli, engine):
    checks = {each["name"]: each["works"] for each in cli.json("doctor")["checks"]}
    assert checks["runner docker"]
