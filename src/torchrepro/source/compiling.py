"""Whether a script's text shows that it will call a compiler."""

import ast
import re
from collections.abc import Iterable, Iterator

from torchrepro.source.syntax import parsed
from torchrepro.source.torch_names import dotted, imported_names

COMPILER = "compiler"  # in `inferred`

_HINT = re.compile(
    rb"compile|dynamo|inductor|triton|cpp_extension|aoti|flex_attention|\bgcc\b|[gc]\+\+"
)
# By a part of a dotted name that is called.
_CALLS = {
    "cpp_extension": "a C++ extension",
    "triton": "Triton",
    "_inductor": "inductor",
    "aot_compile": "AOTInductor",
    "flex_attention": "flex_attention",
}
_ONLY_SETTINGS = {"config", "list_options", "list_mode_options", "set_allocator"}
_PROGRAM = re.compile(r"(gcc|[gc]\+\+)(?: +\S*[-.].*)?")
_PYTHON_BACKENDS = re.compile(r"(aot_)?eager\w*|(aot_)?ts|cudagraphs")
_ENTRY_POINTS = {"torch.compile": "torch.compile", "torch._dynamo.optimize": "dynamo"}
_OPTIONS = {"backend", "mode", "fullgraph", "dynamic", "options"}


def compiler_need(sources: Iterable[bytes]) -> dict[str, str]:
    """An entry for `inferred`, or none. What this misses is found when the script runs."""
    for source in sources:
        if _HINT.search(source) and (use := next(_uses(source), None)):
            return need_for(use)
    return {}


def need_for(use: str) -> dict[str, str]:
    return {COMPILER: f"a C++ compiler, for {use}"}


def _uses(source: bytes) -> Iterator[str]:
    if (tree := parsed(source)) is None:
        if b"torch.compile" in source:  # the stack's Python may be newer than ours
            yield "torch.compile"
        return
    nodes = list(ast.walk(tree))
    imported = imported_names(nodes)
    calls = {node.func: node for node in nodes if isinstance(node, ast.Call)}
    decorators = {each for node in nodes for each in getattr(node, "decorator_list", ())}
    for node in nodes:
        if isinstance(node, ast.Call) and (program := _program_run_by(node)):
            yield f"its call of {program}"
        if not isinstance(node, ast.Name | ast.Attribute):
            continue
        name, call = dotted(node, imported), calls.get(node)
        parts = name.split(".")
        if name in _ENTRY_POINTS:
            if not (call and _stays_in_python(call, by_position=name != "torch.compile")):
                yield _ENTRY_POINTS[name]
        elif (call or node in decorators) and parts[0] in ("torch", "triton"):
            if not _ONLY_SETTINGS.intersection(parts):
                yield from (_CALLS[part] for part in parts if part in _CALLS)
        elif call and parts[-1] == "compile" and _is_a_modules(call, parts):
            yield "Module.compile"


def _is_a_modules(call: ast.Call, parts: list[str]) -> bool:
    """`re.compile` and Keras's `model.compile` take other arguments."""
    fits = not call.args and all(each.arg in _OPTIONS for each in call.keywords)
    return fits and len(parts) > 1 and not _stays_in_python(call, by_position=False)


def _stays_in_python(call: ast.Call, *, by_position: bool) -> bool:
    named = [each.value for each in call.keywords if each.arg == "backend"]
    return any(
        isinstance(each, ast.Constant) and _PYTHON_BACKENDS.fullmatch(str(each.value))
        for each in [*named, *(call.args[:1] if by_position else ())]
    )


def _program_run_by(call: ast.Call) -> str | None:
    if dotted(call.func, {}).partition(".")[0] not in ("subprocess", "os") or not call.args:
        return None
    command = call.args[0]
    first = command.elts[0] if isinstance(command, ast.List) and command.elts else command
    found = isinstance(first, ast.Constant) and _PROGRAM.fullmatch(str(first.value))
    return found[1] if found else None
