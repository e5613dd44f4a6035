"""Holding the facts that a script recorded against those that a lab predicts."""

import json
from collections.abc import Mapping

from pydantic import JsonValue

from torchrepro.evidence.records import Record
from torchrepro.verdicts.doubts import CUT_SHORT
from torchrepro.verdicts.run_doubts import doubt_about


def shows_only_precondition(precondition: Mapping[str, JsonValue], record: Record) -> bool:
    """For a fault that needs a card, virtual GPUs can show only the facts that trigger it."""
    return bool(precondition) and record.setup.gpu.mode == "virtual"


def ran_through(record: Record, ignore_values: bool) -> bool:
    """Whether its facts can be believed: it exited 0, and nothing cut it short or disturbed it."""
    is_cut_short = doubt_about(record, ignore_values, among=CUT_SHORT) is not None
    return record.observation.exit_code == 0 and not is_cut_short


def missed_facts(predicted: Mapping[str, JsonValue], record: Record) -> list[str]:
    facts = record.observation.facts
    return [
        f"{name}: predicted {json.dumps(value)}, got "
        f"{json.dumps(facts[name]) if name in facts else 'nothing'}"
        for name, value in predicted.items()
        if facts.get(name) != value
    ]
