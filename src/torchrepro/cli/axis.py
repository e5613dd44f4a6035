"""Which axis the options of `bisect` and `explain` mean."""

from dataclasses import replace

from torchrepro.cli import context
from torchrepro.cli.context import Subject
from torchrepro.cli.options import AxisOptions
from torchrepro.errors import UsageError
from torchrepro.stacks.axes import Axis, commit_axis, package_axis, torch_axis
from torchrepro.stacks.checkouts import parse_source


def subject_and_axis(
    options: AxisOptions, target: str, args: list[str], first: str | None, last: str | None
) -> tuple[Subject, Axis]:
    """A --source with no commit, or --package, is what moves. Otherwise torch is."""
    sources = {text: parse_source(text) for text in options.source or ()}
    moving = [checkout for checkout in sources.values() if checkout.revision is None]
    if len(moving) + bool(options.package) > 1:
        raise UsageError("Only one thing can be bisected. Pin the others, as in NAME=PATH@COMMIT.")
    fixed = replace(options, source=[text for text, each in sources.items() if each.revision])
    names = [checkout.package for checkout in moving] + [(options.package or "").replace("-", "_")]
    subject = context.subject_from(fixed, target, args, provided=names, variant=options.variant)
    base = subject.probe.stack
    if not moving and not options.package:
        if subject.overrides.stack:
            raise UsageError(
                "torch is what is being searched, so it cannot be fixed too. Drop --torch, "
                "--stack or --wheel, or add --package or --source."
            )
        return subject, torch_axis(base, first, last)
    if moving:
        return subject, commit_axis(base, moving[0], first, last)
    assert options.package
    return subject, package_axis(base, options.package, first, last)
