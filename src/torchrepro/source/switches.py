"""The values that a script's own switches will have: its constants, and its options' defaults."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from torchrepro.source.syntax import called, text_of

_CHOOSES_THE_CPU = re.compile(
    r"(?:^| )(?:[-\w.]*(?:device|accelerator)[= ]cpu"
    r"|--(?:use[-_])?cpu|--no[-_](?:cuda|accel))(?: |$)"
)


def chooses_the_cpu(args: Sequence[str]) -> bool:
    line = " ".join(args)
    return bool(_CHOOSES_THE_CPU.search(line)) and not re.search("[= ]cuda", line)


def switches_of(tree: ast.Module, args: Sequence[str], settings: str) -> dict[str, object]:
    """By `name` or `args.name`. `settings` is the text of the files that the arguments name."""
    bindings = Counter(_bound(tree))
    constants = {name: value for name, value in _constants(tree) if bindings[name] == 1}
    found = {name: v for name, v in constants.items() if not re.search(rf"\b{name}\b", settings)}
    for name, _, value in (arg.lstrip("-").partition("=") for arg in args):
        found.pop(name := name.replace("-", "_"), None)
        if name in constants and value:
            found[name] = value
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                found[name] = ast.literal_eval(value)
    for holder in (each for each in _parsed_arguments(tree) if bindings[each] == 1):
        options = _options_left_alone(tree, args)
        found |= {f"{holder}.{name}": v for name, v in options if not bindings[f"{holder}.{name}"]}
    return found


def _bound(tree: ast.Module) -> Iterator[str]:
    """Each name as often as it is given a value, in any scope."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            yield ast.unparse(node)
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.asname or node.name


def _constants(tree: ast.Module) -> Iterator[tuple[str, object]]:
    for node in tree.body:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=value)):
                yield name, value


def _parsed_arguments(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Assign(
                targets=[ast.Name(id=name)],
                value=ast.Call(func=ast.Attribute(attr="parse_args"), args=[], keywords=[]),
            ):
                yield name


def _options_left_alone(tree: ast.Module, args: Sequence[str]) -> Iterator[tuple[str, object]]:
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    if {*map(called, calls)} & {"set_defaults", "setattr", "vars"} or "argv" in ast.dump(tree):
        return
    options = [each for each in calls if called(each) == "add_argument"]
    if any(keyword.arg in ("dest", None) for each in options for keyword in each.keywords):
        return
    given = [arg.partition("=")[0] for arg in args if arg.startswith("-")]
    for option in options:
        spellings, said = [*map(text_of, option.args)], {k.arg: k.value for k in option.keywords}
        name = next((each[2:] for each in spellings if each.startswith("--")), "")
        # argparse takes a beginning of a name, and several letters after one hyphen.
        if not name or any(
            each.startswith(word)
            or word == f"--no-{name}"
            or (word[1:2] != "-" and each[1:] in word)
            for each in spellings
            for word in given
        ):
            continue
        implied = {"store_true": False, "store_false": True}.get(
            text_of(said.get("action", option))
        )
        default = said.get("default", ast.Constant(implied))
        is_converted = text_of(default) and "type" in said and ast.unparse(said["type"]) != "str"
        if isinstance(default, ast.Constant) and not is_converted:
            yield name.replace("-", "_"), default.value
