"""How much a report may hold. Past a limit it is refused, and never read in part.

Its comments are read for as long as the whole stays within them, and the rest are counted.
"""

MOST_LINES = 3000  # of code
MOST_PIECES = 100  # of code: blocks, and spans of a sentence
MOST_RELEASES = 300  # different ones, in its sentences
MOST_COMMENTS = 300
MOST_LEVELS = 100  # of lists and quotes within each other, where a list counts twice


class PastALimitError(Exception):
    """Its words follow the report's name."""
