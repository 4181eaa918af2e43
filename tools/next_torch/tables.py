"""What the project's own tables do not yet say of the running torch."""

from __future__ import annotations

import io
from collections.abc import Iterator
from importlib.resources import files

import torch

import modelarchive
from modelarchive.tensors.dtypes import DTYPES
from modelarchive_migrations import COVERS

from . import layers, surface
from .findings import Finding
from .survey import Survey

#: `additions.txt` lists the names of these.
_LISTED = ("torch", "torch.nn", "torch.nn.functional")


def minor(release: str) -> str:
    return ".".join(release.split(".")[:2])


def of_dtypes() -> Iterator[Finding]:
    for name, size in surface.dtypes().items():
        if name not in DTYPES or DTYPES[name].itemsize != size:
            advice = "Add it to tensors/dtypes.py, as one of the later dtypes, and to spec/"
            yield Finding("dtype", name, f"takes {size} bytes. {advice}")


def of_additions(old: Survey) -> Iterator[Finding]:
    table = files("modelarchive_migrations.torch.semantics").joinpath("additions.txt")
    known = {*old.signatures, *(f"torch.{name}" for name in table.read_text().split())}
    added = [
        name.removeprefix("torch.")
        for name, _ in surface.public_names()
        if name.rpartition(".")[0] in _LISTED and name not in known
    ]
    if added:
        heading = f"{minor(old.release)} {minor(torch.__version__)}"
        yield Finding("table", "additions.txt", f'needs a block "{heading}": {" ".join(added)}')


def of_cases(old: Survey) -> Iterator[Finding]:
    for name in layers.without_a_case([layer.constructor for layer in old.layers.values()]):
        if f"torch.nn.{name}" in old.signatures:
            yield Finding("uncompared", f"torch.nn.{name}", "needs a case in next_torch/layers.py")


def of_dating(old: Survey) -> Iterator[Finding]:
    """`torch.save` records no release, so its files are dated by what their layers hold."""
    built = [layers.build(layer.constructor) for layer in old.layers.values()]
    by_class = {type(layer): layer for layer in built if type(layer) in vars(torch.nn).values()}
    torch.save(list(by_class.values()), file := io.BytesIO())
    file.seek(0)
    saved_with = f"torch=={torch.__version__}"
    report = modelarchive.migrate(file, io.BytesIO(), saved_with=saved_with, trust=True)
    for warning in report.warnings:
        yield Finding("table", "formats/dating", warning)


def gaps(old: Survey) -> list[Finding]:
    found = [*of_dtypes(), *of_additions(old), *of_cases(old), *of_dating(old)]
    if (pin := f"torch=={minor(torch.__version__)}") not in COVERS:
        found.append(Finding("table", "COVERS", f'should have "{pin}", once nothing else is left'))
    return found
