"""The Hugging Face hub's client, in a process of its own.

It takes its proxy and CA only from variables, and its settings hold for a whole process.
"""

import json
import sys
from collections.abc import Callable, Sequence
from typing import Any


def look_up(name: str, revision: str, unwanted: Sequence[str]) -> dict[str, Any]:
    """Without the files that have an `unwanted` ending."""
    from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_url

    info = HfApi().model_info(name, revision=revision, files_metadata=True)
    files = [each for each in info.siblings or () if not each.rfilename.endswith(tuple(unwanted))]
    sizes = {file.rfilename: file.size for file in files}
    for file in (file for file, size in sizes.items() if size is None):  # mirrors list no sizes
        sizes[file] = get_hf_file_metadata(hf_hub_url(name, file, revision=info.sha)).size or 0
    return {"name": name, "commit": str(info.sha), "sizes": sizes}


def download(name: str, commit: str, files: Sequence[str], folder: str) -> None:
    from huggingface_hub import hf_hub_download

    for file in files:
        hf_hub_download(name, file, revision=commit, cache_dir=folder)


if __name__ == "__main__":
    calls: dict[str, Callable[..., object]] = {"look_up": look_up, "download": download}
    try:
        print(json.dumps(calls[sys.argv[1]](*json.loads(sys.argv[2]))))
    except Exception as error:  # the client's errors share no narrower base class
        print(error)
        sys.exit(1)
