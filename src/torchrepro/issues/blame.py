"""Where a report says that its script fails, for one that does not quote the error."""

import re
from collections.abc import Sequence
from itertools import takewhile

from torchrepro.issues import outputs, phrases
from torchrepro.source.syntax import tree_of

_FAILS = re.compile(
    r"\b(errors?|exception|fail\w*|raise\w*|throw\w*|crash\w*|not ok)\b|Error\b", re.I
)


def failing_lines(script: str, quoted: str, facts: Sequence[str]) -> frozenset[str]:
    """Those in a pasted traceback or under a comment that says so; or else the last ones."""
    lines, tree = script.split("\n"), tree_of(script)
    in_frames = {line.strip() for line in re.findall(r'File ".*\n(.*)', quoted)}
    found = {line.strip() for line in lines} & in_frames
    for at, line in enumerate(lines):
        if _says_that_it_fails(outputs.comments_in(line)):
            below = (
                takewhile(str.strip, lines[at + 1 :]) if line.lstrip().startswith("#") else [line]
            )
            found |= {each.strip() for each in below}
    if not found and tree.body and any(map(_says_that_it_fails, facts)):
        found = {
            each.strip() for each in lines[tree.body[-1].lineno - 1 : tree.body[-1].end_lineno]
        }
        found = set() if hasattr(tree.body[-1], "body") else found
    return frozenset(found - {""})


def _says_that_it_fails(words: str) -> bool:
    clauses = (each for each in phrases.CLAUSES.split(words) if not phrases.is_a_wish(each))
    return any(_FAILS.search(each) and phrases.stance(each) < 0 for each in clauses)
