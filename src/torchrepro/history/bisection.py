"""Searching an axis for a bug's edges, with real probes."""

from torchrepro.diagnosis.diagnosis import Diagnosis
from torchrepro.history.history import History
from torchrepro.history.walking import Walk, walk
from torchrepro.probing.one_gpu_mode import in_one_gpu_mode
from torchrepro.probing.prober import Prober
from torchrepro.search.edges import Search
from torchrepro.text import one_line


def bisect(
    prober: Prober,
    history: History,
    search: Search,
    good: int | None = None,
    found: Diagnosis | None = None,
) -> None:
    """Fills the history in, so that a caller whose time runs out keeps what was probed."""
    progress, axis = prober.store.progress, history.axis
    history.request = in_one_gpu_mode(prober, history.request, axis.stacks)
    made = found.runs if found and found.record and not found.was_compared else ()
    for index in range(len(axis.points)):
        request = history.request_at(index)
        stored = prober.recall(request)
        is_diagnosed = found is not None and found.request == request and len(made) >= len(stored)
        for result in made if is_diagnosed else stored:
            history.add(index, result)
    if known := sum(all(each.reused for each in runs) for runs in history.results.values()):
        progress.note(f"Stored evidence covers {known} of {len(axis.points)} {axis.unit}s.")
    if good is not None and good not in history.results:
        history.add(good, prober.run(history.request_at(good)))
    for _, index in walk(prober, [Walk(history, search)]):
        *earlier, last = history.results[index]
        again = f" (run {len(earlier) + 1})" if earlier else ""
        why = f": {one_line(last.judgement.reason, 400)}" if last.judgement.doubt else ""
        progress.note(
            f"  {axis.package} {history.label(index):<11} {last.judgement.verdict}{again}{why}"
        )
