"""The parts of a URL that let its holder in."""

import re

_USER = re.compile(r"(?<=://)(?:[^/\s]+@|[\w.-]+:(?!\d+/)[^\s@:]{1,200}@)")
_SIGNATURE = re.compile(
    r"([?&](?:amp;)?[\w-]{0,30}(?:sig|signature|token|key|keyid|credential|secret|password|jwt)=)"
    r"[\w.~%+/=:-]{6,}",
    re.IGNORECASE,
)


def without_credentials(text: str) -> str:
    return _SIGNATURE.sub(r"\1HIDDEN", _USER.sub("", text))
