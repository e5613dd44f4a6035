"""From a release, a package or a model as people write it to the value that it means."""

from collections.abc import Sequence
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchrepro.errors import UsageError
from torchrepro.source.needs import MODEL_NAME
from torchrepro.stacks import catalogue
from torchrepro.stacks.extras import requirement_name
from torchrepro.stacks.models import Model
from torchrepro.stacks.sources.image import ImageSource
from torchrepro.stacks.sources.index import published_build
from torchrepro.stacks.spec import StackSpec


def release_spec(torch: str) -> StackSpec:
    build = catalogue.other_build(torch)
    return StackSpec(published_build(torch, build) if build else catalogue.find_release(torch))


def stack_named_good(good: str, *, beside_an_image: bool) -> StackSpec:
    """A release, a wheel's file or, beside --image, another image."""
    if good.endswith(".whl"):
        return StackSpec(Path(good).resolve())
    try:
        return release_spec(good)
    except UsageError:
        if beside_an_image:
            return StackSpec(ImageSource(good))
        raise


def torch_allowed_by(specifier: str) -> str:
    """An exact pin as it stands, with its build; of a range, the newest release."""
    allowed = SpecifierSet(specifier)
    for clause in allowed:
        if clause.operator in ("==", "===") and "*" not in clause.version:
            version = Version(clause.version)
            return clause.version if len(version.release) > 2 or version.local else f"{version}.0"
    fitting = [each.version for each in catalogue.releases() if allowed.contains(each.version)]
    if not fitting:
        raise UsageError(f"No release of torch meets {specifier}. Choose one with --torch.")
    return fitting[-1]


def requirements_from(packages: Sequence[str]) -> tuple[str, ...]:
    for requirement in packages:
        if requirement.endswith((".txt", ".in", ".toml", ".whl", ".yml", ".yaml")):
            raise UsageError(
                f"--with takes a package, and {requirement} is a file. Give a list of "
                "packages with -r, and a torch wheel with --wheel."
            )
        requirement_name(requirement)
    return tuple(packages)


def models_from(names: Sequence[str]) -> tuple[Model, ...]:
    models = []
    for text in names:
        name, _, revision = text.removeprefix("https://huggingface.co/").partition("@")
        if not MODEL_NAME.fullmatch(name):
            raise UsageError(
                f"{text!r} is not a model's name. Write it like owner/name[@revision]."
            )
        models.append(Model(name, revision or "main"))
    return tuple(models)


def taken_as_pypis(version: str) -> list[str]:
    """A caution, if the version names another build than the one in the catalogue."""
    if not catalogue.other_build(version):
        return []
    release = catalogue.find_release(version)
    return [f"{version} is taken as PyPI's {release.version}, with CUDA {release.cuda}."]
