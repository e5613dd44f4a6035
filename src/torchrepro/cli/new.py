"""`torchrepro new`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torchrepro.issues.issue import Issue, is_issue
from torchrepro.issues.reproducer import only_script, reproducer_of
from torchrepro.issues.understanding import read_issue
from torchrepro.labs.lab import OWN_LABS
from torchrepro.labs.scaffold import create_lab
from torchrepro.progress import Progress
from torchrepro.report import understood
from torchrepro.reproducers.kinds import file_of, load_reproducer
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.settings.case import invocation_of
from torchrepro.settings.flags import from_flags
from torchrepro.settings.from_issue import (
    HANGS_AFTER,
    from_issue,
    good_release,
    python_for,
    releases_to_try,
)
from torchrepro.settings.listed import from_requirements, read_requirements, torch_pin
from torchrepro.settings.options import NewOptions, listed
from torchrepro.settings.parsing import taken_as_pypis, torch_allowed_by
from torchrepro.settings.settings import Origin, Settings, merge
from torchrepro.stacks.catalogue import find_release, releases
from torchrepro.stacks.spec import StackSpec


def new_lab(
    name: str, source: str, args: Sequence[str], options: NewOptions, progress: Progress
) -> str:
    """Returns what to tell the user."""
    typed = options.get("torch")  # a lab names only releases of the catalogue
    flags = from_flags(options | {"torch": find_release(typed).version if typed else None}, args)
    invocation = replace(invocation_of(flags), cwd=Path.cwd(), mount=(), processes=None, gpus=None)
    issue, test = read_issue(source, progress) if is_issue(source) else None, ""
    if issue:
        progress.note(understood.as_a_note(issue))
        script = reproducer_of(only_script(issue), invocation)
    else:
        script = load_reproducer(Path(source), invocation)
        test = str(Path(source)).removeprefix(str(file_of(source))).removeprefix("::")
    requirements = read_requirements(flags, script.installs)
    pin = torch_pin(requirements, flags.python)
    pinned = pin and torch_allowed_by(pin)
    requirements.torch_pins = [f"torch=={find_release(pinned).version}"] if pinned else []
    layers: dict[Origin, Settings] = {
        "inferred": Settings(stack=StackSpec(releases()[-1])),
        "listed": from_requirements(requirements, flags),
        "flags": flags,
    }
    if issue:
        layers["issue"] = _for_a_lab(issue, script, merge(layers), progress)
    settings = merge(layers)
    folder = create_lab(OWN_LABS, name, script, settings, test)
    cautions = [*settings.cautions, *taken_as_pypis(typed or pinned or "")]
    if mounts := " ".join(f"--mount {each}" for each in listed(options.get("mount"))):
        cautions.append(f"A lab shows only its own folder. Run it with {mounts}.")
    if secrets := " ".join(f"--env {name}" for name in script.secrets.values()):
        cautions.append(f"A lab stores no secret. Run it with {secrets}.")
    for caution in cautions:
        progress.note(caution)
    is_ready = settings.match or settings.good or settings.hangs_after
    step = "" if is_ready else f"Set `torch` and `match` in {folder}/lab.toml. "
    return f"Made {folder}. {step}Run it with `torchrepro run {name}`."


def _for_a_lab(issue: Issue, script: Reproducer, stated: Settings, progress: Progress) -> Settings:
    """A lab cannot try one thing after another, so it gets the surest that the report gives."""
    chosen, good = releases_to_try(issue), good_release(issue)
    release = chosen.releases[0]
    if stated.stack and stated.is_set_by_user("stack"):
        release = find_release(stated.stack.title)
    elif chosen.why:
        named = issue.versions.torch or "no release"
        progress.note(f"The report names {named}, and the lab gets {release.version}.")
    own = replace(
        from_issue(issue, only_script(issue), script, stated),
        python=python_for(script, release),
        cautions=(),
    )
    if stated.match or issue.complaint:
        return replace(own, match=issue.complaint.patterns if issue.complaint else None)
    if good and good != release:
        return replace(own, good=good.version, symptom=issue.symptom)
    return replace(own, hangs_after=HANGS_AFTER if issue.symptom == "hang" else None)
