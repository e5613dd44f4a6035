"""uv, set up to resolve and install Linux x86-64 wheels for a Python that is not ours."""

import datetime
import re
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError
from torchrepro.processes import run_helper
from torchrepro.stacks.index import size_at
from torchrepro.stacks.locks import Wheel
from torchrepro.stacks.network import index_url, network_environment, pip_flag

UNPACK_RATIO = 3  # a high guess at unpacked size over download size
_PIN = re.compile(r"^([\w.-]+)==(?=[\w.!+-]+(?:\s|$))")
# Meant for the user's own environments; here they would swap or drop a stack's packages.
_NOT_INHERITED = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_TORCH_BACKEND", "UV_RESOLUTION")


class NoSolutionError(UnavailableError):
    """No set of wheels meets the requirements."""


class _OtherFileError(UnavailableError):
    """A download does not have its locked hash."""


@dataclass(frozen=True)
class Resolution:
    wheels: list[Wheel]
    undated: frozenset[str]  # the packages for which the index gave no upload date


def _exactly(requirements: Sequence[str]) -> str:
    """To `==`, an extra index's 2.4.0+cu121 is 2.4.0 too, and the better one."""
    return "\n".join(_PIN.sub(r"\1===", line) for line in requirements)


def _uv_pip(
    arguments: Sequence[str | Path],
    python: str,
    scratch: Path,
    on_tick: Callable[[], None],
    first_index: str = "",
) -> str:
    from uv import find_uv_bin

    command = [
        *(find_uv_bin(), "pip", *arguments, "--quiet", "--color=never"),
        *("--directory", scratch, "--cache-dir", scratch / "uv-cache"),
        *("--python", sys.executable, "--python-version", python),
        # Wheels only: building a source package would run its code outside any container.
        *("--python-platform=x86_64-manylinux_2_36", "--only-binary=:all:"),
    ]
    if pip_flag("no-index"):
        command.append("--no-index")
    env = {
        name: value for name, value in network_environment().items() if name not in _NOT_INHERITED
    }
    if first_index:  # not as a flag, where other users could read its password
        env["UV_INDEX"] = f"{first_index} {env.get('UV_INDEX', '')}".strip()
    done = run_helper(command, env=env, on_tick=on_tick)
    if done.returncode == 0:
        return done.stdout
    said = without_credentials(" ".join(done.stderr.split()))[:900]
    if "No solution found" in said:
        raise NoSolutionError(f"No wheels fit. uv said: {said}")
    if "hash mismatch" in said.lower():
        raise _OtherFileError(
            f"A download does not match its locked hash and was discarded. Try again; if it "
            f"repeats, your index serves another file. uv said: {said}"
        )
    raise UnavailableError(
        f"Packages could not be fetched. Check your network, disk space, and index, proxy and "
        f"CA settings, then try again. uv said: {said}"
    )


def install(
    requirements: Sequence[str],
    python: str,
    target: Path,
    scratch: Path,
    on_tick: Callable[[], None],
    index: str = "",
) -> None:
    """Unpack exactly these hash-pinned requirements into `target`."""
    listing = scratch / "requirements.txt"
    listing.write_text(_exactly(requirements), encoding="utf-8")
    options = ["--no-deps", "--require-hashes", "--link-mode=hardlink"]
    # The hashes fix every file, so neither the index that has it nor its date can matter.
    options += ["--index-strategy=unsafe-best-match", "--exclude-newer=false"]
    pins = filter(None, map(_PIN.match, requirements))
    options += [f"--exclude-newer-package={pin[1]}=false" for pin in pins]
    arguments: list[str | Path] = ["install", *options, "-r", listing.name, "--target", target]
    try:
        _uv_pip(arguments, python, scratch, on_tick, first_index=index)
    except _OtherFileError:
        # uv prefers extra indexes, and one may have another build of the same version.
        _uv_pip(arguments, python, scratch, on_tick, first_index=f"{index_url()} {index}")


def find_resolution(
    requirements: Sequence[str],
    python: str,
    scratch: Path,
    *,
    until: datetime.date | None,
    constraints: Sequence[str] = (),
    any_date: Sequence[str] = (),
    index: str = "",
) -> Resolution:
    (scratch / "wanted.in").write_text("\n".join(requirements), encoding="utf-8")
    (scratch / "kept.in").write_text(_exactly(constraints), encoding="utf-8")
    arguments = ["compile", "wanted.in", "--constraints=kept.in", "--format=pylock.toml"]
    if until:
        arguments.append(f"--exclude-newer={until}T23:59:59Z")
    arguments += [f"--exclude-newer-package={name}=false" for name in any_date]
    # PyTorch's index holds a few old copies of common packages, which must not hide PyPI's.
    arguments += ["--index-strategy=unsafe-best-match"] if index else []
    _uv_pip([*arguments, "--output-file=pylock.toml"], python, scratch, lambda: None, index)
    lock = scratch / "pylock.toml"
    packages = tomllib.loads(lock.read_text(encoding="utf-8")).get("packages", [])
    lock.unlink()  # uv would take an earlier answer as a preference
    wheels, undated = [], set()
    for package in packages:
        if not package.get("wheels"):
            continue
        file = package["wheels"][-1]
        filename = unquote(file.get("url") or file["path"]).rsplit("/", 1)[-1]
        if "sha256" not in file.get("hashes", {}):
            raise UnavailableError(f"Your index gives no sha256 for {filename}; use one that does.")
        if "upload-time" not in file:
            undated.add(package["name"])
        wheels.append(
            Wheel(
                name=package["name"],
                version=package["version"],
                build=filename.removesuffix(".whl").split("-", 2)[2],
                sha256=file["hashes"]["sha256"],
                size=(file.get("size") or _size_of(file, scratch, index)) * UNPACK_RATIO,
            )
        )
    return Resolution(wheels, frozenset(undated))


def _size_of(file: Mapping[str, str], folder: Path, index: str) -> int:
    """For an index that lists no sizes. 0 when its server does not say either."""
    if "path" in file:
        return (folder / file["path"]).stat().st_size
    return size_at(file["url"], [index, index_url()])
