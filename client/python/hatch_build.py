"""Generates the gRPC stubs from proto/ whenever the package is built, so that they cannot fall behind it."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from grpc_tools import protoc
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CONTRACT = "hopsum/v1/hash.proto"


def generate_stubs(protos: Path, into: Path) -> None:
    outputs = [f"--{kind}_out={into}" for kind in ("python", "pyi", "grpc_python")]
    if protoc.main(["protoc", f"--proto_path={protos}", *outputs, CONTRACT]) != 0:
        raise RuntimeError(f"protoc could not compile {protos / CONTRACT}")
    (into / "hopsum/v1/__init__.py").touch()


class StubsHook(BuildHookInterface):  # type: ignore[type-arg]
    _scratch: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # A source distribution carries its own copies of what a checkout keeps two folders up.
        top = root if (root / "proto").is_dir() else root.parent.parent
        if not (top / "proto" / CONTRACT).is_file():
            raise RuntimeError(f"proto/{CONTRACT} is missing: build from a whole checkout or a source distribution")

        included = build_data["force_include"]
        if self.target_name == "sdist":
            included.update({str(top / name): name for name in (f"proto/{CONTRACT}", "LICENSE")})
        elif version == "editable":
            generate_stubs(top / "proto", root / "src")
        else:
            self._scratch = tempfile.mkdtemp()
            generate_stubs(top / "proto", Path(self._scratch))
            included[f"{self._scratch}/hopsum/v1"] = "hopsum/v1"
            included[str(top / "LICENSE")] = "hopsum/LICENSE"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch)
