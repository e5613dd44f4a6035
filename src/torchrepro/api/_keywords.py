"""Checking a call's keywords."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from torchrepro.errors import UsageError, suggest
from torchrepro.settings.options import declared, flag_name


def check_keywords(kind: type, options: Mapping[str, Any]) -> None:
    known = declared(kind)
    for keyword, value in options.items():
        if keyword not in known:
            raise UsageError(f"There is no option {keyword!r}. {suggest(keyword, known)}")
        wanted, flag = known[keyword]
        try:
            TypeAdapter(wanted).validate_python(value, strict=True)
        except ValidationError as error:
            advice = error.errors()[0]["msg"]
            raise UsageError(f"{keyword} cannot be {value!r}. {advice}.") from None
        if flag.within and value is not None and not flag.within[0] <= value <= flag.within[1]:
            low, high = flag.within
            raise UsageError(f"{flag_name(keyword, flag)} is {value}. Give {low:g} to {high:g}.")
