"""The settings that a script's text gives, where nothing states them."""

from dataclasses import replace

from torchrepro.evidence.records import UNTESTED
from torchrepro.reproducers.reproducer import Reproducer
from torchrepro.settings.settings import Settings
from torchrepro.stacks.catalogue import releases
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.models import Model
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.stack import MATCHING_APEX
from torchrepro.text import count_of


def from_script(script: Reproducer, stated: Settings) -> Settings:
    needs = script.needs
    packages = {*needs.packages} - {*map(requirement_name, stated.packages), *stated.provided}
    named = {model.name for model in stated.models}
    models = [
        Model(name, weights=w, asked_for=False) for name, w in needs.models if name not in named
    ]
    is_count_open = stated.gpus is None and stated.gpu != "none"
    return Settings(
        stack=StackSpec(releases()[-1]),
        apex=MATCHING_APEX if "apex" in script.imports else None,
        gpus=needs.gpus if is_count_open and needs.gpus else None,
        packages=() if "packages" in stated.no_infer else tuple(sorted(packages)),
        weight_variants=needs.weight_variants,
        models=() if "models" in stated.no_infer else tuple(models),
    )


def with_inferences_noted(script: Reproducer, inferred: Settings) -> Reproducer:
    """Each record of the script then says what was worked out for it."""
    noted = dict(script.inferred)
    if inferred.gpus:
        noted["gpus"] = count_of(inferred.gpus, "GPU")
    if inferred.packages:
        noted["packages"] = ", ".join(inferred.packages)
    if inferred.models:
        noted["models"] = ", ".join(f"the model {model.name}" for model in inferred.models)
    return replace(script, inferred=noted)


def inferred_in_words(script: Reproducer) -> dict[str, str]:
    return {name: text for name, text in script.inferred.items() if name != UNTESTED}
