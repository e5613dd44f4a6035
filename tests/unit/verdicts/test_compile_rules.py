"""When a script gets a compiler, and whose fault a failed compile is."""

import pytest
from records import failed, judged, record

from torchrepro.evidence.records import Missing, Toolchain
from torchrepro.source.compiling import COMPILER, compiler_need
from torchrepro.verdicts.compile_failures import lacked_a_compiler
from torchrepro.verdicts.signatures import derive

CPP_ERROR = "InductorError: CppCompileError: C++ compile error\n\nCommand:\ng++ a.cpp\n\nOutput:\n"


def with_a_toolchain(run):
    toolchain = Toolchain(origin="lock", compiler="GCC", lock="0")
    return run.model_copy(update={"setup": run.setup.model_copy(update={"toolchain": toolchain})})


@pytest.mark.parametrize(
    ("source", "use"),
    [
        ("torch.compile(f)", "torch.compile"),
        ("@torch.compile\ndef f(): pass", "torch.compile"),
        ("import torch as th\nth.compile(f, backend=name)", "torch.compile"),
        ("from torch import compile as jit\njit(f)", "torch.compile"),
        ("torch.compile(f, backend='eager')\ntorch.compile(f)", "torch.compile"),
        ("torch.compile(f) ?", "torch.compile"),
        ("model.compile(mode='max-autotune')", "Module.compile"),
        ("torch._dynamo.optimize('inductor')(f)", "dynamo"),
        ("torch._inductor.aoti_compile_and_package(program)", "inductor"),
        ("@triton.jit\ndef f(): pass", "Triton"),
        ("from torch.utils.cpp_extension import load_inline\nload_inline('a')", "a C++ extension"),
        (
            "from torch.nn.attention.flex_attention import flex_attention as f\nf(q)",
            "flex_attention",
        ),
        ("os.system('g++ -c a.cpp')", "its call of g++"),
        ("re.compile('a')", None),
        ("compile(text, 'a', 'exec')", None),
        ("model.compile(optimizer='adam')", None),
        ("torch.compile(f, backend='aot_eager')", None),
        ("model.compile(backend='eager')", None),
        ("torch._dynamo.optimize('eager')(f)", None),
        ("torch._inductor.config.patch(a=1)", None),
        ("# torch.compile(f)\nprint('torch.compile')", None),
    ],
)
def test_the_need_is_read_from_any_of_the_scripts_files(source, use):
    found = compiler_need([b"import model", source.encode()])
    assert found == ({COMPILER: f"a C++ compiler, for {use}"} if use else {})


@pytest.mark.parametrize(
    ("name", "seen", "lacked"),
    [
        ("g++", {"exit_code": 0}, True),
        ("gcc", {"exit_code": 0}, False),
        ("gcc", {"exit_code": 1, "output": "ValueError: other"}, False),
        ("gcc", {"exit_code": 1, "output": "Failed to find C compiler"}, True),
        ("ninja", {"exit_code": 1, "output": "Ninja is required to load C++ extensions"}, True),
        ("file", {"exit_code": 1, "output": "AssertionError: libcuda.so cannot found!"}, True),
        ("nvcc", {"exit_code": 1, "output": "no compiler"}, False),
    ],
)
def test_only_a_compiler_that_mattered_brings_another_run(name, seen, lacked):
    run = record(missing=[Missing(kind="program", name=name, own=False)], **seen)
    assert lacked_a_compiler(run.observation) == lacked


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("a.cpp:9:5: error: 'tmp3' was not declared in this scope", "reproduced"),
        ("a.cpp:1:10: fatal error: ATen/gone.h: No such file or directory", "reproduced"),
        ("a.cpp:1:10: fatal error: Python.h: No such file or directory", "inconclusive"),
        ("a.cpp:9:5: internal compiler error: in expand_expr", "inconclusive"),
        ("g++: fatal error: Killed signal terminated program cc1plus", "inconclusive"),
        ("g++: error: unrecognized command-line option '-mavx10.2'", "inconclusive"),
        ("ld: cannot find -lomp: No such file or directory", "inconclusive"),
    ],
)
def test_a_failed_compile_is_the_bug_only_if_the_code_is_at_fault(said, verdict):
    run = with_a_toolchain(failed(CPP_ERROR + said))
    assert judged("CppCompileError", run).verdict == verdict


@pytest.mark.parametrize(
    "error",
    [
        CPP_ERROR + "a.cpp: In function 'f':\na.cpp:9:5: error: the real cause of the failure",
        "InductorError: CompilationError: at 1:0:\ndef f():\n^\nValueError('error: the real cause of the failure')",
    ],
)
def test_a_derived_signature_is_what_the_compiler_said(error):
    assert derive(failed(error).observation) == "error: the real cause of the failure"


def test_the_toolchain_is_in_the_key():
    assert with_a_toolchain(record()).setup.key != record().setup.key
