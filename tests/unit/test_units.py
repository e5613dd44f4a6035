import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchrepro.errors import UsageError
from torchrepro.units import parse_size


@given(
    st.from_regex(r"[0-9]{1,9}(\.[0-9]{1,4})?", fullmatch=True),
    st.sampled_from(["", " ", "\t"]),
    st.integers(0, 4),
    st.booleans(),
    st.sampled_from(["", "B", "b"]),
    st.sampled_from([str.upper, str.lower]),
)
def test_every_spelling_of_a_size(number, gap, power, binary, suffix, case):
    prefix = " KMGT"[power].strip() + ("i" if binary and power else "")
    meant = int(float(number) * (1024 if binary else 1000) ** power)
    assert parse_size(f" {number}{gap}{case(prefix)}{suffix}\n", "x") == meant


@pytest.mark.parametrize(
    "text",
    [
        "1,5GB",
        "",
        "GB",
        "-1",
        "1e9",
        "1_000",
        "8 GB each",
        "8Gbit",
        "8iB",
        "1.2.3",
        "9" * 400 + "G",
    ],
)
def test_junk_is_refused(text):
    with pytest.raises(UsageError, match=r"--to is .* not a size"):
        parse_size(text, "--to")
