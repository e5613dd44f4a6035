"""A self-contained image of a stack, built from the store."""

import os
import tarfile
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torchrepro.errors import UnavailableError
from torchrepro.runners import base_image, engine
from torchrepro.stacks.conda import IMAGE_PREFIX
from torchrepro.stacks.export import export
from torchrepro.stacks.spec import StackSpec
from torchrepro.stacks.store import Store
from torchrepro.text import one_line

_DOCKERFILE = """\
FROM {base}
COPY python {prefix}
ENV PATH={prefix}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
CMD ["python"]
"""


def build_image(spec: StackSpec, tag: str, store: Store) -> str:
    client, name = engine.connect(), f"torchrepro:{tag}"
    base, _ = base_image.find_base_image(client, store)
    with store.scratch() as context:
        export(spec, store, context)
        (context / "Dockerfile").write_text(_DOCKERFILE.format(base=base, prefix=IMAGE_PREFIX))
        with engine.engine_errors(f"building {name}"), store.progress.task(f"Building {name}"):
            steps = client.api.build(
                fileobj=_tar_stream(context),  # type: ignore[arg-type]
                custom_context=True,
                tag=name,
                platform=engine.PLATFORM,
                forcerm=True,
                decode=True,
                use_config_proxy=False,
                timeout=3600,
            )
            if failure := next((step["error"] for step in steps if "error" in step), None):
                raise UnavailableError(
                    f"{name} could not be built: {one_line(failure)}. Check the engine's disk."
                )
    return name


def _tar_stream(folder: Path) -> Iterator[bytes]:
    """Gigabytes, so neither held in memory nor written to disk once more."""
    reader, writer = os.pipe()

    def pack() -> None:
        with (
            suppress(BrokenPipeError),
            os.fdopen(writer, "wb") as pipe,
            tarfile.open(fileobj=pipe, mode="w|", bufsize=1 << 16) as archive,
        ):
            archive.add(folder, ".")

    threading.Thread(target=pack, daemon=True).start()
    with os.fdopen(reader, "rb") as pipe:
        yield from iter(lambda: pipe.read(1 << 20), b"")
