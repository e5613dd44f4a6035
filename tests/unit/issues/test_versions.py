"""The releases, packages and GPUs that a report names."""

import pytest
from issue_texts import FENCED, read


@pytest.mark.parametrize(
    ("text", "torch", "good"),
    [
        ("PyTorch version: 1.12.0+cu116\nPython version: 3.9.1", "1.12.0+cu116", None),
        (" - PyTorch Version (e.g., 1.0): 1.9.0\n - CUDA/cuDNN version: 11.1", "1.9.0", None),
        (" - PyTorch Version (e.g., 1.0):\n - OS (e.g., Linux):", None, None),
        ("- **PyTorch version (GPU?)**: 2.1.0+cu121 (True)", "2.1.0+cu121", None),
        (
            "```\n[pip3] torchvision==0.9.0\n[pip3] torch==2.5.0a0+git7128504\n```",
            "2.5.0a0+git7128504",
            None,
        ),
        ("```\npytorch-lightning   1.5.0\ntorch               1.10.2\n```", "1.10.2", None),
        ("```\npip install torch==2.4.0 numpy==1.26.0\n```", "2.4.0", None),
        ("| torch | 2.8.0 |", "2.8.0", None),
        ("### Versions\n\n2.7.0.dev20250116+cu124", "2.7.0.dev20250116+cu124", None),
        ("### Versions\n\n2.1", "2.1", None),
        ("I use PyTorch 1.7 with Python 3.8 and CUDA 10.2.", "1.7", None),
        ("With torchvision 0.4.1 and numpy 1.19.2, lr 0.1 gives 1.5 in 2.3 s.", None, None),
        ("It worked in 1.7.1 but fails in 1.8.0.", "1.8.0", "1.7.1"),
        ("This fails on torch 2.1.0, and works fine on 2.0.1.", "2.1.0", "2.0.1"),
        ("It happens with torch 2.4 but not with 2.3.", "2.4", "2.3"),
        ("We upgraded from torch 2.0.1 to torch 2.1.0 and now it crashes.", "2.1.0", "2.0.1"),
        ("Downgrading to 1.11.0 fixes the error.\n\nPyTorch version: 1.12.0", "1.12.0", "1.11.0"),
        ("This doesn't work in v1.5.0. There was no error in v1.4.0.", "1.5.0", "1.4.0"),
        ("torch 1.6.0 is much slower than 1.4.0.", "1.6.0", "1.4.0"),
        ("1.4.0 is fine, 1.6.0 is broken.", "1.6.0", "1.4.0"),
        ("Works on 1.4.0, fails on 1.6.0.\n\nPyTorch version: 1.4.0", "1.6.0", "1.4.0"),
        ("On CPU it works with torch 2.1.0.\n\nPyTorch version: 2.1.0", "2.1.0", None),
    ],
)
def test_the_release_is_found_wherever_it_is_named(text, torch, good):
    versions = read(f"{FENCED}\n{text}").versions
    assert (versions.torch, versions.good) == (torch, good)


def test_the_environment_gives_python_packages_and_gpus():
    report = read(
        "```python\nimport torch, einops, torchvision, odd_lib\ntorch.ones(1)\n```\n```\n"
        "PyTorch version: 2.4.0\nOS: macOS 14.1 (arm64)\nPython version: 3.11.4 (main)\n"
        "GPU models and configuration: \nGPU 0: NVIDIA A100\nGPU 1: NVIDIA A100\n"
        "[pip3] einops==0.7.0\n[pip3] odd-lib==1.0.dev1\n[pip3] torchvision==0.19.0\n[pip3] onnx==1.16.0\n```"
    )
    versions = report.versions
    assert (versions.python, versions.gpus, versions.platform) == (
        "3.11",
        ("NVIDIA A100",) * 2,
        "macOS",
    )
    assert report.candidates[0].packages == ("einops==0.7.0", "odd-lib")


@pytest.mark.parametrize(
    ("words", "torch"),
    [
        ("torch 2.4.1\n\n### Expected behavior\n\nIt works, as torch 2.4 is supported.", "2.4.1"),
        ("### Versions\npython3.8.5\ntorch2.4.0", "2.4.0"),
        ("| PyTorch | GPU |\n|---|---|\n| 2.11.0+cu126 | T4 |", "2.11.0+cu126"),
        ("I see this with 1.5.0 too.\n\nPyTorch version: 1.6.0.dev20200522", "1.5.0"),
        ("torchvision==0.19.1", "2.4.1"),
        ("torchvision 0.9.1", "1.8"),
        ("- Python & PyTorch Version (e.g., 1.0): 3.9 and 1.13.1", "1.13.1"),
        ("It broke in PT2.3.", "2.3"),
        ("On torch-2.2.1 it raises. numpy 1.x is fine.", "2.2.1"),
        ("```python\nx.sum()  # hangs on v2.4.0\n```", "2.4.0"),
    ],
)
def test_a_release_that_is_named_only_in_passing(words, torch):
    assert read(f"{FENCED}\n{words}").versions.torch == torch


@pytest.mark.parametrize("words", ["einops 0.4.1", "```docker\nRUN pip install einops==0.4.1\n```"])
def test_a_packages_version_in_a_plain_line_or_a_dockerfile(words):
    assert read(f"{words}\n\n```python\nimport einops\neinops.f()\n```").candidates[0].packages == (
        "einops==0.4.1",
    )


def test_of_two_releases_the_one_that_fails_is_taken_and_the_other_is_kept():
    versions = read(
        f"This ran with torch 1.11 and stopped working with torch 1.12:\n{FENCED}"
    ).versions
    assert (versions.torch, versions.also_named) == ("1.12", ("1.11",))


def test_versions_that_the_script_prints_bare():
    code = "import einops, torch\nprint(torch.__version__)\nprint(einops.__version__)\neinops.f()"
    report = read(f"```python\n{code}\n```\nOutput:\n```\n1.8.0\n0.3.2\n```")
    assert (report.versions.torch, report.candidates[0].packages) == ("1.8.0", ("einops==0.3.2",))
