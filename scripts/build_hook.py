"""Hatch build hook: compiles the C, and puts the labs and locks into the wheel."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeLayerHook(BuildHookInterface[Any]):
    def _unbuilt(self) -> list[Any]:
        parts = runpy.run_path(str(Path(self.root, "src/torchrepro/native.py")))["ALL"]
        return [each for each in parts if not each.is_built]

    def dependencies(self) -> list[str]:
        return ["ziglang==0.17.1"] if self._unbuilt() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for each in self._unbuilt():
            each.compile()
        if version == "editable":
            return
        # The wheel stays py3-none-any: the libraries load inside a stack, never in the host.
        build_data["artifacts"].append("src/torchrepro/*/native/built")
        for pattern in ("labs/*/*.*", "docker/locks/*.toml"):
            for path in Path(self.root).glob(pattern):
                relative = path.relative_to(self.root).as_posix()
                build_data["force_include"][str(path)] = f"torchrepro/data/{relative}"
