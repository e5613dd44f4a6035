"""A history at an address: fetched into the store, with blobs only as they are read."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from torchrepro.commits.repository import Repository, run_git
from torchrepro.credentials import without_credentials
from torchrepro.errors import UnavailableError
from torchrepro.files import digest, locked
from torchrepro.stacks.store import Store

_NO_SUCH_NAME = re.compile("not our ref|couldn't find remote ref|unadvertised object")
_ROOM = 1_000_000_000
_SIZE = (
    "PyTorch's is about 80 MB up to torch 1.11, and larger for later releases. It is fetched once; "
    "--history takes your own checkout instead, or none."
)
_SETTINGS = (
    *("http.lowSpeedLimit=1000", "http.lowSpeedTime=60", "gc.auto=0", "maintenance.auto=false"),
    *("remote.origin.promisor=true", "remote.origin.partialCloneFilter=blob:none"),
)


class FetchedRepository(Repository):
    def __init__(self, address: str, store: Store) -> None:
        super().__init__(store.histories / digest(without_credentials(address)))
        self._address, self._store = address, store
        self._has_said_its_size = False
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            run_git(self.folder, "init", "--quiet", "--bare", "--template=")

    def find(self, names: Sequence[str]) -> str:
        """Each gets a name of ours once all of it has come, so that half a fetch is none."""
        kept = [f"refs/builds/{digest(name)}" for name in names]
        if found := self._first_present(kept):
            return found
        self._store.require_space(_ROOM, "The history")
        shown = without_credentials(self._address)
        if not self._has_said_its_size:
            self._has_said_its_size = True
            self._store.progress.note(
                f"Fetching the history at {shown}, without its files. {_SIZE}"
            )
        for name, ours in zip(names, kept, strict=True):
            try:
                self._fetch("Fetching commits", [f"+{name}:{ours}"])
                return super().find([ours])
            except UnavailableError as error:
                if not _NO_SUCH_NAME.search(failure := str(error)):
                    break
        raise UnavailableError(
            f"The history at {shown} could not be fetched; {failure} Give --history a checkout."
        )

    def with_blobs(self, blobs: set[str]) -> set[str]:
        if lacking := blobs - super().with_blobs(blobs):
            try:
                self._fetch(f"Fetching {len(lacking)} files", sorted(lacking), "noop")
            except UnavailableError as error:
                raise UnavailableError(
                    f"Files of the history could not be fetched; {error}"
                ) from None
        return blobs

    def _fetch(self, title: str, wanted: Sequence[str], negotiation: str = "consecutive") -> None:
        # The address may hold a token, so it is in no file and no command line.
        settings = [
            *(each.partition("=")[::2] for each in _SETTINGS),
            ("fetch.negotiationAlgorithm", negotiation),
            ("remote.origin.url", self._address),
        ]
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)  # the user's own stay
        variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(first + len(settings))}
        for index, (key, value) in enumerate(settings, first):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        with locked(self.folder), self._store.progress.spinner(title):
            fetch = ("fetch", *options, "--filter=blob:none", "--stdin", "origin")
            run_git(self.folder, *fetch, given="\n".join(wanted), **variables)


def open_repository(place: Path | str, store: Store) -> Repository:
    return Repository(place) if isinstance(place, Path) else FetchedRepository(place, store)
