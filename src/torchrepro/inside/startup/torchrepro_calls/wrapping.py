"""Puts the recorder in front of torch's public functions, tensor methods and modules."""

import builtins
import functools
import random
import re
import sys
import types
from contextlib import contextmanager, suppress
from typing import Any, Callable, Dict, Iterator, List, Tuple

import torch

from torchrepro_calls.recording import Recorder

_NAMESPACES = (
    *("torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special", "torch.sparse"),
)
_NO_OP = re.compile(r"is_(?!nonzero)|has_|handle_|register_|n?dim|size$|stride$|.*storage|data_ptr")
_OPERATOR = re.compile(
    r"__([ri]?(add|sub|mul|matmul|(true|floor)?div|mod|pow|and|x?or|[lr]shift)|neg|abs|invert"
    r"|eq|ne|[lg][te]|[gs]etitem|bool|int|float|contains|repr|format)__$"
)
# These look at the functions that the script calls, and must find torch's own.
_COMPILERS = {
    "torch.jit": ("script", "trace", "script_method"),
    "torch.fx": ("symbolic_trace",),
    "torch.export": ("export",),
    "torch.onnx": ("export",),
}
_SCRIPTED = ("ScriptFunction", "ScriptMethod")
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType, type(str.join), type(object.__init__))
_INHERITED = object()


class Wrappers:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._swaps: List[Tuple[Any, str, Any, Any]] = []  # owner, name, original, wrapper
        self._are_on = self._has_compiled = False
        self._compilers = dict(_COMPILERS)
        for owner, name, title in _ops():
            self._wrap(owner, name, functools.partial(self._op, title))
        self._wrap(builtins, "print", functools.partial(self._op, "print"))
        for name in ("backward", "grad"):
            self._wrap(torch.autograd, name, functools.partial(self._backward, name))
        for kind in filter(None, (getattr(torch._C, name, None) for name in _SCRIPTED)):
            self._wrap(kind, "__call__", functools.partial(self._op, "TorchScript"))
        self._wrap(torch.nn.Module, "__call__", self._module_call)
        for kind in {each for each in vars(torch.nn).values() if _is_a_layer(each)}:
            self._wrap(kind, "__init__", self._constructor)
        if hasattr(torch, "compile"):
            self._wrap(torch, "compile", self._compile)
        self._switch(True)

    @contextmanager
    def taken_off(self) -> Iterator[None]:
        were_on = self._are_on
        self._switch(False)
        try:
            with self._recorder.unrecorded():
                yield
        finally:
            self._switch(were_on)

    def _switch(self, on: bool) -> None:
        if on == self._are_on:
            return
        self._are_on = on
        for module in [each for each in self._compilers if each in sys.modules]:
            for name in filter(vars(sys.modules[module]).__contains__, self._compilers.pop(module)):
                self._wrap(
                    sys.modules[module], name, functools.partial(self._bare, module + "." + name)
                )
        for owner, name, original, wrapper in self._swaps:
            now, then = (original, wrapper) if on else (wrapper, original)
            if vars(owner).get(name, _INHERITED) is not now:  # the script or a library patched it
                continue
            if then is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, then)

    def _wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        original = vars(owner).get(name, _INHERITED)
        self._swaps.append((owner, name, original, _wrapper(getattr(owner, name), around)))

    def _op(self, name: str, function: Any, args: Any, keywords: Any) -> Any:
        return self._recorder.call(name, lambda: function(*args, **keywords), args, keywords)

    def _bare(self, name: str, function: Any, args: Any, keywords: Any) -> Any:
        def run() -> Any:
            with self.taken_off():
                return function(*args, **keywords)

        return self._recorder.call(name, run, args, keywords)

    def _backward(self, name: str, function: Any, args: Any, keywords: Any) -> Any:
        """Hooks and custom functions make calls of their own, but a graph compiles in here too."""
        name = "torch.autograd." + name
        if self._has_compiled:
            return self._bare(name, function, args, keywords)
        return self._recorder.call(name, lambda: function(*args, **keywords), args, keywords, True)

    def _module_call(self, function: Any, args: Any, keywords: Any) -> Any:
        if not _is_a_layer(type(args[0])):
            return function(*args, **keywords)
        name = "torch.nn.{}.forward".format(type(args[0]).__name__)
        return self._recorder.call(name, lambda: function(*args, **keywords), args, keywords, True)

    def _constructor(self, function: Any, args: Any, keywords: Any) -> None:
        def construct() -> Any:
            function(*args, **keywords)
            return args[0]

        if _is_a_layer(type(args[0])):
            self._recorder.call("torch.nn." + type(args[0]).__name__, construct, args[1:], keywords)
        else:
            construct()

    def _compile(self, function: Any, args: Any, keywords: Any) -> Any:
        """What it compiles counts as one call."""
        self._has_compiled = True
        with self.taken_off():
            compiled = function(*args, **keywords)
        around = functools.partial(self._bare, "torch.compile")
        if isinstance(compiled, torch.nn.Module):
            compiled.forward = _wrapper(compiled.forward, around)
            return compiled
        return _wrapper(compiled, around) if args or "model" in keywords else compiled


def install(wanted: Dict[str, Any]) -> Wrappers:
    """Both releases draw the same numbers then, unless a generator changed between them."""
    random.seed(0)
    torch.default_generator.manual_seed(0)
    with suppress(KeyError):
        sys.modules["numpy"].random.seed(0)
    return Wrappers(Recorder(wanted))


def _wrapper(function: Any, around: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        return around(function, args, keywords)

    return wrapper


def _is_a_layer(kind: Any) -> bool:
    is_a_module = isinstance(kind, type) and issubclass(kind, torch.nn.Module)
    return is_a_module and kind is not torch.nn.Module and kind.__module__.startswith("torch.nn.")


def _ops() -> Iterator[Tuple[Any, str, str]]:
    native = set(dir(torch._C._VariableFunctions))
    for title in filter(sys.modules.__contains__, _NAMESPACES):
        for name, value in list(vars(sys.modules[title]).items()):
            if not isinstance(value, _FUNCTIONS) or _NO_OP.match(name):
                continue
            if title == "torch":
                is_an_op = name in native or getattr(value, "__module__", "") == "torch.functional"
            else:
                is_written_here = value.__module__ in (title, "torch._jit_internal")
                is_an_op = name[0] != "_" and (is_written_here or not hasattr(value, "__code__"))
            if is_an_op:
                yield sys.modules[title], name, title + "." + name
    for name in dir(torch.Tensor):
        is_public = name[0] != "_" and not _NO_OP.match(name) and name != "backward"
        if (is_public or _OPERATOR.match(name)) and isinstance(
            getattr(torch.Tensor, name), _FUNCTIONS
        ):
            yield torch.Tensor, name, "torch.Tensor." + name
