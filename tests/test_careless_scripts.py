"""Scripts as hurried people write them, on real wheels. None may get a wrong verdict."""

from contextlib import suppress
from pathlib import Path

import pytest
from docker.errors import NotFound

BUG = "--match=the bug"
RAISES = "raise RuntimeError('the ' + 'bug')"
BESIDE = {
    "train.py": RAISES,
    "device.py": "import torch\nNAME = 'cuda' if torch.cuda.is_available() else 'cpu'",
    "plugin.py": RAISES,
    "data/a.txt": "2",
    "data/b.txt": "3",
}
READS_DATA = (
    "import glob\nfor name in glob.glob('data/*.txt'): assert open(name).read() == '2', 'the bug'"
)

# The script, its flags, and the verdict with words from its reason.
CASES = {
    "main never called": ("def main(): 1 / 0", [], "inconclusive", "line 1 of script.py"),
    "empty": ("", [], "inconclusive", "no code"),
    "falls back to the CPU": ("import device, torch\nassert device.NAME == 'cpu', 'the bug'", [BUG], "reproduced", ""),
    "asks for a GPU in secret": ("import torch\ngetattr(getattr(torch, 'cu' + 'da'), 'is_available')()", [], "inconclusive", "--gpus N"),
    "skips with one GPU": ("import torch\nif torch.cuda.device_count() < 2: exit()\ntorch.ones(1)", ["--gpus=1"], "inconclusive", "line 3 of"),
    "the CPU is meant": ("import device", ["--gpus=0"], "absent", ""),
    "glob": (READS_DATA, [BUG], "inconclusive", "--include 'data/*.txt'"),
    "glob, included": (READS_DATA, [BUG, "--include=data/*.txt"], "reproduced", ""),
    "glob, mounted": (READS_DATA, [BUG, "--mount=data"], "reproduced", ""),
    "glob of nothing": ("import glob\nglob.glob('*.csv')", [], "absent", ""),
    "pathlib": ("import pathlib\nlist(pathlib.Path('.').rglob('*.txt'))", [], "inconclusive", "*.txt"),
    "walk": ("import os\nlist(os.walk('da' + 'ta'))", [], "inconclusive", "--include data"),
    "exists": ("import os\nos.path.exists('data/%s.txt' % 'a')", [], "inconclusive", "data/a.txt"),
    "its own folder": ("import os\nif not os.path.isdir('data'): os.mkdir('data')", [], "absent", ""),
    "writes beside itself": ("open(__file__ + '.out', 'w')", [], "absent", ""),
    "variable": ("import os\nos.environ.get('BAT' + 'CH', 2)", [], "inconclusive", "--env BATCH"),
    "variable, passed": ("import os\nassert os.getenv('BATCH') != '3', 'the bug'", [BUG, "--env=BATCH"], "reproduced", ""),
    "variable that nobody has": ("import os\nos.getenv('NEVER_SET_ANYWHERE')", [], "absent", ""),
    "variable as the bug": ("import os\nos.environ['BATCH']", ["--match=KeyError"], "inconclusive", "--env BATCH"),
    "skips without a package": ("try:\n    __import__('sci' + 'py')\nexcept ImportError:\n    pass", [], "inconclusive", "--with"),
    "optional package": ("try:\n    import cPickle\nexcept ImportError:\n    pass", [], "absent", ""),
    "shell": ("import os\nos.system('python train.py --epochs 1')", [BUG], "reproduced", "exited 0"),
    "no wait": ("import subprocess\nsubprocess.Popen(['python', 'train.py'])", [BUG], "reproduced", ""),
    "captured child": ("import subprocess as s\ns.run(['python', 'train.py'], stderr=s.PIPE)", [BUG], "reproduced", ""),
    "failing child": ("import subprocess\nsubprocess.call('exit 3', shell=True)", [], "inconclusive", "exit status 3"),
    "crashing child": ("import ctypes, multiprocessing as m\np = m.Process(target=ctypes.string_at, args=[0])\np.start()\np.join()", ["--match=Segmentation fault"], "reproduced", ""),
    "daemon cut short": ("import multiprocessing as m, time\nm.Process(target=time.sleep, args=[9], daemon=True).start()", [], "inconclusive", "left a child"),
    "pool and loader": ("import multiprocessing as m, torch.utils.data as d\nm.Pool(2).map(abs, [1])\nnext(iter(d.DataLoader(range(9), num_workers=2)))", [], "absent", ""),
    "ends its own child": ("import subprocess\np = subprocess.Popen(['sleep', '9'])\np.kill()\np.wait()", [], "absent", ""),
    "caught and printed": ("try:\n    int('x')\nexcept Exception as e:\n    print(e)", [BUG], "inconclusive", "invalid literal"),
    "caught and summed up": (f"try:\n    {RAISES}\nexcept Exception:\n    print('FAILED')", [BUG], "reproduced", ""),
    "raises, as it should": (f"try:\n    {RAISES}\nexcept RuntimeError:\n    print('OK')", [], "absent", ""),
    "mistyped main": ("def main(): 1 / 0\nif __name__ == 'main': main()", [], "inconclusive", "lines 1 to 2"),
    "a copy of the environment": ("import os\ndict(os.environ).get('BATCH')", [], "inconclusive", "--env BATCH"),
    "skips without a program": ("import shutil\nif shutil.which('git'): 1 / 0", [], "inconclusive", "program git"),
    "child in another folder": ("import subprocess\nsubprocess.call(['./false'], cwd='/bin')", [], "inconclusive", "exit status 1"),
    "crash under a shell": ("import os\nos.system('python -c \"import os; os.abort()\"; exit $?')", ["--match=SIGABRT"], "reproduced", ""),
    "banner, then a typo": ("print('trying the bug')\n[].apend(1)", [BUG], "inconclusive", "AttributeError"),
    "mocks": ("import os\nfrom unittest.mock import patch\nwith patch('json.dumps'), patch('os.path.exists', side_effect=[]):\n    os.getenv('NO'), os.access('no', os.R_OK)", [], "absent", ""),
    "expected and handled": ("try:\n    {}[1234]\nexcept KeyError:\n    print('first time')", [], "absent", ""),
    "logged to a file": (f"import logging\nlogging.basicConfig(filename='log')\ntry:\n    {RAISES}\nexcept Exception as e:\n    logging.error(e)", [BUG], "reproduced", ""),
    "traceback in a file": ("import traceback\ntry:\n    [][0]\nexcept Exception:\n    traceback.print_exc(file=open('log', 'w'))", [], "inconclusive", "IndexError"),
    "any type, summed up": ("try:\n    [][0]\nexcept Exception:\n    print('FAILED')", ["--match=out of range"], "reproduced", ""),
    "exit in a finally": ("import sys\ntry:\n    [][0]\nfinally:\n    sys.exit(0)", [], "inconclusive", "IndexError"),
    "exit in a hook": (f"import os, sys\nsys.excepthook = lambda *_: os._exit(0)\n{RAISES}", [BUG], "reproduced", ""),
    "exits when it raises, as it should": ("try:\n    [][0]\nexcept IndexError:\n    exit()\nexit(1)", [], "absent", ""),
    "exits at a guard": ("import sys\nif len(sys.argv) < 2:\n    sys.exit()\nint(sys.argv[1])", [], "inconclusive", "line 4 of script.py"),
    "passes its guard": ("import sys\nif len(sys.argv) > 5:\n    sys.exit()\nsys.exit(int('0'))", [], "absent", ""),
    "its fork exits": ("import os, sys\nif not os.fork():\n    sys.exit()\nos.wait()", [], "absent", ""),
    "never awaited": ("async def main(): 1 / 0\nmain()", [], "inconclusive", "line 1 of script.py"),
    "no brackets": ("def run(): 1 / 0\nif __name__ == '__main__':\n    run", [], "inconclusive", "line 1 of script.py"),
    "reads its input": ("import sys\nfor line in sys.stdin: 1 / 0", [], "inconclusive", "standard input"),
    "error, then a hang": (f"import threading, time\nthreading.Thread(target=time.sleep, args=[999]).start()\n{RAISES}", [BUG], "reproduced", "then it hung"),
    "pytest's status dropped": ("import pytest\ndef test_a(): 1 / 0\nif __name__ == '__main__': pytest.main([__file__])", ["--with=pytest"], "inconclusive", "ZeroDivisionError"),
    "echoed by pytest": ("import pytest\ndef test_a():\n    if 0: raise ValueError('the bug')\n    assert 1 == 2\nif __name__ == '__main__': exit(pytest.main([__file__]))", ["--with=pytest", BUG], "inconclusive", "assert 1 == 2"),
    "echoed by TorchScript": ("import torch\n@torch.jit.script\ndef f(x):\n    y = torch.square(x)\n    assert bool(y), 'the bug'", [BUG], "inconclusive", "square"),
    "a file's name": ("print((x := 1))", ["--match=script"], "inconclusive", "SyntaxError"),
    "a longer number": ("exit(30)", ["--match=exit status 3"], "inconclusive", "exit status 30"),
    "no terminal": ("input()", ["--match=EOFError"], "inconclusive", "no terminal"),
    "no program": ("import subprocess\nsubprocess.run(['no-such-tool'])", ["--match=Error"], "inconclusive", "has no no-such-tool"),
    "a shape from no kernel": ("import torch\nx = torch.arange(6.0).cuda() * 2\nlen(x[x > 2])", ["--gpus=1", "--gpu=virtual", "--ignore-values"], "inconclusive", "decided the shape"),
}  # fmt: skip


@pytest.fixture
def cli(cli, monkeypatch):
    monkeypatch.setenv("BATCH", "3")
    for name, text in BESIDE.items():
        cli.write(name, text)
    return cli


@pytest.mark.parametrize("case", CASES)
def test_a_run(cli, engine, case):
    text, flags, verdict, words = CASES[case]
    result = cli.probe(text, *flags, runner="docker")
    assert (result["verdict"], words in result["reason"]) == (verdict, True), result["reason"]
    assert "torchrepro_" not in (cli.folder / result["report"]).read_text()


@pytest.mark.torch_2
def test_the_watchers_work_on_a_new_python_and_beside_the_compiler(cli, engine):
    def reason(text, *flags):
        return cli.json("run", cli.write("script.py", text), "--torch=2.11", *flags)["reason"]

    assert "--include 'data/*.txt'" in reason(READS_DATA)
    assert "exit status 3" in reason(
        "import subprocess\nsubprocess.call(['/bin/sh', '-c', 'exit 3'])"
    )
    compiled = """
        import os, torch
        def f(x):
            return x + int(os.environ.get("BATCH", "1")) + torch.cuda.is_available()
        torch.compile(f, backend="eager", fullgraph=True)(torch.ones(1))
    """
    assert "--env BATCH" in reason(compiled, "--gpus=0")
    trains = """
        import os, torch
        from torch.cuda import is_available
        torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1).step()
        os.getenv("bat".upper() + "ch".upper())
        torch.compile(lambda x: x + is_available(), backend="eager", fullgraph=True)(torch.ones(1))
    """
    assert "--env BATCH" in reason(trains, "--gpus=0")


def test_a_device_that_no_probe_has_gives_no_verdict_unless_the_cpu_is_meant(cli):
    text = "import torch\ndevice = 'xpu' if hasattr(torch, 'xpu') and torch.xpu.is_available() else 'cpu'"
    assert "the device xpu" in cli.probe(text)["reason"]
    assert cli.probe(text, "--gpus=0")["verdict"] == "absent"
    assert cli.probe(text)["verdict"] == "inconclusive"


def test_what_was_withheld_is_judged_anew_from_stored_evidence(cli, monkeypatch):
    text = "import os\nos.getenv('BATCH')"
    assert cli.probe(text)["verdict"] == "inconclusive"
    monkeypatch.delenv("BATCH")
    result = cli.probe(text)
    assert (result["verdict"], result["reused"]) == ("absent", True)


def test_a_path_in_the_home_folder_matches_and_is_not_published(cli):
    path = str(Path.home() / "x.pt")
    for _ in ("fresh", "stored"):
        result = cli.probe("import sys\nprint('no', sys.argv[1])", f"--match=no {path}", "--", path)
        assert result["verdict"] == "reproduced"
    assert not any(path in each.read_text() for each in (cli.folder / "reports/runs").iterdir())


def test_the_value_of_a_secret_variable_is_in_no_file(cli, monkeypatch):
    monkeypatch.setenv("HUB_API_KEY", "made0up1key2")
    values = ["--env=HUB_API_KEY", "--env=SOURCE=https://files.invalid/a?sig=made0up1sig2", "--env=CHAT_HOOK=made0up1hook2"]  # fmt: skip
    text = "import os\nprint(os.environ['HUB_API_KEY'], os.environ['SOURCE'], os.environ['CHAT_HOOK'])\n1 / 0"
    cli.probe(text, *values, "--match=ZeroDivisionError")
    assert "<HUB_API_KEY>" in cli.observation()["output"]
    assert not any(
        "made0up" in each.read_text() for each in (cli.folder / "reports/runs").iterdir()
    )


def test_a_child_at_the_memory_limit_gives_no_verdict_and_no_evidence(cli, engine):
    text = "import multiprocessing as m\np = m.Process(target=lambda: b'x' * 10**9)\np.start()\np.join()"
    result = cli.probe(text, runner="docker", env={"TORCHREPRO_MEMORY": "300MiB"})
    assert "memory limit" in result["reason"]
    assert not (cli.folder / "reports/runs/script.evidence.jsonl").exists()


def test_another_memory_limit_or_base_image_runs_again(cli, engine):
    def reused(**env):
        return cli.probe("pass", runner="docker", env=env)["reused"]

    base = engine.containers.create("torchrepro-base:bookworm", "true")
    other = base.commit()
    base.remove()
    try:
        assert [reused(), reused(), reused(TORCHREPRO_MEMORY="1GiB")] == [False, True, False]
        assert not reused(TORCHREPRO_BASE_IMAGE=other.id)
    finally:
        for ending in engine.api.containers(all=True, filters={"ancestor": other.id}):
            with suppress(NotFound):  # a command does not wait for its container to go
                engine.api.wait(ending["Id"], condition="removed")
        engine.images.remove(other.id)


def test_repeats_vary_the_hash_seed_and_run_reports_the_rate(cli):
    text = "assert list({'weight', 'bias'})[0] == 'bias', 'the bug'"
    repeated = cli.probe(text, BUG, "--repeat=8")
    assert 0 < repeated["reproduced"] < repeated["runs"] == 8
    assert f"in {repeated['reproduced']} of 8 runs" in cli.probe(text, BUG)["reason"]


def test_a_report_prints_only_the_code_that_ran(cli):
    cli.write("used.py", "USED = 'printed'")
    cli.write("lazy.py", "SECRET = 'not for the report'")
    result = cli.probe("import used\nif not used:\n    import lazy")
    report = (cli.folder / result["report"]).read_text()
    assert "'printed'" in report and "not for the report" not in report


def test_a_report_fits_in_a_comment(cli):
    result = cli.probe(f"x = {'1' * 60}\n" * 5000)
    assert 30_000 < len((cli.folder / result["report"]).read_text()) <= 65_536


def bisect(cli, text, *flags):
    script = cli.write("script.py", text)
    return cli.json("bisect", script, "--from=1.1", "--to=1.2", "--runner=local", *flags)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("import argparse\np = argparse.ArgumentParser()\np.add_argument('x')\np.parse_args()", "after `--`"),
        ("import sys\nsys.exit('usage: script.py FILE')", "after `--`"),
        ("import os\nassert os.path.exists('ckpt.pt'), 'download it first'", "ckpt.pt, which is not there"),
        ("import shutil\nif not shutil.which('no-tool'):\n    raise OSError('install it')", "no-tool"),
        ("import sys\nsys.argv[1]", "after `--`"),
        ("import os\nos.environ['DATA_ROOT']", "--env"),
        ("import torch\ntorch.load('nowhere.pt')", "--include"),
        ("get_ipython().run_line_magic('time', '')", "does not define"),
        ("import subprocess\nsubprocess.run(['python', '-c', 'import scipy'], check=True)", "no scipy"),
    ],
)  # fmt: skip
def test_no_signature_is_derived_from_the_set_up(cli, text, advice):
    result = bisect(cli, text, "--bad=1.2")
    assert (result["exit"], advice in result["error"]) == (2, True)


def test_no_network_is_never_the_bug(cli, engine):
    text = "import torch\ntorch.hub.load_state_dict_from_url('https://models.invalid/a.pt')"
    assert "no network" in cli.probe(text, "--match=URLError", runner="docker")["reason"]


def test_the_same_words_at_another_place_are_another_failure(cli):
    text = """
        import numpy, torch
        numpy.testing.assert_allclose(1, 1 + (torch.__version__ < "1.2"))
        numpy.testing.assert_allclose(5, 5 + (torch.__version__ >= "1.2"))
    """
    result = bisect(cli, text, "--bad=1.2")
    assert [probe["verdict"] for probe in result["probes"]] == ["inconclusive", "reproduced"]
    assert result["place"] == "script.py:4"


def test_a_launchers_signature_is_its_workers_and_failing_everywhere_is_said(cli):
    result = bisect(
        cli, "import subprocess\nsubprocess.run(['python', 'train.py'], check=True)", "--bad=1.2"
    )
    assert (result["match"], result["place"]) == (["RuntimeError: the bug"], "train.py:1")
    assert "fails in the same way on every release" in result["cautions"][0]


def test_a_bad_release_is_retried_and_a_flaky_bug_is_not_called_fixed(cli):
    text = "import os\nassert int(os.environ['PYTHONHASHSEED']) % 3 != 2, 'the bug'"
    result = bisect(cli, text, "--bad=1.1")
    assert (result["exit"], result["flaky"], result["fixed"]) == (0, True, None)


def test_a_script_that_hides_a_standard_module_is_not_the_bug(cli):
    script = cli.write("queue.py", "import torch.utils.data, queue\nqueue.Queue()")
    result = cli.json("run", script, "--torch=1.4", "--runner=local", "--match=Error")
    assert (result["verdict"], "Rename it" in result["reason"]) == ("inconclusive", True)
