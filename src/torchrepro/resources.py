"""Where the shipped labs and locks are, in a wheel and in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parents[1]

LABS = _DATA / "labs"
LOCKS = _DATA / "docker" / "locks"
INSIDE = PACKAGE / "inside"
