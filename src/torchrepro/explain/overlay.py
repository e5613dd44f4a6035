"""Changed files in front of a stack, with links to the rest, so that the store stays untouched."""

from collections.abc import Mapping
from pathlib import Path

from torchrepro.files import digest
from torchrepro.stacks.stack import Overlay


def overlay_of(title: str, files: Mapping[str, str]) -> Overlay:
    def lay_out(folder: Path, sites: list[tuple[Path, Path]]) -> None:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(text.encode(errors="surrogateescape"))
        for parent in {parent for path in files for parent in Path(path).parents[:-1]}:
            host, inside = next(site for site in sites if (site[0] / parent.parts[0]).exists())
            for entry in (host / parent).glob("*"):
                link = folder / parent / entry.name
                if not link.is_symlink() and not link.exists():
                    link.symlink_to(inside / parent / entry.name)

    return Overlay(title, digest(files), lay_out)
