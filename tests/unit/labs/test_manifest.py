"""lab.toml, on any input."""

from contextlib import suppress

import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

from torchrepro.errors import UsageError
from torchrepro.labs.lab import load_lab
from torchrepro.labs.manifest import parse_manifest

MANIFEST = (ROOT / "labs/lstm-o1/lab.toml").read_bytes()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("torch = 1.10", 'Put torch in quotes: "1.10"'),
        ("torch = 1.4.0", 'Write torch = "1.4.0"'),
        ('torch\xa0= "1.4"', "in place of the no-break space"),
        ("torch = \u201c1.4\u201d", "in place of the left double quotation mark"),
        ('torch = "1.4"\ngpu = 2', "Unknown key 'gpu'. Did you mean gpus?"),
        ('torch = "1.44"', "1.13.1 and 2.0.0"),
        ('torch = "1.4"\napex = "2020"', "Did you mean 2020-02?"),
        ('torch = "1.4"\nscript = "../x.py"', "outside the lab"),
        ('torch = "1.4"\nedits = { "nothing" = "" }', "occurs 0 times"),
        ('[[experiment]]\nid = "a"\nchange = ""\nexpect = "absnet"', "Did you mean absent?"),
        ('[[experiment]]\nid = "a"\nchange = ""\nexpct = "absent"', "Did you mean expect?"),
        ("", "Add the reported release"),
        ("#" * 300_000, "over 256 kB"),
    ],
    ids=lambda value: value[:30],
)
def test_manifest_errors_name_the_cause_and_the_nearest_value(tmp_path, line, words):
    (tmp_path / "repro.py").write_text("pass")
    (tmp_path / "lab.toml").write_text(f'title = "x"\n{line}\n')
    with pytest.raises(UsageError) as error:
        load_lab(tmp_path)
    assert words in str(error.value)


@given(
    st.integers(0, len(MANIFEST)),
    st.integers(0, 40),
    st.binary(max_size=8) | st.sampled_from([b"=1.0\n", b"[[", b'"']),
)
def test_a_mangled_manifest_is_read_or_refused(position, cut, junk):
    with suppress(UsageError):
        assert isinstance(
            parse_manifest(MANIFEST[:position] + junk + MANIFEST[position + cut :], "x").title, str
        )
