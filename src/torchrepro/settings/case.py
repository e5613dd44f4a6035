"""A script with its settings merged: all that is needed to establish its bug."""

from dataclasses import dataclass, replace

from torchrepro.errors import UsageError
from torchrepro.gpus.modes import DEFAULT_MEMORY, GpuRequest
from torchrepro.issues.issue import Issue
from torchrepro.probing.request import Request
from torchrepro.reproducers.reproducer import Invocation, Reproducer
from torchrepro.reproducers.requirements import Requirements
from torchrepro.settings.inferred import from_script, with_inferences_noted
from torchrepro.settings.listed import from_requirements
from torchrepro.settings.parsing import stack_named_good
from torchrepro.settings.settings import Layers, Origin, Settings, merge
from torchrepro.stacks.catalogue import Release
from torchrepro.stacks.stack import StackSpec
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

    @property
    def needs_comparing(self) -> bool:
        return self.good is not None or self.settings.symptom == "hang"

    @property
    def repeat(self) -> int:
        return self.settings.repeat or 1

    @property
    def tolerance(self) -> float:
        return DEFAULT_TOLERANCE if self.settings.tolerance is None else self.settings.tolerance

    def asking(self, request: Request) -> "Case":
        return replace(self, request=request)

    def check_symptom(self) -> None:
        """Raises UsageError unless the symptom can be looked for with what was given."""
        symptom, in_a_lab = self.settings.symptom, self._is_from_a_lab("symptom")
        if self.settings.match and symptom not in (None, "error"):
            words = "`match`" if self._is_from_a_lab("match") else "--match"
            other = "it looks for" if in_a_lab else "--symptom says"
            raise UsageError(f"{words} gives an error's words, and {other} {symptom}. Drop one.")
        if symptom in ("output", "time", "memory") and self.good is None:
            cure = 'Add one, as in good = "1.4".' if in_a_lab else "Name one with --good."
            raise UsageError(f"The {symptom} is judged against a release that works. {cure}")

    def check_sides(self) -> None:
        """Raises UsageError if the good side is the very one that is to be tested."""
        good, is_same_label = self.good, self.label == self.good_label
        if good is None or good.torch != self.request.stack.torch or not is_same_label:
            return
        if self.label:
            same = "the same" if self.settings.other_axes else "the same release"
            raise UsageError(f"--good and --bad are {same}, {self.label}. Give two.")
        if self._is_from_a_lab("good"):
            raise UsageError("`good` and `torch` are the same release. Give two.")
        raise UsageError(
            f"{good.title} is both the one to test and the good one. Give --torch the release "
            "with the bug, and --good one without."
        )

    def _is_from_a_lab(self, name: str) -> bool:
        return self.settings.origins.get(name) in ("lab", "experiment")


def case_of(name: str, script: Reproducer, layers: Layers, found: Requirements) -> Case:
    """Adds the layers that depend on the others: `found`, and what is inferred from the script."""
    flags = layers.get("flags", Settings())
    settings, noted = _completed(script, {**layers, "listed": from_requirements(found, flags)})
    if (
        settings.tolerance is not None
        and settings.is_the_callers("tolerance")
        and not settings.good
    ):
        raise UsageError("--tolerance is for comparing with a release that works. Add --good.")
    symptom = ErrorSymptom(Signature(settings.match or ()))
    request = Request(
        noted, stack_of(settings), gpus_of(settings), symptom, bool(settings.ignore_values)
    )
    if not settings.good or settings.searching:
        return Case(name, settings, request)
    good = stack_named_good(settings.good, beside_an_image=bool(request.stack.image))
    lifted = Settings(packages=tuple(found.for_another_torch()[0]))
    on_good, _ = _completed(
        script, {**layers, "listed": lifted, "flags": replace(flags, stack=good)}
    )
    return Case(name, settings, request, stack_of(on_good))


def invocation_of(settings: Settings) -> Invocation:
    return Invocation(
        args=settings.args or (),
        provided=settings.provided,
        env=settings.env,
        include=settings.include,
        mount=settings.mount,
        processes=settings.nproc_per_node,
        gpus=settings.gpus,
    )


def stack_of(settings: Settings) -> StackSpec:
    assert settings.stack
    is_replaced = "apex" in settings.provided and not settings.is_the_callers("apex")
    return replace(
        settings.stack,
        apex=(None if is_replaced else settings.apex) or settings.stack.apex,
        extras=settings.packages,
        overlays=settings.overlays,
        python=settings.python,
        models=settings.models,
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
        inferred=settings.origins.get("gpus") == "inferred",
        compute=not settings.no_compute,
        capability=settings.capability or "",
    )


def require_gpu_count(settings: Settings) -> None:
    if not settings.gpus and settings.gpu not in (None, "none"):
        raise UsageError(f"--gpu {settings.gpu} needs a number of devices. Add --gpus 2, say.")


def _completed(script: Reproducer, layers: Layers) -> tuple[Settings, Reproducer]:
    stated = merge(layers)
    if stated.stack and (stated.stack.is_the_hosts or stated.stack.image):
        stated = merge(layers := _with_only_the_callers_packages(layers))
    inferred = from_script(script, stated)
    return merge({**layers, "inferred": inferred}), with_inferences_noted(script, inferred, stated)


def _with_only_the_callers_packages(layers: Layers) -> Layers:
    """The host and an image bring their own packages, and there may be no network."""
    kept: dict[Origin, Settings] = {
        origin: layer if origin in ("listed", "flags") else replace(layer, packages=())
        for origin, layer in layers.items()
    }
    dropped = [each for each in merge(layers).packages if each not in merge(kept).packages]
    said = [f"This stack brings its own packages, so {', '.join(dropped)} is not added."]
    flags = kept["flags"]
    cautions = (*flags.cautions, *(said if dropped else ()))
    return kept | {
        "flags": replace(flags, no_infer=(*flags.no_infer, "packages"), cautions=cautions)
    }
