"""`torchrepro doctor`."""

import json
from dataclasses import asdict

from torchrepro.cli.context import open_store
from torchrepro.doctor.checks import check_machine


def doctor(as_json: bool) -> int:
    checks = check_machine(open_store())
    if as_json:
        print(json.dumps({"schema": 1, "checks": [asdict(check) for check in checks]}))
    else:
        for check in checks:
            print(f"{check.name:<15} {'yes' if check.works else 'no':<4} {check.detail}")
    return 0 if any(check.works for check in checks if check.name.startswith("runner")) else 125
