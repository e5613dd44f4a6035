"""A report's own release cannot clear it, and a guess at its symptom does not reproduce it."""

import pytest

pytestmark = pytest.mark.usefixtures("engine")

NO_FLIP = "RuntimeError: \"flip_cpu\" not implemented for 'Bool'"
WRONG_WIDTH = "RuntimeError: running_mean should contain 4 elements not 2"
ADDS = "torch.ones(2) + 1"
ADDS_ON_A_GPU = "torch.ones(2).cuda() + 1"


def report(words, *scripts, output="", environment="PyTorch version: 1.4.0"):
    blocks = [f"```python\nimport torch\n{each}\n```" for each in scripts]
    return "\n\n".join(
        [words, *blocks, *(f"```\n{each}\n```" for each in (output, environment) if each)]
    )


def on(system):
    return f"PyTorch version: 1.4.0\n\nOS: {system}"


# The report, and words from the reason.
UNDECIDED = {
    "Windows": (report("It fails.", ADDS, output="RuntimeError: expected Long but found Int", environment=on("Microsoft Windows 11 Home")), "Windows"),
    "macOS": (report("It fails.", ADDS, output="RuntimeError: expected Long but found Int", environment=on("macOS 12.6 (arm64)")), "from macOS"),
    "aarch64": (report("It fails.", ADDS, output="RuntimeError: could not create a primitive", environment=on("Debian GNU/Linux 11 (aarch64)")), "aarch64"),
    "ROCm": (report("It fails.", ADDS_ON_A_GPU, output="RuntimeError: HIP error: out of resources", environment="PyTorch version: 1.12.0+rocm5.1.1\nROCM used to build PyTorch: 5.1.2"), ""),
    "a crash on one card": (report("It dies.", ADDS_ON_A_GPU, output="Floating point exception (core dumped)"), "real card"),
    "a card in a sentence": (report("This fails on a Tesla T4.", "torch.cuda.get_device_capability()", output="RuntimeError: this device has no bfloat16"), "virtual"),
    "a precondition of its own": (report("It fails.", "assert torch.get_num_threads() > 999, 'needs many cores'\ntorch.ones(2).sum()", output="RuntimeError: could not start a thread"), "needs many cores"),
    "the error is missing": (report("No error is raised for this, though the width is wrong. BatchNorm1d, for comparison, gives the error below.", "torch.nn.InstanceNorm1d(2)(torch.ones(3, 4, 5))", output=WRONG_WIDTH), ""),
    "the quoted error is the right one": (report("The last call is rejected, as it must be. The one before is accepted silently, which is the bug.", "x = torch.ones(3, 4, 5)\ntorch.nn.InstanceNorm1d(2)(x)\ntorch.nn.BatchNorm1d(2)(x)", output=WRONG_WIDTH), ""),
}  # fmt: skip


@pytest.mark.parametrize("case", UNDECIDED)
def test_what_we_cannot_show_is_inconclusive(cli, case):
    text, words = UNDECIDED[case]
    found = cli.json("run", cli.write("report.md", text))
    assert (found["verdict"], words in found["reason"]) == ("inconclusive", True), found["reason"]


def test_another_error_at_the_blamed_line_is_only_a_guess(cli):
    code = "torch.stack([torch.ones(2), torch.ones(3)])  # fails here"
    text = report("With my own data the marked line fails.", code)
    found = cli.json("triage", cli.write("report.md", text), "--to=1.4")
    assert (found["verdict"], found["doubt"]) == ("inconclusive", "unconfirmed")


def test_a_failing_line_that_was_commented_out_is_put_back(cli):
    text = report(
        "Put the last line back.", "x = torch.ones(2).bool()\n# x.flip(0)", output=NO_FLIP
    )
    found = cli.json("run", cli.write("report.md", text))
    assert (found["verdict"], "put back" in found["understood"]["code"]) == ("reproduced", True)


def test_a_report_is_not_cleared_by_its_control(cli):
    text = report("The first works, and the second does not.", "torch.ones(2).flip(0)", "torch.ones(2).bool().flip(0)", output=NO_FLIP)  # fmt: skip
    assert cli.json("run", cli.write("report.md", text))["verdict"] != "absent"


def test_a_release_that_runs_fine_may_be_the_one_with_the_wrong_result(cli):
    text = report(
        "It runs fine on torch 1.4.0, but the result is too wide. With 1.12.0 I get the right size.",
        "print(torch.max_pool2d(torch.ones(1, 2, 2), 1, 2, ceil_mode=True).shape)",
        output="torch.Size([1, 2, 2])",
        environment="",
    )
    found = cli.json("run", cli.write("report.md", text))
    assert found["verdict"] == "inconclusive" or (found["verdict"], found["torch"]) == (
        "reproduced",
        "1.4.0",
    )


def test_another_release_clears_a_report_only_once_its_own_has_shown_the_bug(cli):
    def on_a_later_release(code):
        text = report("It fails.", code, output=NO_FLIP)
        return cli.json("run", cli.write("report.md", text), "--torch=1.12.0")["verdict"]

    assert on_a_later_release("torch.ones(2).bool().flip(0)") == "absent"
    assert on_a_later_release("torch.ones(2).flip(0)") == "inconclusive"


def test_what_merely_differs_on_the_newest_release_is_not_the_bug(cli):
    text = report("The halves look odd to me.", "print(torch.tensor([9]) / 2)")
    found = cli.json("triage", cli.write("report.md", text), "--to=1.12.0")
    assert (found["verdict"], found["exit"]) == ("inconclusive", 125)


def test_a_mistake_that_every_release_refuses_is_said_to_be_one_first(cli):
    error = "RuntimeError: shape '[5]' is invalid for input of size 2"
    text = report("view is broken!", "torch.ones(2).view(5)", output=error)
    found = cli.json("triage", cli.write("report.md", text), "--from=1.2", "--to=1.4")
    first_line = (cli.folder / found["report"]).read_text().partition("\n")[0]
    assert (found["verdict"], "Probably no bug in PyTorch" in first_line) == ("reproduced", True)
