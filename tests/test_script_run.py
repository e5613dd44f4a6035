"""Verdicts on users' scripts, on the real torch 1.4.0."""

import pytest

MISMATCH = "import torch\ntorch.ones(2) + torch.ones(3)\n"
ON_TWO = ("--gpus=2", "--gpu=virtual")


def test_the_three_verdicts_and_their_exit_codes(cli, runner):
    found = cli.probe(MISMATCH, "--match=must match the size", runner=runner)
    other = cli.probe(MISMATCH, "--match=invalid storage offset", runner=runner)
    clean = cli.probe("import torch", "--match=must match the size", runner=runner)

    assert (found["verdict"], found["exit"]) == ("reproduced", 1)
    assert (other["verdict"], other["exit"]) == ("inconclusive", 125)
    assert other["reason"].startswith("RuntimeError: The size of tensor a (2) must match")
    assert (clean["verdict"], clean["exit"]) == ("absent", 0)
    assert (clean["schema"], clean["torch"], clean["gpu"]) == (1, "1.4.0", "none")


def test_a_source_line_in_a_traceback_is_no_match(cli):
    result = cli.probe("assert missing_name, 'the bug'", "--match=the bug")
    assert result["verdict"] == "inconclusive"
    assert "NameError" in result["reason"]


@pytest.mark.parametrize("words", ["Segmentation fault", "SIGSEGV"])
def test_a_death_by_signal_can_be_named(cli, runner, words):
    result = cli.probe("import ctypes\nctypes.string_at(0)", f"--match={words}", runner=runner)
    assert result["verdict"] == "reproduced"


def test_exit_139_is_not_a_signal(cli, runner):
    result = cli.probe("import os\nos._exit(139)", "--match=Segmentation fault", runner=runner)
    assert (result["verdict"], result["reason"]) == ("inconclusive", "exit status 139")


def test_evidence_is_reused_until_the_script_or_a_helper_changes(cli):
    cli.write("helper.py", "VALUE = 1")
    assert not cli.probe("import helper")["reused"]
    assert cli.probe("import helper")["reused"]
    assert not cli.probe("import helper", "--fresh")["reused"]
    assert not cli.probe("import helper", "--", "an argument")["reused"]
    cli.write("helper.py", "VALUE = 2")
    assert not cli.probe("import helper")["reused"]


def test_arguments_and_their_files_reach_the_script(cli, runner):
    cli.write("data/in put.txt", "from the file")
    text = "import sys\nprint(sys.argv[1], open(sys.argv[2]).read())"
    result = cli.probe(
        text, "--match=--flag from the file", "--", "--flag", "data/in put.txt", runner=runner
    )
    assert result["verdict"] == "reproduced"


def test_with_adds_a_package_of_the_stacks_period(cli):
    result = cli.probe("import six\nprint(six.__version__)", "--with=six", r"--match=^1\.14\.0$")
    assert result["verdict"] == "reproduced"


def test_a_script_that_imports_apex_gets_it(cli):
    assert cli.probe("from apex import amp")["verdict"] == "absent"


@pytest.mark.parametrize("expected", [4, 5])
def test_an_assertion_on_a_gpu_sum_is_neither_reproduced_nor_absent(cli, expected):
    text = f"import torch\nassert (torch.ones(4).cuda().sum().item() == 4) == ({expected} == 4)"
    result = cli.probe(text, "--match=AssertionError", *ON_TWO)
    assert result["verdict"] == "inconclusive"
    assert "read back after a skipped kernel" in result["reason"]


def test_values_can_be_declared_irrelevant_and_the_report_says_so(cli):
    text = "import torch\ntorch.ones(4).cuda().sum().item()"
    assert cli.probe(text, "--ignore-values", *ON_TWO)["verdict"] == "absent"
    assert "not to depend on computed values" in (cli.folder / "reports/runs/script.md").read_text()


def test_a_device_side_fault_is_never_called_absent(cli):
    text = "import torch\ntorch.ones(4).cuda()[torch.tensor([9]).cuda()]"
    result = cli.probe(text, "--match=device-side assert", *ON_TWO)
    assert result["verdict"] == "inconclusive"
    assert "virtual GPUs run neither" in result["reason"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["run", "lstm-01"], "Did you mean lstm-o1?"),
        (["run", "missing.py"], "There is no script missing.py"),
        (["run", "lstm-o1", "--torch=1.4.9"], "1.4.0 and 1.5.0"),
        (["run", "lstm-o1", "--stack=torch-1.5"], "For any other release use --torch"),
        (["run", "lstm-o1", "--gpu-memory=2000GB"], "Give up to 512GiB"),
        (["run", "lstm-o1", "--with=requirements.txt"], "is a file"),
        (["run", "lstm-o1", "--torch=2.4.0+rocm6.1"], "Drop +rocm6.1"),
        (["run", "lstm-o1", "--env=NEVER_SET_ANYWHERE"], "is not set here"),
        (["run", "lstm-o1", "--include=nothing"], "names no file"),
        (["run", "lstm-o1", "--mount=/"], "would hide"),
        (["run", "lstm-o1", "--match=x*"], "matches any output"),
        (["run", "lstm-o1", "--with=apex"], "unrelated web toolkit"),
        (["run", "lstm-o1", "--gpus=9"], "--gpus"),
        (["run", "lstm-o1", "--only=flaten", "--runner=local"], "Did you mean flatten?"),
        (["run", "lstm-o1", "--torch=1.4", "--stack=host"], "Give only one"),
        (["cache", "prune", "--to=lots"], "not a size"),
    ],
)
def test_bad_usage_names_the_cause(cli, args, words):
    done = cli(*args)
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "import traceback\ntry:\n    missing\nexcept NameError:\n    traceback.print_exc()",
        "import multiprocessing as m\np = m.Process(target=lambda: missing)\np.start()\np.join()",
        "import unittest\nclass T(unittest.TestCase):\n    @unittest.skip('')\n    def test(self): 1 / 0\nunittest.main()",
    ],
    ids=["caught", "child", "skipped"],
)
def test_exit_0_is_not_absent_when_the_script_did_not_get_to_the_bug(cli, text):
    assert cli.probe(text, "--match=the bug")["verdict"] == "inconclusive"


def test_an_error_in_a_librarys_finaliser_does_not_spoil_a_clean_run(cli):
    text = "exec('class A:\\n def __del__(self): missing\\nA()')"
    assert cli.probe(text, "--match=the bug")["verdict"] == "absent"


def test_a_pasted_message_matches_with_its_brackets(cli):
    result = cli.probe(MISMATCH, "--match=tensor a (2) must match")
    assert result["verdict"] == "reproduced"


def test_words_that_the_terminal_cannot_encode_do_not_change_the_verdict(cli):
    cli.write("script.py", "raise ValueError('caf\\xe9 \\u2603')")
    arguments = ("run", "script.py", "--torch=1.4", "--runner=local", "--match=ValueError")
    done = cli(*arguments, env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 1
    assert "caf\\xe9 \\u2603" in done.stdout


def test_no_secret_reaches_the_answer_the_evidence_or_a_page(cli):
    script = "import os, sys\nprint(sys.argv)\nraise ValueError(' '.join(['bad', os.environ['LOGIN'], *sys.argv[1:]]))"
    args = ["--hf-token", "MARKER_one", "https://files.invalid/a?X-Amz-Signature=MARKER_two"]
    flags = [
        "--torch=1.4",
        "--runner=local",
        "--env=LOGIN",
        "--env=API_TOKEN=MARKER_three",
        "--match=bad",
    ]
    done = cli(
        "run", cli.write("script.py", script), *flags, "--", *args, env={"LOGIN": "MARKER+4four"}
    )
    cli("new", "mine", "--from=script.py", "--env=API_TOKEN=MARKER_three")
    written = [path.read_text() for path in cli.folder.rglob("*") if path.is_file()]
    assert done.returncode == 1 and (cli.folder / "labs/mine/lab.toml").exists()
    assert "MARKER" not in "".join([done.stdout, done.stderr, *written])


@pytest.mark.parametrize(
    ("torch", "option", "words"),
    [
        ("1.4.0", "--local-rank", "rank 1 failed"),
        ("2.4.0", "--local_rank", "rank 1 failed"),
        ("2.4.0", "--local_rank", "unrecognized arguments"),
        ("2.4.0", "--local_rank", "unrecognized arguments: --local-rank"),
    ],
)
def test_a_rank_is_told_its_number_as_its_script_spells_it(cli, torch, option, words):
    text = f"""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument({option!r}, type=int)
        rank = parser.parse_args().local_rank
        assert rank == 0, "rank %d failed" % rank
    """
    flags = (f"--torch={torch}", "--runner=local", "--nproc-per-node=2", f"--match={words}")
    assert cli.json("run", cli.write("script.py", text), *flags)["verdict"] == "reproduced"


@pytest.mark.torch_2
def test_a_script_that_names_its_launcher_is_not_cleared_by_our_respelling(cli):
    text = """
        # python -m torch.distributed.launch --nproc_per_node=1 script.py
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--local_rank")
        parser.parse_args()
    """
    result = cli.json("run", cli.write("script.py", text), "--torch=2.4.0", "--runner=local")
    assert result["verdict"] == "inconclusive"
