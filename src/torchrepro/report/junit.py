"""Results as the JUnit XML that CI systems read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from torchrepro.errors import UsageError
from torchrepro.text import one_line, printable

Tag = Literal["system-out", "failure", "error", "skipped"]  # the first is a pass


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    tag: Tag
    message: str
    details: str


def clear(file: Path | str | None) -> None:
    """Whatever goes wrong, an earlier result must not pass for this run's."""
    if file is not None and Path(file).is_dir():
        raise UsageError(f"--junit is the folder {file or '.'}. Give it a file's name.")
    if file and Path(file).suffix.lower() != ".xml" and Path(file).is_file():
        with Path(file).open("rb") as earlier:
            if (start := earlier.read(200)) and b"<testsuite" not in start:
                raise UsageError(f"--junit would replace {file}. Give it a name like junit.xml.")
    if file:
        Path(file).unlink(missing_ok=True)


def suites(cases_by_name: Mapping[str, Sequence[Case]]) -> str:
    root = Element("testsuites")
    for name, cases in cases_by_name.items():
        tags = [each.tag for each in cases]
        suite = SubElement(
            root,
            "testsuite",
            name=one_line(name),
            tests=str(len(cases)),
            failures=str(tags.count("failure")),
            errors=str(tags.count("error")),
            skipped=str(tags.count("skipped")),
        )
        for each in cases:
            case = SubElement(
                suite, "testcase", classname=one_line(each.group), name=one_line(each.name)
            )
            if each.tag != "system-out":
                SubElement(case, each.tag, message=one_line(each.message)).text = printable(
                    each.details
                )
            elif each.details:
                SubElement(case, each.tag).text = printable(each.details)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
