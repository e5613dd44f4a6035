"""Requirements files, as people really write them."""

import pytest

from torchrepro.errors import UsageError
from torchrepro.reproducers.requirements import Requirements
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
    assert found.torch == "==2.4.0+cu121"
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
