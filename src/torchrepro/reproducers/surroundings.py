"""What a script has around it when its author runs it, and which of that a probe was not given."""

import glob
import importlib.machinery
import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from torchrepro.errors import UsageError
from torchrepro.evidence.records import Missing
from torchrepro.evidence.redaction import unredacted
from torchrepro.files import digest
from torchrepro.reproducers.reproducer import Mount, Reproducer
from torchrepro.source.needs import PACKAGES

_OURS = re.compile(r"TORCHREPRO_\w+|PYTHONPATH|PYTHONHOME|LD_PRELOAD|CUDA_VISIBLE_DEVICES")
_READ_BY_TORCH = re.compile(r"(PYTORCH|TORCH(DYNAMO|INDUCTOR)?|OMP|MKL|ATEN|ONEDNN|DNNL)_\w+")
_READ_FOR_GPUS = re.compile(r"\w*(NCCL|CUDNN|CUBLAS|TRITON|CUDA|TF32)_\w+")
_CHANGES_NO_RESULT = re.compile(
    r"HOME|VERSION|BUILD|_DIR|_PATH|_ROOT|_LOGS?\b|DEBUG|ARCH_LIST|VISIBLE_DEVICES|^NV(?!IDIA_TF32)"
    r"|MKL_INTERFACE_LAYER"  # conda sets it
)
_PROBES_OWN = ("/bin", "/dev", "/etc", "/lib", "/opt/stack", "/proc", "/sys", "/tmp/work", "/usr")


def variables_of(settings: Sequence[str]) -> dict[str, str]:
    variables = {}
    for setting in settings:
        name, has_value, value = setting.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", name) or "\0" in value:
            raise UsageError(f"--env {name!r} is not NAME=VALUE. Write it like BATCH=3.")
        if _OURS.fullmatch(name):
            raise UsageError(
                f"A probe sets {name} itself. Choose GPUs with --gpus and --cards, and code with "
                "--with or --include."
            )
        if not has_value and name not in os.environ:
            raise UsageError(f"{name} is not set here. Give its value: --env {name}=VALUE.")
        variables[name] = value if has_value else os.environ[name]
    return dict(sorted(variables.items()))


def settable(settings: Sequence[str], but: Collection[str]) -> list[str]:
    names = [setting.partition("=")[0] for setting in settings]
    pairs = zip(names, settings, strict=True)
    return [setting for name, setting in pairs if name not in but and not _OURS.fullmatch(name)]


def torch_variables_left_behind(reproducer: Reproducer, *, has_gpus: bool) -> list[str]:
    """torch reads these in compiled code, where no watcher sees it."""
    names = () if reproducer.is_a_strangers else os.environ.keys() - reproducer.env.keys()
    return sorted(
        name
        for name in names
        if (has_gpus if _READ_FOR_GPUS.fullmatch(name) else _READ_BY_TORCH.fullmatch(name))
        and not _CHANGES_NO_RESULT.search(name)
        and not name.startswith("TORCHREPRO_")
    )


def mount_of(given: Path, origins: Sequence[Path], copied: dict[str, bytes]) -> Mount:
    """Takes the files that the mount supplies out of `copied`."""
    path = Path(os.path.normpath(given))
    if not path.exists():
        raise UsageError(f"--mount {given} names no file or folder. Check the path.")
    if any(Path(each).is_relative_to(path) for each in (*_PROBES_OWN, *map(str, origins))):
        raise UsageError(f"--mount {path} would hide the probe's own files. Name a folder in it.")
    relative = {os.path.relpath(path, origin) for origin in origins}
    aliases = [name for name in sorted(relative) if not name.startswith("../..")]
    if path.is_relative_to(Path.home()):
        aliases.append(f"~/{path.relative_to(Path.home())}")
    for name in [name for name in copied if any(map(Path(name).is_relative_to, aliases))]:
        del copied[name]
    files = [file for file in sorted([path, *path.rglob("*")]) if file.is_file()]
    states = [(str(f.relative_to(path)), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
    return Mount(path, tuple(aliases), digest(states))


def is_withheld(thing: Missing, reproducer: Reproducer) -> bool:
    """Whether the script would have had it by hand. Only the script's own asking counts."""
    if not thing.own:
        return False
    if thing.kind == "input":  # piped or typed
        return True
    if reproducer.is_a_strangers:  # what this machine has is none of its business
        return thing.kind == "network" or (thing.kind == "module" and thing.name in PACKAGES)
    if thing.kind == "variable":
        return thing.name in os.environ
    if thing.kind == "program":
        return shutil.which(thing.name) is not None
    if thing.kind == "module":
        return thing.name in (*PACKAGES, "apex") or _is_importable(thing.name, reproducer.origins)
    if thing.kind in ("file", "listing", "pattern"):
        with suppress(OSError, ValueError):
            return any(_left_behind(thing, reproducer))
    return thing.kind == "network"


def _is_importable(module: str, origins: Collection[Path]) -> bool:
    own_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    folders = [*map(str, origins), *own_path]
    parts = module.split(".")
    stems = [Path(folder, *parts) for folder in folders]
    endings = [*importlib.machinery.all_suffixes(), "/__init__.py"]
    return any(Path(f"{stem}{ending}").exists() for stem in stems for ending in endings) or (
        len(parts) == 1 and any(any(stem.glob("*.py")) for stem in stems)
    )


def _left_behind(thing: Missing, reproducer: Reproducer) -> Iterator[bool]:
    """For each of the caller's paths that would have answered, whether the probe lacked it."""
    name = unredacted(thing.name)
    # A probe's home is its /tmp.
    names = [name, f"{Path.home()}/{name[5:]}"] if name.startswith("/tmp/") else [name]
    given = {part for file in reproducer.files for part in (Path(file), *Path(file).parents)}
    for origin, each in ((origin, each) for origin in reproducer.origins for each in names):
        if thing.kind == "pattern":
            found = [origin / p for p in glob.iglob(each, root_dir=origin, recursive=True)]  # noqa: PTH207
        elif thing.kind == "listing":
            found = [*(origin / each).glob("[!.]*")] if each not in ("/", "/tmp") else []
        else:
            found = [origin / each] if (origin / each).exists() else []
        for path in (Path(os.path.normpath(each)) for each in found):
            mounted = any(path.is_relative_to(mount.path) for mount in reproducer.mounts)
            yield not mounted and Path(os.path.relpath(path, origin)) not in given
