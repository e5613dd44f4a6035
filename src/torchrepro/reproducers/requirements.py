"""Packages as pip is told of them: in a requirements file, or on its command line."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchrepro.errors import UsageError
from torchrepro.reproducers.pip_options import options_and_packages
from torchrepro.text import with_plain_newlines

SIZE_LIMIT = 1_000_000
_MOST_FILES = 100
_WHERE_FROM = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--trusted-host")
_BUILT_FOR_ONE_TORCH = re.compile(r"torch(vision|audio|text|data)")
_TORCHS_OWN = re.compile(
    r"nvidia-.*-cu\d+|(pytorch-)?triton|cuda-(bindings|pathfinder|toolkit)"
    r"|nvidia-(cuda-.*|cu(blas|fft|file|rand|solver|sparse)|nvjitlink|nvtx)"  # CUDA 13's names
)
_PROBES_PLATFORM = {
    "os_name": "posix",
    "sys_platform": "linux",
    "platform_system": "Linux",
    "platform_machine": "x86_64",
}


@dataclass
class Requirements:
    torch_pins: list[str] = field(default_factory=list)  # their markers tell them apart
    packages: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)  # all that is not taken as it stands
    within: Path | None = None  # a notebook may be a stranger's, and reads no file outside this
    is_a_guess: bool = False  # nobody asked for them, so a line that cannot be had stops nothing
    _files: set[Path] = field(default_factory=set)

    def add_file(self, path: Path) -> None:
        if not os.path.isfile(path):  # noqa: PTH113 - takes any text
            raise UsageError(f"There is no requirements file {path}. Check the path.")
        below = os.path.relpath(path.resolve(), self.within) if self.within else ""
        if any(part.startswith(".") for part in Path(below).parts):
            raise UsageError(f"{path} is hidden, or outside the folder. Give it with -r.")
        if path.stat().st_size > SIZE_LIMIT:
            raise UsageError(f"{path} is over 1 MB, which no list of packages is. Check the path.")
        if path.resolve() in self._files:
            return
        if len(self._files) >= _MOST_FILES:
            raise UsageError(f"Over {_MOST_FILES} requirements files were named. Join them.")
        self._files.add(path.resolve())
        # What is not ASCII is a comment or a pasted space, so its encoding does not matter.
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data), errors="replace")
        text = re.sub(r"(?m)^[ \t]*#.*", "", with_plain_newlines(text))
        text = re.sub(r"\\\n|[\xa0\ufffd]", " ", text)
        if re.search(r"(?m)^(dependencies:|[\w.-]+=[^=\s]+=\S+$)", text):
            raise UsageError(
                f"{path} is conda's. In that environment, make pip's: pip list --format=freeze"
            )
        for number, line in enumerate(text.split("\n"), 1):
            line = re.sub(r"(^|\s)#.*", "", line).strip()
            requirement, *options = re.split(r"(?:^|\s)(?=--?[a-zA-Z])", line, maxsplit=1)
            try:
                with self.skipping_what_cannot_be_had():
                    self.add_arguments(
                        [requirement.strip(), *shlex.split("".join(options))], path.parent
                    )
            except (UsageError, ValueError) as error:
                raise UsageError(f"{path}, line {number}: {error}") from None

    @contextmanager
    def skipping_what_cannot_be_had(self) -> Iterator[None]:
        """Only for a guess."""
        try:
            yield
        except (UsageError, ValueError) as error:
            if not self.is_a_guess:
                raise
            if not str(error).startswith("`-e ."):  # the project itself, whose files come along
                self._caution(
                    f"A declared dependency is left out: {str(error).partition('. ')[0]}."
                )

    def add_arguments(self, arguments: Sequence[str], folder: Path) -> None:
        for option, value in options_and_packages(arguments):
            if not option:
                self.add(value)
            elif option in ("-r", "--requirement", "--requirements"):
                self.add_file(folder / value)
            elif option in ("-e", "--editable", "-c", "--constraint", "--constraints"):
                raise UsageError(
                    f"`{option} {value}` cannot be had. Remove it, and name a release in its place "
                    "or use --source."
                )
            elif option in _WHERE_FROM:
                self._caution(f"{option} is not followed: packages come from your own index.")

    def remove(self, names: Sequence[str]) -> None:
        """What a later line installs is added again."""
        gone = {canonicalize_name(re.split(r"[^\w.-]", name)[0]) for name in names}
        self.packages = [each for each in self.packages if package_name(each) not in gone]
        self.torch_pins = [] if "torch" in gone else self.torch_pins

    def as_text(self) -> str:
        """A requirements file that gives the same."""
        return "\n".join([*self.torch_pins, *self.packages])

    def for_another_torch(self) -> tuple[list[str], list[str]]:
        """The packages without the pins that fit only their own torch, and a caution for those."""
        tied = [
            each for each in self.packages if _BUILT_FOR_ONE_TORCH.fullmatch(package_name(each))
        ]
        pinned = [each for each in tied if Requirement(each).specifier]
        said = f"{', '.join(pinned)} fits one torch, so each release gets the version of its time."
        loose = [package_name(each) if each in tied else each for each in self.packages]
        return loose, [said] if pinned else []

    def add(self, text: str) -> None:
        try:
            requirement = Requirement(text)
        except (InvalidRequirement, RecursionError):
            raise UsageError(
                f"{text!r} cannot be had. Write a package's name or pin, like transformers==4.1.1."
            ) from None
        name = package_name(text)
        if requirement.url and requirement.url.startswith("file:"):  # as pip freezes conda's
            self._caution(f"{name} is pinned to a file on another machine, and is taken by name.")
            requirement.url = None
        if requirement.url:
            raise UsageError(
                f"{text!r} cannot be had from an index. Name a release, or use --source."
            )
        if not any(holds_for(requirement, f"3.{minor}") for minor in range(6, 20)):
            return
        if name == "torch":
            self.torch_pins += [str(requirement)] if requirement.specifier else []
        elif name == "pkg-resources":
            self._caution("pkg_resources is left out: Ubuntu's pip lists it, and no index has it.")
        elif name == "apex":
            self._caution("apex comes packaged, or by --apex or --source, and not from PyPI.")
        elif _TORCHS_OWN.fullmatch(name):
            self._caution("CUDA's packages and triton are those that the torch release locks.")
        else:
            public = re.sub(r"(?<=\d)\+[\w.]+", "", str(requirement))
            if public != str(requirement):
                self._caution(f"{requirement} is taken as {public}, built for the torch that runs.")
            self.packages.append(public)

    def _caution(self, text: str) -> None:
        self.cautions += [text] if text not in self.cautions else []


def holds_for(requirement: Requirement, python: str) -> bool:
    """Whether its marker lets it be installed in a probe with that series of Python."""
    versions = {"python_version": python, "python_full_version": f"{python}.99"}
    try:
        return not requirement.marker or requirement.marker.evaluate(_PROBES_PLATFORM | versions)
    except (ValueError, KeyError) as error:
        raise UsageError(
            f"The marker of `{requirement}` means nothing ({error}). Correct it."
        ) from None


def package_name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)
