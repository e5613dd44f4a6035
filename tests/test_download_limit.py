"""--max-download, against an index and a hub on loopback that note what is fetched."""

import json
import uuid

import pytest
from loopback_files import serving, write_wheel

from torchrepro.stacks.catalogue import find_release
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import installed, resolve


@pytest.fixture
def served(cli, store):
    """The names are new in each run, since the store remembers what they resolved to."""
    with installed(resolve(StackSpec(find_release("1.4")), store), store):
        pass
    with serving(cli.folder / "served") as server:
        server.name = f"lib{uuid.uuid4().hex[:8]}"
        server.env = {
            "UV_DEFAULT_INDEX": server.address,
            "HF_ENDPOINT": server.address,
            "HF_HOME": cli.folder,
        }
        yield server


def report(cli, before, code):
    fenced = f"```python\n{code}\nraise ValueError('the bug is here')\n```"
    return cli.write(
        "r.md", f"PyTorch 1.4.0\n\n{before}\n\n{fenced}\n\n```\nValueError: the bug is here\n```"
    )


def test_a_reports_packages_and_what_they_need_keep_within_the_limit(cli, served, engine):
    name, large = served.name, f"{served.name}large"
    write_wheel(cli.folder / "served" / name, name, "1.0", needs=[large])
    write_wheel(cli.folder / "served" / large, large, "1.0", f"# {uuid.uuid4().hex * 100_000}")
    for imported in (large, name):
        target = report(cli, f"`pip install {imported}`", f"import {imported}")
        refused = cli.json("run", target, "--max-download=1MB", env=served.env)
        assert refused["exit"] == 2 and large in refused["error"] and "(3 MB)" in refused["error"]
    assert not any(each.endswith(".whl") for each in served.fetched)
    named = cli.json("run", target, "--max-download=1MB", f"--with={large}", env=served.env)
    assert named["verdict"] == "reproduced"


def test_models_share_the_limit_and_only_those_in_use_count(cli, served, engine):
    names = [f"{served.name}/{each}" for each in "ab"]
    for name in names:
        files = [{"rfilename": "model.safetensors", "size": 1_100_000_000}]
        cli.write(
            f"served/api/models/{name}/revision/main",
            json.dumps({"id": name, "sha": "0" * 40, "siblings": files}),
        )
    code = "def load(model):\n" + "".join(
        f"    model.from_pretrained('{name}')\n" for name in names
    )
    assert cli.json("run", report(cli, "", code), env=served.env)["verdict"] == "reproduced"
    assert served.fetched == []
    error = cli.json("run", report(cli, "", f"{code}load(None)"), env=served.env)["error"]
    assert "2.2 GB" in error and all(name in error for name in names)
    assert all(each.startswith("/api/") for each in served.fetched)
