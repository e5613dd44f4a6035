"""Gives Triton's kernels values, inductor's among them. Each is really compiled and launched first.

What then runs on the CPU is the kernel's source as Triton's front end has typed it: Triton IR,
which knows nothing of any card. So promotion, constants and the helpers written in Triton, such as
Philox, are the release's own. PTX and machine code are never read.
"""

from typing import Any

from torchrepro_compute.compiled.launches import Kernel, Launcher
from torchrepro_compute.hiding import unseen

_LAUNCHERS = ("c_wrapper", "run", "_run")  # as Triton has named it over time
_KEPT = "torchrepro_kernel"


def install(module: Any) -> None:
    if module.__name__.startswith("triton."):
        _hook_triton(module.CompiledKernel)
    elif module.__name__.endswith("_launcher"):
        _hook_static_launcher(module.StaticallyLaunchedCudaKernel)
    elif hasattr(module.CachingAutotuner, "_build_fast_launcher"):
        _hook_fast_launcher(module.CachingAutotuner)


def _hook_triton(kind: Any) -> None:
    load = kind._init_handles

    def _init_handles(self: Any) -> None:
        load(self)
        own = vars(self)
        for name in _LAUNCHERS:
            if own.get(name) and not isinstance(own[name], Launcher):
                own[name] = Launcher(own[name], Kernel(self.asm))

    kind._init_handles = unseen(_init_handles)


def _hook_static_launcher(kind: Any) -> None:
    """Inductor's own launcher drops Triton's object, and is pickled by workers and caches."""
    create, launch = kind.__init__, kind.run

    def __init__(self: Any, compiled: Any, *args: Any, **keywords: Any) -> None:
        create(self, compiled, *args, **keywords)
        setattr(self, _KEPT, Kernel(compiled.asm))

    def run(self: Any, *args: Any, **keywords: Any) -> Any:
        return _kernel_of(self).launch(lambda: launch(self, *args, **keywords), args)

    kind.__init__, kind.run = unseen(__init__), unseen(run)


def _hook_fast_launcher(kind: Any) -> None:
    """From the second call on, this takes the static launcher's place."""
    build = kind._build_fast_launcher

    def _build_fast_launcher(self: Any, launcher: Any) -> Any:
        fast = build(self, launcher)
        if fast:
            kernel = _kernel_of(launcher.__globals__["runner"].__self__)
            fast.__globals__["runner"] = Launcher(fast.__globals__["runner"], kernel)
        return fast

    kind._build_fast_launcher = unseen(_build_fast_launcher)


def _kernel_of(static_launcher: Any) -> Kernel:
    """One from a cache that was filled elsewhere has no IR."""
    return getattr(static_launcher, _KEPT, None) or Kernel({})
