"""uv, set up to resolve and install Linux x86-64 wheels for a Python that is not ours."""

import datetime
import sys
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import unquote

from torchrepro.errors import UnavailableError
from torchrepro.processes import run_helper
from torchrepro.stacks.index import network_environment, pip_setting, without_credentials
from torchrepro.stacks.locks import Wheel

UNPACK_RATIO = 3  # a high guess at unpacked size over download size


class NoSolutionError(UnavailableError):
    """No set of wheels meets the requirements."""


def _uv_pip(
    arguments: Sequence[str | Path], python: str, scratch: Path, on_tick: Callable[[], None]
) -> str:
    from uv import find_uv_bin

    command = [
        *(find_uv_bin(), "pip", *arguments, "--quiet", "--color=never"),
        *("--directory", scratch, "--cache-dir", scratch / "uv-cache"),
        *("--python", sys.executable, "--python-version", python),
        # Wheels only: building a source package would run its code outside any container.
        *("--python-platform=x86_64-manylinux_2_36", "--only-binary=:all:"),
    ]
    if (pip_setting("no-index") or "").lower() in ("1", "true", "yes", "on"):
        command.append("--no-index")
    done = run_helper(command, env=network_environment(), on_tick=on_tick)
    if done.returncode == 0:
        return done.stdout
    said = without_credentials(" ".join(done.stderr.split()))[:900]
    if "No solution found" in said:
        raise NoSolutionError(f"No wheels fit. uv said: {said}")
    if "hash mismatch" in said.lower():
        raise UnavailableError(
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
) -> None:
    """Unpack exactly these hash-pinned requirements into `target`."""
    listing = scratch / "requirements.txt"
    listing.write_text("\n".join(requirements), encoding="utf-8")
    options = ["--no-deps", "--require-hashes", "--link-mode=hardlink"]
    _uv_pip(["install", *options, "-r", listing.name, "--target", target], python, scratch, on_tick)


def resolve(
    requirements: Sequence[str],
    python: str,
    scratch: Path,
    *,
    until: datetime.date | None,
    constraints: Sequence[str] = (),
    any_date: Sequence[str] = (),
) -> list[Wheel]:
    """The newest wheels published by `until`; packages in `any_date` may be newer."""
    (scratch / "wanted.in").write_text("\n".join(requirements), encoding="utf-8")
    (scratch / "kept.in").write_text("\n".join(constraints), encoding="utf-8")
    arguments = ["compile", "wanted.in", "--constraints=kept.in", "--format=pylock.toml"]
    if until:
        arguments.append(f"--exclude-newer={until}T23:59:59Z")
        arguments += [f"--exclude-newer-package={name}=false" for name in any_date]
    _uv_pip([*arguments, "--output-file=pylock.toml"], python, scratch, lambda: None)
    lock = scratch / "pylock.toml"
    packages = tomllib.loads(lock.read_text(encoding="utf-8")).get("packages", [])
    lock.unlink()  # uv would take an earlier answer as a preference
    wheels = []
    for package in packages:
        if not package.get("wheels"):
            continue
        file = package["wheels"][-1]
        filename = unquote(file.get("url") or file["path"]).rsplit("/", 1)[-1]
        if "sha256" not in file.get("hashes", {}):
            raise UnavailableError(f"Your index gives no sha256 for {filename}; use one that does.")
        wheels.append(
            Wheel(
                name=package["name"],
                version=package["version"],
                build=filename.removesuffix(".whl").split("-", 2)[2],
                sha256=file["hashes"]["sha256"],
                size=file.get("size", 0) * UNPACK_RATIO,
            )
        )
    return wheels
