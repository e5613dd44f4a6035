"""What counts as the bug. Each kind is a subclass of `symptom.Symptom`."""

from typing import Literal

SymptomName = Literal["error", "output", "hang", "time", "memory"]
