"""Verdicts as the JUnit XML that CI systems read."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from torchrepro.text import one_line
from torchrepro.verdicts.judge import Verdict

# An undecided bug is no skipped test: a build must not go green on it.
_TAGS = {"reproduced": "failure", "inconclusive": "error", "absent": "system-out"}


def suite(name: str, cases: Mapping[str, tuple[Verdict, str]]) -> str:
    verdicts = [verdict for verdict, _ in cases.values()]
    root = Element("testsuites")
    tests = SubElement(
        root,
        "testsuite",
        name=one_line(name),
        tests=str(len(cases)),
        failures=str(verdicts.count("reproduced")),
        errors=str(verdicts.count("inconclusive")),
    )
    for lab, (verdict, words) in cases.items():
        case = SubElement(tests, "testcase", classname="torchrepro", name=one_line(lab))
        outcome = SubElement(case, _TAGS[verdict])
        outcome.text = one_line(words, 2000)
        if verdict != "absent":
            outcome.set("message", one_line(words))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
