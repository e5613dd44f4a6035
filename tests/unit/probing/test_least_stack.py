"""Which parts of its stack a probe is run with, and when it is run again."""

import pytest
from conftest import Notes
from records import raised

from torchrepro.evidence.records import Child, Crash, LayerEvent, Observation, Raised
from torchrepro.gpus.modes import GpuRequest
from torchrepro.probing.least_stack import on_the_least_stack
from torchrepro.probing.prober import Prober
from torchrepro.probing.request import Request
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.runners.local import LocalRunner
from torchrepro.stacks.catalogue import find_release
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.store import Store

ALL, NO_COMPILERS = "cuda nvrtc triton", "nvrtc triton"
IN_AN_IMPORT = '  File "site-packages/torch/distributed/x.py", line 3, in <module>\n'
IN_THE_LAUNCHER = '  File "<frozen runpy>", line 88, in _run_code\n' + IN_AN_IMPORT
NO_KERNEL = (
    "NotImplementedError: Could not run 'aten::x' with arguments from the 'SparseCPU' backend"
)


@pytest.fixture
def lacking(tmp_path):
    """What each run of one probe lacked, if it goes as `seen` says."""
    store = Store(tmp_path, 10**11, Notes())

    def run(text="import torch", gpus=0, torch="2.8.0", spec=None, **seen):
        script = Reproducer("x.py", (), {"x.py": text.encode()}, frozenset())
        stack = StackSpec(find_release(torch), **spec or {})
        request = Request(script, stack, GpuRequest(gpus, "virtual" if gpus else None))
        probe, runs = Prober(store, LocalRunner()).plan(request), []

        def run_on(stack):
            runs.append(" ".join(sorted(stack.lacks)))
            return probe.record_of(Observation(**seen))

        record = on_the_least_stack(probe, store, run_on)
        assert " ".join(record.observation.unfetched) == runs[-1]
        return runs

    return run


@pytest.mark.parametrize(
    ("asked", "lacks"),
    [
        ({}, ALL),
        ({"text": "x = 'cuda' if torch.cuda.is_available() else 'cpu'  # no CUDA, no Triton"}, ALL),
        ({"gpus": 1}, NO_COMPILERS),
        ({"text": "x.pin_memory()"}, NO_COMPILERS),
        ({"text": "lib.impl('add', f, 'CUDA')"}, NO_COMPILERS),
        ({"text": "print(psutil.Process().memory_info())"}, NO_COMPILERS),
        ({"text": "torch.library.register_kernel('aten::sin', 'cuda', f)"}, NO_COMPILERS),
        ({"text": "resource.setrlimit(resource.RLIMIT_AS, (1, 1))"}, ""),
        ({"text": "import triton"}, "cuda nvrtc"),
        ({"spec": {"extras": ("triton",)}}, "cuda nvrtc"),
        ({"spec": {"full": True}}, ""),
        ({"torch": "1.12.1"}, "cuda"),
        ({"torch": "1.12.1", "gpus": 1}, ""),
        ({"torch": "1.4.0"}, ""),
    ],
)
def test_what_is_known_beforehand_needs_no_second_run(lacking, asked, lacks):
    assert lacking(**asked) == [lacks]


@pytest.mark.parametrize(
    ("seen", "then"),
    [
        ({"exception": raised("RuntimeError: shapes do not fit", "x.py:1")}, None),
        ({"signal": "SIGSEGV"}, None),
        ({"events": [LayerEvent(kind="wants", detail="nvrtc nvrtcVersion")]}, "cuda triton"),
        ({"exception": raised(NO_KERNEL, "x.py:1")}, NO_COMPILERS),
        ({"children": [Child(command="x", exception=raised(NO_KERNEL, "x.py:1"))]}, NO_COMPILERS),
        ({"output": "a.so: undefined symbol: _ZN2at4cuda"}, NO_COMPILERS),
        ({"output": "Cannot find a working triton installation"}, "cuda nvrtc"),
        ({"exception": Raised(type="KeyError", message="x", traceback=IN_AN_IMPORT)}, ""),
        (
            {"exception": Raised(type="ChildFailedError", message="", traceback=IN_THE_LAUNCHER)},
            None,
        ),
        ({"crash": Crash(python=IN_AN_IMPORT)}, ""),
    ],
)
def test_a_run_that_came_near_a_part_is_repeated_with_it(lacking, seen, then):
    assert lacking(**seen) == ([ALL] if then is None else [ALL, then])
