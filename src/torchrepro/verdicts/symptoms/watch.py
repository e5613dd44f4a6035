"""What a run is watched for beyond its errors. As a variable of the probe, it is in the key."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass

VARIABLE = "TORCHREPRO_WATCH"


@dataclass(frozen=True)
class Watch:
    """Any watch has the script's own prints, its time and its memory noted."""

    patience: float = 0  # seconds at its own work, after which it is ended as hung
    shaken: bool = False  # clocks, process ids and fresh memory vary, and draws are noted
    reseeded: bool = False  # and torch's seeds vary too
    beside: str = ""  # the pair that it takes turns in, so that no other pair reuses its timing

    def as_env(self) -> dict[str, str]:
        return {VARIABLE: json.dumps({key: v for key, v in asdict(self).items() if v})}


def takes_turns(env: Mapping[str, str]) -> bool:
    """Whether the run is there only for its time."""
    return '"beside"' in env.get(VARIABLE, "")


def time_limit(env: Mapping[str, str], timeout: float) -> float:
    """Patience does not run during imports or on a busy machine, so the limit leaves it room."""
    patience = 0.0
    with suppress(ValueError, AttributeError, TypeError):  # a user may have set the variable
        patience = float(json.loads(env.get(VARIABLE, "{}")).get("patience", 0))
    return max(timeout, 2 * patience + 60) if patience else timeout
