"""What a script prints, raises and writes, as a program that calls `run` gets it."""

import json
import subprocess
import sys

FAILS = """
    import os, sys
    print("to stdout", os.environ["API_TOKEN"])
    print("to stderr", file=sys.stderr)
    os.system("echo from a child >&2")
    os.makedirs("plots")
    open("plots/loss.bin", "wb").write(bytes(range(256)) * 9000)
    open("empty.txt", "w").close()
    open("notes.txt", "w").write("the script's")
    os.symlink("/etc/passwd", "link")
    def inner():
        raise ValueError("no good")
    inner()
"""


def test_the_result_has_both_streams_the_exception_the_evidence_and_the_files(cli, runner):
    cli.write("kept/notes.txt", "the user's")
    found = cli.probe(FAILS, "--keep=kept", "--env=API_TOKEN=abcdef123456", runner=runner)
    assert (found["stdout"], found["doubt"]) == ("to stdout <API_TOKEN>\n", "other_error")
    assert (found["exception"]["type"], found["exception"]["message"]) == ("ValueError", "no good")
    record = json.loads((cli.folder / found["evidence"]).read_text())
    assert record["observation"]["stderr"].startswith("to stderr\nfrom a child\nTraceback")
    assert "  from a child\nRaised at script.py:12, called from script.py:13." in found["stderr"]
    assert found["kept"] == ["kept/empty.txt", "kept/notes-2.txt", "kept/plots/loss.bin"]
    assert (cli.folder / "kept/plots/loss.bin").read_bytes() == bytes(range(256)) * 9000
    assert (cli.folder / "kept/notes.txt").read_text() == "the user's"


def test_verbose_shows_a_line_while_the_script_still_runs(cli, runner):
    cli.write(
        "slow.py", "import os, time\nprint('key', os.environ['API_TOKEN'])\ntime.sleep(200)\n"
    )
    words = [
        "run",
        "slow.py",
        "--torch=1.4",
        f"--runner={runner}",
        "-v",
        "--env=API_TOKEN=abcdef123456",
    ]
    with cli.start(*words) as process:
        line = next(each for each in process.stderr if each.startswith("key"))
        assert (line, process.poll()) == ("key <API_TOKEN>\n", None)
        process.terminate()
        process.communicate()


def test_a_piped_script_finds_the_current_folder_and_its_own_mistake_is_not_ours(cli):
    cli.write("helper.py", "VALUE = 42\n")

    def piped(text):
        command = [
            sys.executable,
            "-m",
            "torchrepro",
            "run",
            "-",
            "--torch=1.4",
            "--runner=local",
            "--json",
        ]
        return json.loads(
            subprocess.run(command, cwd=cli.folder, input=text, capture_output=True).stdout
        )

    assert piped("import helper\r\nprint(helper.VALUE)\r\n".encode("utf-8-sig"))["stdout"] == "42\n"
    assert piped(b"print(undefined)")["doubt"] == "other_error"
    assert piped(b"import not_a_package")["doubt"] == "setup"
    assert "standard input is empty" in piped(b"\n")["error"]
