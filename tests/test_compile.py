"""torch.compile, Triton and plain C++ on real wheels, with the locked toolchain."""

import io
import json
import tarfile

import pytest
from conftest import ROOT

from torchrepro.evidence.records import Observation
from torchrepro.runners.base_image import BASE_IMAGE
from torchrepro.stacks.conda import python_layer
from torchrepro.verdicts.signatures import derive

# pytorch/pytorch#138908: with a repeated index, inductor adds twice.
pytestmark = pytest.mark.torch_2
ADDS_TWICE = """
    import torch

    def double_rows(table, picks):
        picks = picks + 3
        table[picks] += table[picks]

    picks = torch.tensor([[-3, -3]])
    eager, compiled = torch.ones(2, 32), torch.ones(2, 32)
    with torch.no_grad():
        double_rows(eager, picks)
        torch.compile(double_rows, dynamic=True)(compiled, picks)
    assert torch.equal(eager, compiled), "the results differ"
"""
# Nothing in the text names a compiler, as when a library calls one.
BUILDS_UNANNOUNCED = """
    import ctypes, os, subprocess, torch

    assert not os.path.exists(os.environ["TORCHINDUCTOR_CACHE_DIR"])
    os.mkdir(os.environ["TORCHINDUCTOR_CACHE_DIR"])
    with open("a.cpp", "w") as file:
        file.write('''
            #include <omp.h>
            #include <string>
            extern "C" int answer() { return std::stoi("42") * (omp_get_max_threads() > 0); }
        ''')
    program = "g" + "+" * 2
    subprocess.check_call([program, "-shared", "-fPIC", "-fopenmp", "a.cpp", "-o", "a.so"])
    assert ctypes.CDLL("./a.so").answer() == 42
    assert b"conda-forge" in subprocess.check_output([program, "--version"])
"""


def run(cli, text, torch, *flags):
    return cli.json("run", cli.write("script.py", text), f"--torch={torch}", *flags)


def records(cli):
    lines = (cli.folder / "reports/runs/script.evidence.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_a_wrong_result_shows_on_its_release(cli):
    assert run(cli, ADDS_TWICE, "2.4.0", "--match=results differ")["verdict"] == "reproduced"
    assert records(cli)[0]["inferred"] == {"compiler": "a C++ compiler, for torch.compile"}


def test_a_sound_compile_is_absent_and_its_workers_are_no_children(cli):
    text = """
        import torch
        assert torch.compile(lambda t: t * 3)(torch.ones(16)).sum() == 48
        from torch._inductor.codecache import pick_vec_isa
        assert pick_vec_isa(), "inductor's trial builds failed, so it would never vectorize"
    """
    flags = ("--runner=local", "--env=TORCHINDUCTOR_COMPILE_THREADS=2")
    assert run(cli, text, "2.4.0", "--match=BackendCompilerFailed", *flags)["verdict"] == "absent"


def test_a_bug_in_the_pool_that_a_probe_turns_off_is_not_cleared(cli):
    text = "import torch\ntorch.compile(lambda t: t * 3, backend='eager')(torch.ones(1))"
    result = run(cli, text, "2.4.0", "--match=a compile worker has died", "--runner=local")
    assert (result["doubt"], "COMPILE_THREADS" in result["reason"]) == ("withheld", True)


def test_a_need_that_shows_only_in_the_run_is_met_and_remembered(cli, runner):
    first = cli.probe(BUILDS_UNANNOUNCED, runner=runner)
    assert first["verdict"] == "absent", first["reason"]
    assert "run again" in first["stderr"]

    stored = cli.probe(BUILDS_UNANNOUNCED, runner=runner)
    assert stored["verdict"] == "absent"
    assert [each["setup"]["toolchain"]["origin"] for each in records(cli)] == ["lock"]

    fresh = cli.probe(BUILDS_UNANNOUNCED, "--fresh", runner=runner)
    assert fresh["verdict"] == "absent"
    assert "run again" not in stored["stderr"] + fresh["stderr"]


def test_a_script_that_compiles_nothing_gets_no_toolchain(cli):
    text = "import ctypes.util, re\nre.compile('a')\nctypes.util.find_library('nonesuch')"
    assert cli.probe(text)["verdict"] == "absent"
    assert "toolchain" not in records(cli)[0]["setup"]


def test_a_header_that_the_toolchain_lacks_is_never_the_bug(cli):
    text = """
        import subprocess
        open("a.c", "w").write("#include <cuda_runtime.h>")
        subprocess.check_call(["gcc", "-c", "a.c"])
    """
    result = cli.probe(text, "--match=CalledProcessError")
    assert result["verdict"] == "inconclusive"
    assert "no CUDA toolkit" in result["reason"]


def test_the_signature_of_an_inductor_error_is_the_innermost_one(cli):
    """pytorch/pytorch#136332"""
    text = """
        import torch
        pool = torch.compile(lambda t: torch.nn.functional.adaptive_max_pool2d(t + 1, 1))
        pool(torch.empty(2, 3, 8, 8, device="cuda"))
    """
    run(cli, text, "2.4.0", "--gpus=1", "--gpu=virtual")
    assert derive(Observation(**cli.observation())) == (
        "name 'max_pool2d_with_indices' is not defined"
    )


def test_inductor_and_triton_compile_and_tune_on_virtual_gpus(cli):
    script = ROOT / "scripts/conformance/compiled.py"
    flags = ("--torch=2.11.0", "--gpus=1", "--gpu=virtual")
    result = cli.json("run", script, *flags, "--", "compile_cuda", "triton_kernel")
    assert result["doubt"] == "skipped_work"  # only two of its cases are asked for
    assert "triton" not in result["reason"] and "never ran" in result["reason"]


@pytest.fixture(scope="module")
def bare_image(engine, store):
    """Python, a package that only calls itself torch, and no compiler."""
    torch = "/py/lib/python3.7/site-packages/torch"
    steps = f"""
        FROM {BASE_IMAGE}
        COPY py /py
        RUN mkdir -p {torch} && touch {torch}/__init__.py && echo '__version__ = "1.4.0"' > {torch}/version.py
        ENV PATH=/py/bin:/usr/bin:/bin TRITON_CACHE_DIR=/baked
    """.encode()
    context, entry = io.BytesIO(), tarfile.TarInfo("Dockerfile")
    entry.size = len(steps)
    with store.use(python_layer("3.7")) as python, tarfile.open(fileobj=context, mode="w") as tar:
        tar.addfile(entry, io.BytesIO(steps))
        needed = ("bin/python*", "include/python*", "lib/libffi*", "lib/python3.7/[!_]*")
        for path in (
            path for each in (*needed, "lib/python3.7/*.py") for path in python.glob(each)
        ):
            if not path.name.startswith(("config-", "idlelib", "ensurepip", "test")):
                tar.add(path, f"py/{path.relative_to(python)}")
    context.seek(0)
    image = engine.images.build(fileobj=context, custom_context=True, rm=True)[0]
    yield image
    engine.images.remove(image.id, force=True)


@pytest.mark.parametrize("origin", ["lock", "image"])
def test_an_image_uses_its_own_compiler_if_it_has_one(cli, engine, bare_image, origin):
    own = "ENV CC=/bin/true CXX=/bin/bash" if origin == "image" else "ENV UNUSED=1"
    steps = io.BytesIO(f"FROM {bare_image.id}\n{own}".encode())
    image = engine.images.build(fileobj=steps, rm=True)[0]
    check = {
        "lock": "subprocess.check_call(['g++', '-I' + sysconfig.get_path('include'), '-c', 'a.cpp'])",
        "image": "assert os.environ['CXX'] == '/bin/bash' and not os.path.exists('/opt/stack/toolchain')",
    }[origin]
    text = f"""
        import os, subprocess, sysconfig
        assert os.environ["TRITON_CACHE_DIR"].startswith("/tmp/")
        open("a.cpp", "w").write("#include <Python.h>")
        {check}
    """
    try:
        result = cli.json("run", cli.write("script.py", text), f"--image={image.id}")
    finally:
        engine.images.remove(image.id, force=True, noprune=True)
    assert result["verdict"] == "absent", result["reason"]
    assert records(cli)[0]["setup"]["toolchain"]["origin"] == origin


def test_the_watchers_add_no_frames_for_dynamo(cli):
    text = """
        import os, torch
        from torch._dynamo.utils import counters

        def noisy(t):
            t = t + 1
            print("between two graphs")
            os.stat(".")
            return t * 2

        torch.compile(noisy, backend="eager")(torch.ones(1))
        assert counters["frames"]["total"] == 3, counters  # the function, and two resumptions
    """
    result = run(cli, text, "2.4.0")
    assert result["verdict"] == "absent", result["reason"]
