"""The settings that a script's text and its project give, where nothing states them."""

from contextlib import suppress
from dataclasses import replace

from torchrepro.errors import UsageError
from torchrepro.evidence.records import UNTESTED
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.reproducers.requirements import Requirements
from torchrepro.reproducers.tests import is_run_by_pytest
from torchrepro.settings.listed import torch_pin
from torchrepro.settings.parsing import torch_allowed_by
from torchrepro.settings.settings import Settings
from torchrepro.stacks.catalogue import Release, find_release, releases
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.models import Model
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import MATCHING_APEX
from torchrepro.text import count_of


def from_script(script: Reproducer, stated: Settings) -> Settings:
    needs, declined = script.needs, stated.no_infer
    named = {model.name for model in stated.models}
    models = [
        Model(name, weights=w, asked_for=False) for name, w in needs.models if name not in named
    ]
    gpus = None
    if stated.gpus is None and stated.gpu != "none" and needs.gpus:
        is_the_cpus = "gpus" in declined or (needs.chooses_the_cpu and not stated.gpu)
        gpus = 0 if is_the_cpus else needs.gpus
    pinned = None if "packages" in declined else _declared_release(script.declared)
    return Settings(
        stack=StackSpec(pinned or releases()[-1]),
        apex=MATCHING_APEX if "apex" in script.imports and "packages" not in declined else None,
        gpus=gpus,
        packages=_packages(script, stated, pinned),
        weight_variants=needs.weight_variants,
        models=() if "models" in declined else tuple(models),
        cautions=() if "packages" in declined else tuple(script.declared.cautions),
    )


def _declared_release(declared: Requirements) -> Release | None:
    with suppress(UsageError):
        if pin := torch_pin(declared, None):
            return find_release(torch_allowed_by(pin))
    return None


def _packages(script: Reproducer, stated: Settings, pinned: Release | None) -> tuple[str, ...]:
    """As the project declares them; and by their bare names, those that are only imported."""
    if stated.stack and stated.stack.brings_its_packages:
        return ()
    runs_its_own = not stated.torch_moves and (not stated.stack or stated.stack.torch == pinned)
    declared = script.declared.packages
    declared = declared if pinned and runs_its_own else script.declared.for_another_torch()[0]
    wanted = {*declared, *{*script.needs.packages} - {*map(requirement_name, declared)}}
    if "packages" in stated.no_infer:
        wanted = {"pytest"} if is_run_by_pytest(script) else set()
    given = {*map(requirement_name, stated.packages), *stated.provided}
    return tuple(sorted(each for each in wanted if requirement_name(each) not in given))


def with_inferences_noted(script: Reproducer, inferred: Settings, stated: Settings) -> Reproducer:
    """Each record of the script then says what was worked out for it."""
    noted = dict(script.inferred)
    if inferred.gpus:
        noted["gpus"] = count_of(inferred.gpus, "GPU")
    elif inferred.gpus == 0 and "gpus" not in stated.no_infer:
        noted["gpus"] = "no GPU, since its arguments choose the CPU"
    if inferred.packages:
        noted["packages"] = ", ".join(inferred.packages)
    if inferred.models:
        noted["models"] = ", ".join(f"the model {model.name}" for model in inferred.models)
    is_open = not (stated.stack or stated.torch_moves)
    if is_open and inferred.stack and inferred.stack.torch != releases()[-1]:
        noted["torch"] = f"torch {inferred.stack.title}, as the project declares"
    return replace(script, inferred=noted)


def inferred_in_words(script: Reproducer) -> dict[str, str]:
    return {name: text for name, text in script.inferred.items() if name != UNTESTED}
