"""Says how to make the old stack that a file's releases call for."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from modelarchive.releases import Release, Stack, public, release_numbers

#: Before it, tensors had no dtype and no device, which the old program relies on.
_OLDEST_TORCH = "0.4"


def how_to_prove(stack: Stack, libraries: Iterable[str]) -> str | None:
    """`libraries` are those that the model needs beside torch and NumPy."""
    if "torch" not in stack or "python" not in stack or stack["torch"].precedes(_OLDEST_TORCH):
        return None
    python = ".".join(map(str, release_numbers(stack["python"].version)[:2]))
    names = dict.fromkeys(["torch", "numpy", *sorted(libraries)])
    # Each torchvision takes one torch, which pip then knows better than a guess does.
    if "torchvision" in names and "torchvision" in stack and stack["torch"].basis == "inferred":
        del names["torch"]
    pins = shlex.join(_pin(name, stack.get(name)) for name in names)
    return (
        "To prove the outputs, install the old releases: "
        f"conda create -p ./old-env python={python} pip && old-env/bin/pip install {pins}\n"
        "Then migrate again with --reference old-env/bin/python --input 1,3,224,224 --trust, "
        "giving your input's shape."
    )


def _pin(name: str, release: Release | None) -> str:
    if release is None:
        return name
    return f"{name}=={public(release.version)}" + ".*" * (release.version.count(".") < 2)
