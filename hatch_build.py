"""Compiles the optional kernels. Without a compiler, the package is pure Python."""

from __future__ import annotations

import os
import shlex
import subprocess
import sysconfig
import tempfile
import zlib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "modelarchive/tensors"


class Kernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        source = Path(self.root, "src", PACKAGE, "kernels.c")
        name = f"kernels.{zlib.crc32(source.read_bytes()):08x}.so"
        # Several environments may share a checkout, so its library is replaced in one step.
        is_editable = version == "editable"
        self._scratch = tempfile.TemporaryDirectory(dir=source.parent if is_editable else None)
        built = Path(self._scratch.name, name)
        compiler = shlex.split(os.environ.get("CC", "cc"))
        try:
            subprocess.run([*compiler, "-O3", "-shared", "-fPIC", "-o", built, source], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The kernels were not compiled, so NumPy stands in: {error}")
            return
        if is_editable:
            built.replace(source.with_name(name))
        else:
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")
            build_data["force_include"][str(built)] = f"{PACKAGE}/{name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
