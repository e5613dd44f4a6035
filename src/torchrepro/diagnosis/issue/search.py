"""In which order a report's scripts, releases and set-ups are tried."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchrepro.diagnosis.issue import setups
from torchrepro.diagnosis.issue.trials import MOST_PROBES, Trial, Trials
from torchrepro.issues import complaints
from torchrepro.settings.from_issue import on_release
from torchrepro.stacks.catalogue import Release
from torchrepro.verdicts.doubts import DUE_TO_THE_GPU_MODE

_IS_FLAKY = re.compile(
    r"sometimes|occasional|intermittent|flaky|randomly|sporadic"
    r"|(few|couple( of)?|several) (tries|runs)",
    re.IGNORECASE,
)
_FIRST_RELEASES = 2  # before other scripts are tried


def search(trials: Trials, releases: Sequence[Release | None]) -> Iterator[Trial]:
    """For as long as its caller asks and the budget lasts. None is the stack that the case has."""
    case, issue, first = trials.case, trials.issue, len(trials.made)
    candidates = [each for each in issue.candidates if issue.can_be_run(each)]

    def on(release: Release | None, index: int) -> Iterator[Trial]:
        request = case.request_for(candidates[index])
        if release:
            request = request.on(on_release(request, release, python=case.settings.python))
        yield from trials.of(candidates[index], request)
        if on_the_cpu := _on_the_cpu(trials):
            yield on_the_cpu

    def best() -> Trial:
        return max(trials.made[first:] or trials.made, key=lambda each: each.progress)

    for release in releases[:_FIRST_RELEASES]:
        yield from on(release, 0)
    for index in range(1, len(candidates)):
        if best().found.record:  # otherwise the stack cannot be had
            torch = best().request.stack.torch
            yield from on(torch if releases[0] and isinstance(torch, Release) else None, index)
    for release in releases[_FIRST_RELEASES:]:
        if release and not _is_too_old(release, trials.made[first:]):
            yield from on(release, candidates.index(best().candidate))
    nearest = best()
    if nearest.found.record and (
        closer := setups.as_on_the_authors_machine(nearest.request, case, issue)
    ):
        trials.prober.progress.note(f"Trying again with {closer[1]}.")
        for each in trials.of(nearest.candidate, closer[0]):
            yield replace(each, found=each.found.remarking(f"It showed only with {closer[1]}."))
    if nearest.found.record and any(map(_IS_FLAKY.search, complaints.facts_in(issue.excerpts))):
        for runs in range(case.repeat + 1, MOST_PROBES + 1):
            yield from filter(None, [trials.once(nearest.candidate, nearest.request, repeat=runs)])


def _on_the_cpu(trials: Trials) -> Trial | None:
    """For a script that can do without GPUs. The CPU can show a bug, and cannot clear it."""
    last = trials.made[-1]
    request = last.request
    is_optional = request.gpus.inferred and request.script.needs.can_do_without_gpus
    is_in_doubt = last.found.judgement.is_doubted(DUE_TO_THE_GPU_MODE) or not last.match
    if not (request.gpus.count and is_optional and is_in_doubt) or trials.case.settings.gpu:
        return None
    found = trials.once(last.candidate, request.without_gpus())
    remark = "Virtual GPUs gave no verdict, so this is the script's CPU path."
    return found and replace(found, found=found.found.remarking(remark))


def _is_too_old(release: Release, made: Sequence[Trial]) -> bool:
    """A later one lacked a name that the script uses, and one later still had it."""
    ran = [(e.request.stack.torch, e.progress) for e in made if e.found.record]
    dates = [(torch.date, progress) for torch, progress in ran if isinstance(torch, Release)]
    newest_to_run = max((date for date, progress in dates if progress > 1), default=release.date)
    return any(release.date < date < newest_to_run for date, progress in dates if progress == 1)
