"""Requirements files, as people really write them."""

import tomllib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from torchrepro.errors import UsageError
from torchrepro.reproducers.requirements import Requirements
from torchrepro.resources import LOCKS
from torchrepro.settings.listed import torch_pin
from torchrepro.settings.parsing import torch_allowed_by

FROZEN = """\
# made by pip freeze
--extra-index-url https://example.invalid/cu121
Torch==2.4.0+cu121  # the build
torchvision==0.19.0+cu121 \\
    --hash=sha256:00
certifi @ file:///build/certifi
nvidia-cublas-cu12==12.1.3.1
pywin32==306; sys_platform == "win32"
-r more.txt
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file(tmp_path, encoding):
    (tmp_path / "more.txt").write_text("scipy >= 1.10\n-r r.txt")
    (tmp_path / "r.txt").write_text(FROZEN, encoding=encoding, newline="\r\n")
    found = Requirements()
    found.add_file(tmp_path / "r.txt")
    assert torch_pin(found, None) == "==2.4.0+cu121"
    assert found.packages == ["torchvision==0.19.0", "certifi", "scipy>=1.10"]
    assert len(found.cautions) == 4
    assert found.for_another_torch()[0][0] == "torchvision"


@pytest.mark.parametrize("line", ["-e .", "git+https://example.invalid/a.git", "numpy 1.2"])
def test_a_pin_that_cannot_be_had_is_named(tmp_path, line):
    (tmp_path / "r.txt").write_text(f"six\n{line}\n")
    with pytest.raises(UsageError, match=r"line 2: .* cannot be had") as error:
        Requirements().add_file(tmp_path / "r.txt")
    assert line in str(error.value)


@pytest.mark.parametrize(
    ("specifier", "torch"), [("==1.12", "1.12.0"), ("==1.12.*", "1.12.1"), (">=1.4,<1.6", "1.5.1")]
)
def test_the_release_that_a_requirement_means(specifier, torch):
    assert torch_allowed_by(specifier) == torch


def read(folder, text):
    (folder / "r.txt").write_text(text, errors="replace")
    (found := Requirements()).add_file(folder / "r.txt")
    return found


@pytest.mark.parametrize(
    "words",
    [
        "--timeout 100 --retries 5 --cache-dir cache einops",
        "--default-timeout 100 einops",
        "--upgrade-strategy eager -qU einops --use-deprecated legacy-resolver",
        "--no-cache-dir --use-pep517 einops --no-binary :all:",
        "--no-cache-dir einops",
        "-t libs --use-feature=fast-deps einops",
        "--time 100 --system --index-strategy unsafe-best-match --no-longer-known einops",
    ],
)
def test_an_options_value_is_no_package(tmp_path, words):
    (found := Requirements()).add_arguments(words.split(), tmp_path)
    assert found.packages == ["einops"]


def test_a_word_after_an_unknown_option_is_not_guessed_at(tmp_path):
    with pytest.raises(UsageError, match="no option --zzz"):
        Requirements().add_arguments(["--zzz", "fast", "einops"], tmp_path)


def test_a_file_may_be_joined_to_its_option(tmp_path):
    (tmp_path / "base.txt").write_text("einops==0.3.0")
    assert read(tmp_path, "-rbase.txt").packages == ["einops==0.3.0"]
    (tmp_path / "a b.txt").write_text("# Not continued \\\nsix")
    assert read(tmp_path, '-r "a b.txt"').packages == ["six"]


def test_markers_are_the_probes(tmp_path):
    text = 'torch==1.4.0; python_version<"3.8"\ntorch==2.4.0; python_version>="3.8"\n'
    found = read(tmp_path, text + 'a; platform_machine == "x86_64"\nb; platform_machine == "arm64"')
    assert [torch_pin(found, each) for each in ("3.7", "3.9", None)] == [
        "==1.4.0",
        "==2.4.0",
        "==2.4.0",
    ]
    assert [each[0] for each in found.packages] == ["a"]
    assert torch_pin(read(tmp_path, "\n".join(reversed(text.split("\n")))), "3.9") == "==2.4.0"
    with pytest.raises(UsageError, match="line 1: The marker"):
        read(tmp_path, 'einops; platform_version ~= "x"')


def test_a_freeze_of_any_release_keeps_none_of_its_cuda_packages(tmp_path):
    locks = (tomllib.loads(path.read_text()) for path in LOCKS.glob("torch-2*.toml"))
    names = {wheel["name"] for lock in locks for wheel in lock["wheels"]}
    kept = read(tmp_path, "\n".join([*names, "nvidia-ml-py"])).packages
    assert [each for each in kept if each.startswith(("nvidia", "cuda"))] == ["nvidia-ml-py"]


def test_a_refused_line_does_not_show_its_password(tmp_path):
    with pytest.raises(UsageError) as error:
        read(
            tmp_path,
            "a @ git+https://me:p@ssw0rd@example.invalid/a.git https://me:a/ssw0rd@b.invalid",
        )
    assert "example.invalid" in str(error.value) and "ssw0rd" not in str(error.value)


PIECES = [
    *("torch", "einops", "==", ">=", "1.4.0", "+cu118", " ", "\n", "\\\n", "#", ";", "[", "]", "@"),
    *("-r", "r.txt", "-e", "--hash", "--timeout", "=", "-", '"', "python_version", "<", "~="),
    *("file:///a", "https://a.invalid/b", "\0", "\xa0", "é", "(", "extra", "os_name", "in"),
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12))
def test_any_text_gives_requirements_or_a_refusal(tmp_path_factory, pieces):
    with suppress(UsageError):
        found = read(tmp_path_factory.getbasetemp(), "".join(pieces))
        torch_pin(found, None)
        assert not any(Requirement(each).url for each in found.packages)
