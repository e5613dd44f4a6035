"""Hatch build hook: compiles the GPU layer, and puts the labs and locks into the wheel."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeLayerHook(BuildHookInterface[Any]):
    def _builder(self) -> dict[str, Any]:
        return runpy.run_path(str(Path(self.root, "src/torchrepro/gpus/build.py")))

    def dependencies(self) -> list[str]:
        return [] if self._builder()["is_built"]() else ["ziglang==0.17.1"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        builder = self._builder()
        if not builder["is_built"]():
            builder["compile_libraries"]()
        if version == "editable":
            return
        # The wheel stays py3-none-any: the libraries load inside a stack, never in the host.
        build_data["artifacts"].append("src/torchrepro/gpus/native/built")
        for pattern in ("labs/*/*.*", "docker/locks/*.toml"):
            for path in Path(self.root).glob(pattern):
                relative = path.relative_to(self.root).as_posix()
                build_data["force_include"][str(path)] = f"torchrepro/data/{relative}"
