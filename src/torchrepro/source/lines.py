"""What a line of Python leaves open, for text that does not parse as a whole."""

import re

# A quote that never closes takes the rest of the line, so that it is read only once.
_STRING_OR_COMMENT = re.compile(r""""{3}|'{3}|"(?:\\.|[^"\\])*+"?|'(?:\\.|[^'\\])*+'?|#.*""")


def open_after(line: str, depth: int, quote: str) -> tuple[int, str]:
    """The depth of brackets, and the triple quote that is open."""
    position = 0
    while position < len(line):
        if quote:
            if (close := line.find(quote, position)) < 0:
                break
            position, quote = close + 3, ""
            continue
        skipped = _STRING_OR_COMMENT.search(line, position)
        bare = line[position : skipped.start() if skipped else None]
        depth = max(depth + sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}")), 0)
        position = skipped.end() if skipped else len(line)
        quote = skipped[0] if skipped and skipped[0] in ('"""', "'''") else ""
    return depth, quote
