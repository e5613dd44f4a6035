"""Build the manual and the reports as a site, with no warning allowed.

python scripts/sites.py [mkdocs|sphinx] [--out FOLDER]
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_FILES = (
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "docs/*",
    "reports/*.md",
    "reports/*.svg",
    "examples/*.*",
)


def gather(folder: Path) -> list[str]:
    """The pages, in the order in which the README links to them."""
    for path in (path for pattern in _FILES for path in ROOT.glob(pattern)):
        copy = folder / path.relative_to(ROOT)
        # An example report is a file to download, and no page of the manual.
        if not (copy.parent.name == "examples" and copy.suffix == ".md"):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    linked = re.findall(r"\]\(([\w/-]+\.md)", (ROOT / "README.md").read_text(encoding="utf-8"))
    pages = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.md"))
    return list(dict.fromkeys(["README.md", *linked, *pages]))


def sections(pages: list[str]) -> dict[str, list[str]]:
    """The README's tables of pages, by their headings, with all other pages around them."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8").partition("## Manual")[2]
    tables = re.findall(r"^\| ([\w ]+) \| \|\n((?:\|.*\n)+)", readme, re.MULTILINE)
    listed = {heading: re.findall(r"\]\(([\w/-]+\.md)", rows) for heading, rows in tables}
    reports = [page for page in pages if page.startswith("reports/")]
    placed = {"README.md", *reports, *(page for each in listed.values() for page in each)}
    return {"Start": [page for page in pages if page not in placed], **listed, "Reports": reports}


def mkdocs(folder: Path, pages: list[str], out: Path) -> list[str | Path]:
    nav = "".join(
        f"  - {title}:\n" + "".join(f"    - {page}\n" for page in chosen)
        for title, chosen in sections(pages).items()
    )
    settings = folder.with_name("mkdocs.yml")
    settings.write_text(
        f"site_name: torchrepro\ndocs_dir: {folder.name}\ntheme:\n  name: material\n"
        "  features: [content.code.copy]\n"
        "markdown_extensions: [pymdownx.highlight, pymdownx.superfences]\n"
        f"validation:\n  anchors: warn\nnav:\n  - README.md\n{nav}"
    )
    return ["mkdocs", "build", "--strict", "-f", settings, "-d", out]


def sphinx(folder: Path, pages: list[str], out: Path) -> list[str | Path]:
    # The manual links to its headings. The reports need no setting at all.
    settings = (
        'project = "torchrepro"\nextensions = ["myst_parser", "sphinx_copybutton"]\n'
        "myst_heading_anchors = 3\n"
    )
    (folder / "conf.py").write_text(settings)
    trees = (
        "\n".join(["```{toctree}", f":caption: {title}", ":maxdepth: 1", *chosen, "```"])
        for title, chosen in {"Overview": pages[:1], **sections(pages)}.items()
    )
    (folder / "index.md").write_text("\n".join(["# torchrepro", *trees]))
    return ["sphinx", "--fail-on-warning", "--quiet", "--fresh-env", folder, out]


def main() -> None:
    builders = {"mkdocs": mkdocs, "sphinx": sphinx}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builder", nargs="?", choices=builders, default="mkdocs")
    parser.add_argument("--out", type=Path, help="default: build/BUILDER")
    options = parser.parse_args()
    out = (options.out or ROOT / "build" / options.builder).resolve()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "pages")
        command = builders[options.builder](folder, gather(folder), out)
        quiet = os.environ | {"NO_MKDOCS_2_WARNING": "1"}  # a notice of Material's about itself
        if status := subprocess.run([sys.executable, "-m", *command], env=quiet).returncode:
            raise SystemExit(status)
    print(out / "index.html")


if __name__ == "__main__":
    main()
