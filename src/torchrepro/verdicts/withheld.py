"""What a script would have had when run by hand, and how to give it to a probe."""

import shlex
from pathlib import PurePosixPath

from torchrepro.evidence.records import Missing, Observation

FILE_KINDS = ("file", "listing", "pattern")


def withheld(seen: Observation, *kinds: str) -> list[Missing]:
    return [each for each in seen.missing if each.withheld and (not kinds or each.kind in kinds)]


def in_words(thing: Missing) -> str:
    """The thing, and the flag that supplies it."""
    name = thing.name
    if thing.kind == "variable":
        return f"the variable {name}, which is set here and was not passed on; add --env {name}"
    if thing.kind == "gpu":
        return "a GPU, and it was given none; add --gpus N, or --gpus 0 if the CPU is meant"
    if thing.kind == "module":
        return f"the package {name}, which the stack lacks; add it with --with"
    if thing.kind == "program":
        return f"the program {name}, which the probe lacks; use --image or --runner local"
    if thing.kind == "input":
        return "its standard input, which a probe leaves empty; save that to a file, and read it"
    if thing.kind == "network":
        return f"{name} on the network, and a probe has none; download it first and use --include"
    path = PurePosixPath(name)
    is_outside = path.is_absolute() or name.startswith(("~", ".."))
    if is_outside and thing.kind == "pattern":
        path = next(each for each in path.parents if not {*"*?["} & {*str(each)})
    flag = "--mount" if is_outside else "--include"
    what = {"listing": f"the contents of the folder {name}", "pattern": f"the files {name}"}
    return (
        f"{what.get(thing.kind, name)}, which you have and the probe does not; "
        f"add {flag} {shlex.quote(str(path))}"
    )
