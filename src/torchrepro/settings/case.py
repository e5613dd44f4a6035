"""A script with its settings merged: all that is needed to establish its bug."""

from dataclasses import dataclass, replace

from torchrepro.errors import UsageError
from torchrepro.gpus.modes import DEFAULT_MEMORY, GpuRequest
from torchrepro.issues.issue import Candidate, Issue
from torchrepro.probing.request import Request
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.requirements import Requirements
from torchrepro.settings.inferred import from_script, with_inferences_noted
from torchrepro.settings.listed import from_requirements
from torchrepro.settings.parsing import stack_named_good
from torchrepro.settings.settings import USERS_OWN, Layers, Settings, merge
from torchrepro.stacks.allowance import DEFAULT_LIMIT
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.spec import StackSpec
from torchrepro.verdicts.signatures import Signature
from torchrepro.verdicts.symptoms.error import ErrorSymptom
from torchrepro.verdicts.symptoms.tokens import DEFAULT_TOLERANCE


@dataclass(frozen=True)
class Case:
    name: str  # of the files that are written about it
    settings: Settings
    request: Request  # on the stack that is to be tested
    good: StackSpec | None = None  # a search finds its own on its axis
    issue: Issue | None = None
    is_given_as_bad: bool = False  # so a failure there is the bug, and no other release stands in
    label: str = ""  # of each side, where its torch does not name it
    good_label: str = ""
    newest: Release | None = None  # the last that a bug report is tried on or compared with
    oldest: Release | None = None
    requests: tuple[Request, ...] = ()  # one for each of a bug report's candidates, as merged

    @property
    def needs_comparing(self) -> bool:
        return self.good is not None or self.settings.symptom == "hang"

    @property
    def repeat(self) -> int:
        return self.settings.repeat or 1

    @property
    def tolerance(self) -> float:
        return DEFAULT_TOLERANCE if self.settings.tolerance is None else self.settings.tolerance

    def with_request(self, request: Request) -> "Case":
        return replace(self, request=request)

    def request_for(self, candidate: Candidate) -> Request:
        """With what a search has since done to the first one's stack and GPUs."""
        own, now = self._merged(candidate), self.request
        gpus = replace(own.gpus, mode=now.gpus.mode if own.gpus.count else own.gpus.mode)
        stack = self.with_packages_of(candidate, now.stack)
        return replace(own, stack=stack, gpus=replace(gpus, compute=now.gpus.compute))

    def with_packages_of(self, candidate: Candidate, stack: StackSpec) -> StackSpec:
        """In place of the first candidate's."""
        first, own = self.requests[0].stack, self._merged(candidate).stack
        gone = [each for each in first.extras if each not in own.extras]
        kept = [each for each in stack.extras if each not in gone]
        added = (e for e in own.extras if requirement_name(e) not in map(requirement_name, kept))
        apex = own.apex if stack.apex == first.apex else stack.apex
        return replace(stack, extras=(*kept, *added), models=own.models, apex=apex)

    def _merged(self, candidate: Candidate) -> Request:
        assert self.issue
        return self.requests[self.issue.candidates.index(candidate)]

    def check(self, *, sides_must_differ: bool = True) -> None:
        """Raises UsageError unless the symptom can be looked for with what was given."""
        settings, good, symptom = self.settings, self.good, self.settings.symptom
        if settings.match and symptom not in (None, "error"):
            words = f"{settings.as_written('match')} gives an error's words"
            raise UsageError(f"{words}, and the symptom is said to be {symptom}. Drop one.")
        if symptom in ("output", "time", "memory") and good is None:
            flag = "--good" if settings.is_set_by_user("symptom") else 'good = "VERSION"'
            raise UsageError(f"The {symptom} is judged against a release that works. Add {flag}.")
        is_same = good and (good.torch, self.good_label) == (self.request.stack.torch, self.label)
        if good and is_same and sides_must_differ:
            raise UsageError(
                f"The good and the bad side are the same release, {self.label or good.title}. "
                f"Give {settings.as_written('good')} one without the bug."
            )


def case_of(name: str, script: Reproducer, layers: Layers, found: Requirements) -> Case:
    """Adds the layers that depend on the others: `found`, and what is inferred from the script."""
    flags = layers.get("flags", Settings())
    settings, noted = _completed(script, {**layers, "listed": from_requirements(found, flags)})
    if settings.is_set_by_user("tolerance") and not (settings.good or settings.releases):
        raise UsageError("--tolerance is for comparing with a release that works. Add --good.")
    words = tuple(map(script.without_secrets, settings.match or ()))
    symptom, ignore_values = ErrorSymptom(Signature(words)), settings.ignore_values
    request = Request(noted, stack_of(settings), gpus_of(settings), symptom, bool(ignore_values))
    if not settings.good or settings.searching:
        return Case(name, settings, request)
    good = stack_named_good(settings.good, beside_an_image=bool(request.stack.image))
    lifted = Settings(packages=tuple(found.for_another_torch()[0]))
    on_good: Layers = {**layers, "listed": lifted, "flags": replace(flags, stack=good)}
    return Case(name, settings, request, stack_of(_completed(script, on_good)[0]))


def invocation_of(settings: Settings) -> Invocation:
    return Invocation(
        args=settings.args or (),
        provided=settings.provided,
        env=settings.env,
        include=settings.include,
        mount=settings.mount,
        processes=settings.nproc_per_node,
        gpus=settings.gpus,
        no_infer=settings.no_infer,
    )


def stack_of(settings: Settings) -> StackSpec:
    assert settings.stack
    is_replaced = "apex" in settings.provided and not settings.is_set_by_user("apex")
    return replace(
        settings.stack,
        apex=(None if is_replaced else settings.apex) or settings.stack.apex,
        extras=settings.packages,
        overlays=settings.overlays,
        python=settings.python,
        models=tuple(
            replace(each, variants=settings.weight_variants or ("",)) for each in settings.models
        ),
        named=settings.named_packages,
        guessed=settings.guessed_packages or (),
        max_download=DEFAULT_LIMIT if settings.max_download is None else settings.max_download,
        full=bool(settings.full_stack),
    )


def gpus_of(settings: Settings) -> GpuRequest:
    return GpuRequest(
        count=settings.gpus or 0,
        mode=settings.gpu or ("virtual" if settings.capability else None),
        order=settings.address_order or "descending",
        memory=settings.gpu_memory or DEFAULT_MEMORY,
        cards=settings.cards,
        needs_card=bool(settings.needs_card),
        declined=settings.gpus == 0 or settings.gpu == "none",
        inferred=bool(settings.gpus) and settings.origins.get("gpus") == "inferred",
        compute=not settings.no_compute,
        capability=settings.capability or "",
    )


def require_gpu_count(settings: Settings) -> None:
    if not settings.gpus and settings.gpu not in (None, "none"):
        raise UsageError(f"--gpu {settings.gpu} needs a number of devices. Add --gpus 2, say.")


def _completed(script: Reproducer, layers: Layers) -> tuple[Settings, Reproducer]:
    stated = merge(layers)
    if stated.stack and stated.stack.brings_its_packages:
        stated = merge(layers := _with_only_the_users_packages(layers))
    inferred = from_script(script, stated)
    stating = (layer for origin, layer in layers.items() if origin != "issue")
    named = [requirement_name(each) for layer in stating for each in layer.packages]
    inferred = replace(
        inferred,
        guessed_packages=inferred.packages,
        named_packages=(
            *named,
            *filter(None, [stated.package and requirement_name(stated.package)]),
        ),
    )
    return merge({**layers, "inferred": inferred}), with_inferences_noted(script, inferred, stated)


def _with_only_the_users_packages(layers: Layers) -> Layers:
    """The host and an image bring their own packages, and there may be no network."""
    kept = {o: each if o in USERS_OWN else replace(each, packages=()) for o, each in layers.items()}
    remaining = merge(kept).packages
    dropped = ", ".join(each for each in merge(layers).packages if each not in remaining)
    said = [f"This stack brings its own packages, so {dropped} is not added."] if dropped else []
    flags = kept["flags"]
    return kept | {"flags": replace(flags, cautions=(*flags.cautions, *said))}
