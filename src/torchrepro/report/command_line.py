"""The command that a page prints, which must work for a reader who has only the page."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchrepro.diagnosis.issue.setups import CPU_KERNELS
from torchrepro.evidence.redaction import scrubbed
from torchrepro.evidence.secrets import secret_arguments
from torchrepro.gpus.modes import DEFAULT_MEMORY
from torchrepro.probing.request import Request
from torchrepro.stacks.catalogue import Release

_EXPANDED = re.compile(r"^(~/)|(?<==)(~/)|\0(\w+)\0")  # the home folder, or a secret's variable
_ONLY_TRIAGES = ("--from", "--to", "--minutes")

Option = tuple[str, str | None]  # a flag and its value


@dataclass(frozen=True)
class CommandLine:
    command: str = ""
    target: str = ""
    options: tuple[Option, ...] = ()
    script_args: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)  # that it names, for the page to show
    needs_a_report: bool = False  # the target is a bug report in a file, which no page shows
    more_targets: tuple[str, ...] = ()

    def __str__(self) -> str:
        words = ["torchrepro", self.command, *filter(None, [self.target]), *self.more_targets]
        for flag, value in self.options:
            if value is None:
                words.append(flag)
            else:
                words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
        args = list(self.script_args)
        for value, name in secret_arguments(args).items():
            args = [each.replace(value, f"\0{name}\0") for each in args]
        return " ".join(map(_quoted, [*words, *(["--", *args] if args else [])]))

    def with_models(self, models: Sequence[str]) -> "CommandLine":
        """Elsewhere, or later, a model's name may lead to another commit."""
        given = [value for _, value in self.options]
        pins = [(f"--model={model}", None) for model in models if model not in given]
        return replace(self, options=(*self.options, *pins))

    def without_its_report(self, request: Request) -> "CommandLine":
        """On the report's script, where flags can say all that the report did."""
        patterns, stack, gpus = request.signature.patterns, request.stack, request.gpus
        if not self.needs_a_report or not patterns:
            return self
        is_one_run = self.command in ("run", "triage")
        said: list[Option] = [("--match", each) for each in patterns]
        said += [("--with", each) for each in stack.extras]
        if is_one_run and isinstance(stack.torch, Release):
            said += [("--torch", stack.torch.version)]
            said += [("--python", stack.python)] if stack.python else []
        said += [("--gpus", str(gpus.count))] if gpus.count or gpus.declined else []
        said += [("--capability", gpus.capability)] if gpus.capability else []
        said += [("--gpu-memory", str(gpus.memory))] if gpus.memory != DEFAULT_MEMORY else []
        gone = {
            "--script",
            "--date",
            *(flag for flag, _ in said),
            *(_ONLY_TRIAGES if is_one_run else ()),
        }
        kernels = [name for name in CPU_KERNELS if name in request.script.env]
        said += [("--env", f"{name}={request.script.env[name]}") for name in kernels]
        gone |= {"--stack"} if "--torch" in gone else set()
        return replace(
            self,
            command="run" if is_one_run else self.command,
            target=request.script.name,
            options=(*said, *(each for each in self.options if each[0] not in gone)),
            needs_a_report=False,
        )

    def place_of(self, name: str, script: str) -> str:
        """Where it expects one of the script's files."""
        if name == script and (given := dict(self.options).get("--script")):
            return given
        file = self.target.partition("::")[0]
        return (
            os.path.normpath(Path(file.removesuffix(script), name))
            if file.endswith(script)
            else name
        )


def _quoted(word: str) -> str:
    shown = scrubbed(word)
    if "/user/" not in word:  # so it stands for the user's name
        shown = shown.replace("/user/", "/\0USER\0/")
    parts = _EXPANDED.split(shown)
    texts, marks = parts[::4], zip(parts[1::4], parts[2::4], parts[3::4], strict=True)
    expanded = [home or ('"$HOME"/' if later else f'"${name}"') for home, later, name in marks]
    quoted = (shlex.quote(text) if text or not expanded else "" for text in texts)
    return "".join(text + mark for text, mark in zip(quoted, [*expanded, ""], strict=True))
