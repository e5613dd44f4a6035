"""How every command reads its words, and lays out its help."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from torchrepro.errors import UsageError

ARGUMENTS = "torchrepro.arguments"  # in a context's `meta`: how many words follow `--`

_EXAMPLES = {
    "run": ("run bug.py --torch 2.4 --match 'words of the error'", "run - --json < try_this.py"),
    "matrix": ("matrix tests --torch 2.4,2.8", "matrix train.py --from 2.6 --to 2.8 -- --epochs 1"),
    "bisect": ("bisect bug.py --bad 2.4",),
    "explain": ("explain bug.py --good 2.3.1 --bad 2.4.0",),
    "shrink": ("shrink bug.py --torch 2.4",),
    "triage": ("triage report.md",),
    "check": ("check --torch 2.8 --junit junit.xml",),
    "new": ("new my-bug --from bug.py --torch 2.4",),
    "report": ("report --out docs/bugs",),
    "shell": ("shell 2.4 --gpus 2",),
}
_COMMON = {
    "run": "--torch --match --good --with --gpus --verbose --keep --json --dry-run",
    "matrix": "--torch --from --to --junit --module --with --json --dry-run",
    "bisect": "--bad --good --match --from --to --explain --json --dry-run",
    "explain": "--good --bad --match --history --json --dry-run",
    "shrink": "--torch --match --good --minutes --json --dry-run",
    "triage": "--script --from --to --minutes --paste --json --dry-run",
    "check": "--torch --junit --json --dry-run",
    "new": "--from --torch --match",
    "shell": "--torch --gpus --with",
}
_GROUPS = {
    "The bug": "--match --good --bad --symptom --tolerance --ignore-values --repeat",
    "The script": "--module --env --include --mount --nproc-per-node --no-infer",
    "The stack": "--torch --stack --wheel --image --python --with --requirements --model --apex "
    "--source --full-stack --max-download",
    "GPUs": "--gpus --gpu --cards --gpu-memory --capability --no-compute --address-order",
    "The search": "--from --to --all --package --images --wheels --nightly --budget --history",
    "Labs and bug reports": "--only --timeline --allow-missing --variant --script --date",
    "Running": "--runner --timeout --jobs --cluster --fresh",
    "Output": "--out --json --paste --verbose --help",
}


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A flag that takes one value is refused a second, since one of them would be ignored."""
        ctx.meta[ARGUMENTS] = len(args) - args.index("--") - 1 if "--" in args else 0
        if not ctx.resilient_parsing:
            _, _, given = self.make_parser(ctx).parse_args(args=[*args])
            for flag, times in Counter(each for each in given if _takes_one_value(each)).items():
                if times > 1:
                    raise UsageError(_given_twice(flag.opts[-1]))
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        pieces = super().collect_usage_pieces(ctx)
        return [each.replace("[TARGET]...", "TARGET... [-- ARGS]") for each in pieces]

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        super().format_help_text(ctx, formatter)
        if examples := _EXAMPLES.get(self.name or ""):
            with formatter.section("Example"):
                formatter.write("".join(f"  torchrepro {each}\n" for each in examples))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        if (self.name or "") not in _COMMON:
            return super().format_options(ctx, formatter)
        params = self.get_params(ctx)
        flags = {each.opts[-1]: each for each in params if each.param_type_name == "option"}
        arguments: list[Any] = [each for each in params if each.param_type_name == "argument"]
        with formatter.section("Arguments"):
            formatter.write_dl([(e.metavar or e.name.upper(), e.help) for e in arguments])
        sections = {}
        for title, names in {"Common options": _COMMON[self.name or ""], **_GROUPS}.items():
            sections[title] = [flags.pop(name) for name in names.split() if name in flags]
        for title, shown in {**sections, "Other options": [*flags.values()]}.items():
            if rows := [*filter(None, (each.get_help_record(ctx) for each in shown))]:
                with formatter.section(title):
                    formatter.write_dl(rows)
        return None


def _takes_one_value(param: Any) -> bool:
    return param.param_type_name == "option" and not (param.multiple or param.is_flag)


def _given_twice(flag: str) -> str:
    several = " To run several releases, use `torchrepro matrix --torch A,B`." * (flag == "--torch")
    return f"{flag} is given more than once, and takes one value. Give it once.{several}"
