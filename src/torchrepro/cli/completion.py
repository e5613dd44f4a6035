"""What the shell offers for each kind of word. The imports wait for a key press."""


def labs() -> list[str]:
    from torchrepro.labs.lab import lab_folders

    return list(lab_folders())


def stacks() -> list[str]:
    from torchrepro.stacks.catalogue import NAMED_STACKS

    return list(NAMED_STACKS)


def versions() -> list[str]:
    from torchrepro.stacks.catalogue import releases

    return [release.version for release in releases()]
