"""What `list`, `cache` and `doctor` print."""

import datetime
import json
import shutil
import textwrap
from dataclasses import asdict

from torchrepro.cli.terminal import TerminalProgress
from torchrepro.doctor.checks import check_hashes, check_machine
from torchrepro.errors import UsageError
from torchrepro.files import file_sizes
from torchrepro.labs.lab import lab_folders
from torchrepro.labs.manifest import FILENAME, read_manifest
from torchrepro.stacks import catalogue
from torchrepro.stacks.locks import apex_locks
from torchrepro.stacks.store import Store, total_size
from torchrepro.text import one_line
from torchrepro.units import format_size, parse_size


def show_catalogue(as_json: bool) -> None:
    labs = []
    for name, folder in lab_folders().items():
        try:
            labs.append({"name": name, "title": read_manifest(folder / FILENAME).title})
        except UsageError as error:
            labs.append({"name": name, "title": f"Cannot be read: {error}"})
    stacks = []
    for name in catalogue.NAMED_STACKS:
        release = catalogue.named_release(name)
        apex = catalogue.apex_for(release.version)
        parts = {"torch": release.version, "python": release.python, "cuda": release.cuda}
        stacks.append({"name": name, **parts, "apex": apex.name if apex else None})
    if as_json:
        releases = [release.model_dump(mode="json") for release in catalogue.releases()]
        print(json.dumps({"schema": 1, "labs": labs, "stacks": stacks, "releases": releases}))
        return
    print("Labs")
    for lab in labs:
        print(f"  {one_line(lab['name']):<17} {one_line(lab['title'])}")
    print("\nStacks (--stack)")
    for stack in stacks:
        listed = ", ".join(f"{key} {value}" for key, value in list(stack.items())[1:] if value)
        print(f"  {stack['name']:<17} {listed}")
    print(f"  {'host':<17} your own Python and torch")
    print("\nReleases (--torch)")
    versions = " ".join(release.version for release in catalogue.releases())
    print(textwrap.indent(textwrap.fill(versions, 90), "  "))
    print(f"\napex (--apex)\n  {' '.join(apex.name for apex in apex_locks())}")


def show_store(as_json: bool) -> None:
    store = Store.from_environment(TerminalProgress())
    layers = store.contents()
    rows = [
        (layer.title, total_size([layer]), datetime.datetime.fromtimestamp(layer.last_used))
        for layer in layers
    ]
    if as_json:
        listed = [
            {"title": t, "bytes": size, "last_used": used.isoformat()} for t, size, used in rows
        ]
        totals = {"path": str(store.root), "bytes": total_size(layers), "limit": store.limit}
        print(json.dumps({"schema": 1, **totals, "layers": listed}))
        return
    for title, size, used in rows:
        print(f"{one_line(title, 40):<40} {format_size(size):>8}  last used {used:%Y-%m-%d %H:%M}")
    print(
        f"{format_size(total_size(layers))} of {format_size(store.limit)} in {store.root}; "
        "wheels that stacks share count once."
    )
    if size := sum(file_sizes(store.histories).values()):
        print(f"Fetched git histories take {format_size(size)} more; `cache prune --all` frees it.")


def prune_store(limit: str | None) -> None:
    store = Store.from_environment(TerminalProgress())
    target = store.limit if limit is None else parse_size(limit, "--to")
    for layer in store.prune(target):
        print(f"Evicted {one_line(layer.title)}")
    if not target:
        shutil.rmtree(store.histories, ignore_errors=True)
    left = total_size(store.contents())
    print(f"{format_size(left)} left{', all of it in use' if left > target else ''}.")


def show_checks(as_json: bool, *, verify: bool) -> int:
    """Returns the exit code."""
    store = Store.from_environment(TerminalProgress())
    hashes = [check_hashes(store)] if verify else []
    checks = [*check_machine(store), *hashes]
    if as_json:
        print(json.dumps({"schema": 1, "checks": [asdict(check) for check in checks]}))
    else:
        for check in checks:
            print(f"{check.name:<15} {'yes' if check.works else 'no':<4} {check.detail}")
    can_run = any(check.works for check in checks if check.name.startswith("runner"))
    return 0 if can_run and all(check.works for check in hashes) else 125
