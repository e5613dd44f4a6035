"""From parsed options to the objects that a probing command works with."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchrepro.cli.options import ProbeOptions, StackOptions
from torchrepro.cli.terminal import TerminalProgress
from torchrepro.errors import UsageError
from torchrepro.evidence.signatures import Signature
from torchrepro.evidence.storage import SUFFIX, Evidence
from torchrepro.gpus.modes import GpuRequest
from torchrepro.labs.lab import REPORTED, Lab, find_lab, is_shipped
from torchrepro.probing.overrides import Overrides
from torchrepro.probing.prober import Probe, Prober
from torchrepro.probing.replies import scrubbed
from torchrepro.probing.scripts import load_script
from torchrepro.runners.choice import choose_runner
from torchrepro.runners.protocol import Runner
from torchrepro.stacks import catalogue
from torchrepro.stacks.checkouts import parse_source
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.stack import HOST, MATCHING_APEX, StackSpec, named_stack
from torchrepro.stacks.store import Store
from torchrepro.text import printable
from torchrepro.units import parse_size

LAB_REPORTS = Path("reports")
OTHER_REPORTS = LAB_REPORTS / "runs"


@dataclass(frozen=True)
class Subject:
    """The lab or the script that a command is about, with the user's options applied."""

    name: str
    lab: Lab | None
    probe: Probe
    overrides: Overrides

    @property
    def search_name(self) -> str:
        """Searches resume from evidence, so a lab's must not share a file with its report's."""
        return f"{self.name}-search" if self.lab else self.name


def open_store() -> Store:
    return Store.from_environment(TerminalProgress())


def overrides_from(options: StackOptions) -> Overrides:
    if sum(map(bool, (options.torch, options.stack, options.wheel))) > 1:
        raise UsageError("--torch, --stack and --wheel each choose the stack. Give only one.")
    if options.gpus and options.gpu == "none":
        raise UsageError("--gpus asks for GPUs and --gpu none for none. Drop one.")
    stack = None
    if options.torch:
        stack = StackSpec(catalogue.find_release(options.torch))
    elif options.stack:
        stack = named_stack(options.stack)
    elif options.wheel:
        stack = StackSpec(options.wheel.resolve())
    if options.apex:
        catalogue.find_apex(options.apex)
    for requirement in options.extras or ():
        requirement_name(requirement)
    probing = options if isinstance(options, ProbeOptions) else ProbeOptions()
    return Overrides(
        stack=stack,
        apex=options.apex,
        extras=tuple(options.extras or ()),
        overlays=tuple(parse_source(text).overlay() for text in options.source or ()),
        count=options.gpus,
        mode=options.gpu,
        order=options.address_order,
        memory=parse_size(options.gpu_memory, "--gpu-memory") if options.gpu_memory else None,
        cards=options.cards,
        match=tuple(probing.match or ()),
        ignore_values=probing.ignore_values,
    )


def subject_from(
    options: ProbeOptions,
    target: str,
    args: Sequence[str],
    provided: Sequence[str] = (),
    variant: str | None = None,
) -> Subject:
    overrides = overrides_from(options)
    if lab := find_lab(target):
        if args:
            raise UsageError("A lab takes no arguments for its script. Set `args` in lab.toml.")
        return Subject(
            lab.name,
            lab,
            overrides.applied_to(lab.probe(lab.variant(variant or REPORTED))),
            overrides,
        )
    if variant:
        raise UsageError("--variant is for labs. Drop it.")
    provided = [*provided, *(text.partition("=")[0] for text in options.source or ())]
    script = load_script(Path(target), args, provided=provided, cwd=Path.cwd())
    apex = MATCHING_APEX if "apex" in script.imports - {*provided} else None
    own = Probe(script, StackSpec(catalogue.releases()[-1], apex), GpuRequest(), Signature(()))
    probe = overrides.applied_to(own)
    require_gpu_count(options, probe.gpus.count)
    return Subject(Path(target).stem, None, probe, overrides)


def require_gpu_count(options: StackOptions, count: int) -> None:
    if count == 0 and options.gpu not in (None, "none"):
        raise UsageError(f"--gpu {options.gpu} needs a number of devices. Add --gpus 2, say.")


def open_runner(options: StackOptions, store: Store, *, trusted: bool) -> Runner:
    if options.stack == HOST and options.runner == "docker":
        raise UsageError("The host stack is your own Python, outside Docker. Use --runner local.")
    wanted = "local" if options.stack == HOST else options.runner
    return choose_runner(wanted, store, trusted=trusted)


def open_prober(options: ProbeOptions, subject: Subject, evidence: Path, *, fresh: bool) -> Prober:
    store = open_store()
    foreign = options.extras or options.source or options.wheel or getattr(options, "package", None)
    trusted = subject.lab is not None and is_shipped(subject.lab) and not foreign
    runner = open_runner(options, store, trusted=trusted)
    if subject.probe.gpus.count == 0 and "cuda" in subject.probe.script.text:
        store.progress.note(
            "The script mentions cuda and gets no GPU. Add --gpus N if it needs any."
        )
    return Prober(store, runner, Evidence(evidence, store.progress), options.timeout, fresh)


def evidence_path(folder: Path, name: str) -> Path:
    if file := next(filter(Path.is_file, [folder, *folder.parents]), None):
        raise UsageError(f"{file} is a file. Give --out a folder.")
    return folder / f"{name}{SUFFIX}"


def repeat_command(target: str) -> str:
    """This command as another person would type it, beside their copy of the script."""
    words = iter(sys.argv[1:])
    kept = ["torchrepro"]
    for word in words:
        if word == "--":
            kept += [word, *words]
        elif word == "--out":
            next(words, None)
        elif word not in ("--json", "--fresh") and not word.startswith("--out="):
            kept.append(Path(word).name if word == target else word)
    return shlex.join(scrubbed(word, {}) for word in kept)


def answer(options: ProbeOptions, text: str, fields: Mapping[str, object]) -> None:
    """The result goes to stdout; with --json its wording joins the progress on stderr."""
    print(printable(text), file=sys.stderr if options.json else sys.stdout)
    if options.json:
        print(json.dumps({"schema": 1, **fields}))
