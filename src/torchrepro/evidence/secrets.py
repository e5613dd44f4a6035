"""Which of a script's variables and arguments are secrets, and hiding them in any text."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from urllib.parse import quote

from torchrepro.credentials import without_credentials

_SECRET_NAME = re.compile(
    r"SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|COOKIE|WEBHOOK|(^|_)(PASS|PWD?|AUTH|DSN)_?\d*$"
    r"|(API|ACCESS|AUTH|PRIVATE|LICENSE|HF|HUB)_?(KEY|TOKEN)(?![A-Z])",
    re.IGNORECASE,
)
_OFTEN_A_SECRETS_NAME = re.compile(r"(KEY|HOOK|TOKEN)_?\d*$", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    r"://[^/]*(@|/.)|^[\da-f]{8}(-[\da-f]{4}){3}-"
    r"|(?<![^\W_])(?=[^\W_]*\d)(?=[^\W_]*[a-zA-Z])[^\W_]{16,}+(?!.*/)"
)
_ISSUED_TOKEN = re.compile(r"(hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|AKIA)[\w-]{16,}")
# Many a KEY is a dictionary's and many a TOKEN a model's, and their words mean something in errors.
_PLAIN = re.compile(
    r"(?i:\w*(KEY|HOOK)\w*)=([a-z_]+\d{0,3}|\d+)(\.\w+)*|(?i:\w*TOKEN\w*)=([\d.]+|<.*>|\[.*\])"
)
_IN_A_HEADER = re.compile(
    r"\b(?:Bearer|Basic|(?i:(?:key|token|authorization): (?:token )?)) ?([\w.~+/=-]{8,})$"
)
_ORDINARY_VALUE = re.compile(r"[a-z_]+\d{0,3}|[A-Z_]+|[-+\d.,e]+|[/~.].*")  # a word, number or path
_LIBRARYS_SETTING = re.compile(
    r"(PYTORCH|TORCH\w*|OMP|MKL|ATEN|ONEDNN|DNNL|NCCL|GLOO|CUDNN|CUBLAS|CUDA|TRITON|LC)_\w+|LANG"
)
_SHORTEST_SECRET = 6
_LONGEST_END = 240


def is_secret(name: str, value: str) -> bool:
    """By a variable's name, or because its value is an address or looks like a key."""
    looks_like_one = _SECRET_VALUE.search(value) or _ISSUED_TOKEN.match(value)
    return _is_named_one(name, value) or bool(looks_like_one or _IN_A_HEADER.search(value))


def _is_named_one(name: str, value: str) -> bool:
    may_be = _OFTEN_A_SECRETS_NAME.search(name) and not _PLAIN.fullmatch(f"{name}={value}")
    return bool(may_be or _SECRET_NAME.search(name))


def secret_variables(variables: Mapping[str, str], passed_on: Collection[str]) -> dict[str, str]:
    """Names by value. The caller did not spell out those `passed_on`, so less makes a secret."""

    def is_private(name: str, value: str) -> bool:
        is_ordinary = _ORDINARY_VALUE.fullmatch(value) or _LIBRARYS_SETTING.fullmatch(name)
        return is_secret(name, value) or (name in passed_on and not is_ordinary)

    return {value: name for name, value in variables.items() if is_private(name, value)}


def secret_arguments(args: Sequence[str]) -> dict[str, str]:
    """Names by value, as HF_TOKEN for that of `--hf-token X` or of `hf.token=X`."""
    found: dict[str, str] = {}
    for before, word in zip(["", *args], args, strict=False):
        option, _, value = word.partition("=")
        names_itself = re.fullmatch(r"[-+\w.]+", option) and _is_named_one(_variable(option), value)
        if not (names_itself and value) and not word.startswith("-"):
            option, value = before if before.startswith("-") and "=" not in before else "", word
        name = _variable(option)
        is_named = _is_named_one(name, value) and not re.search("_(FILE|PATH|DIR)$", name)
        is_signed = "://" in value and without_credentials(value) != value
        if header := _IN_A_HEADER.search(value):
            value = header[1]
        is_known = is_signed or header or _ISSUED_TOKEN.match(value)
        if len(value) >= _SHORTEST_SECRET and (is_named or is_known):
            found[value] = name if is_named else f"SECRET_{len(found) + 1}"
    return found


def _variable(option: str) -> str:
    return re.sub(r"\W+", "_", option).strip("_").upper()


def without_secrets(text: str, secrets: Mapping[str, str]) -> str:
    """With each one's name in place of its value, and with no URL's credentials."""
    long_enough = (value for value in secrets if len(value) >= _SHORTEST_SECRET)
    for value in sorted(long_enough, key=len, reverse=True):
        for form in _forms(value):
            text = text.replace(form, f"<{secrets[value]}>")
        # pytest and reprlib shorten a long value to its two ends.
        for length in range(min(len(value), _LONGEST_END), 3, -1) if "..." in text else ():
            text = text.replace(f"{value[:length]}...", f"<{secrets[value]}>...")
            text = text.replace(f"...{value[-length:]}", f"...<{secrets[value]}>")
    return without_credentials(text)


def _forms(value: str) -> Iterator[str]:
    """As a script may print it: whole, escaped, or only the key within it."""
    yield from dict.fromkeys([value, repr(value)[1:-1], quote(value, safe="", errors="replace")])
    yield from re.findall(r"(?<=[=/: ])(?=[\w-]*\d)[\w-]{8,}", value)
    yield from _IN_A_HEADER.findall(value)
    yield from re.findall(r"://[^/:@]*:([^/]{6,})@", value)
