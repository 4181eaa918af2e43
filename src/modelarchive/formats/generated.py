"""What the source that is generated for any traced graph has in common."""

from __future__ import annotations

import ast
from collections.abc import Container

from modelarchive.contents import Codebase, SourceModule, module_path
from modelarchive.files.zips import Zip
from modelarchive.formats.reading import Reading
from modelarchive.util.text import counted

#: Libraries that register operators under their own name when they are imported.
_OPERATOR_LIBRARIES = ("torchaudio", "torchtext", "torchvision", "torch_scatter", "torch_sparse")
#: torch's own operators that importing torch does not register: those of quantized programs.
_OPERATOR_MODULES = {"quantized_decomposed": "torch.ao.quantization.fx._decomposed"}


def unused_name(stem: str, taken: Container[str]) -> str:
    name, count = stem, 1
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    return name


def add_traced_module(codebase: Codebase, stem: str, text: str) -> str:
    """Add `text` as a module, and return the name that it got."""
    name = unused_name(stem, codebase.modules)
    codebase.modules[name] = SourceModule(name, module_path(name), text, role="traced")
    return name


def keep_extra_files(reading: Reading, zip: Zip, *folders: str) -> None:
    """Keep what a user added to one of torch's zips, which has it in one of `folders`."""
    extras = {
        f"extra/{member.removeprefix(folder)}": zip.read(member)
        for folder in folders
        for member in zip.members
        if member.startswith(folder)
    }
    reading.codebase.files |= extras
    if extras:
        kept = counted(len(extras), "extra file")
        reading.report.notes.append(f"Kept {kept} beside the source, in the folder extra.")


def operator_imports(code: ast.AST) -> set[str]:
    """The imports without which the operators that `code` calls would not exist."""
    found = set()
    for node in ast.walk(code):
        match node:
            case ast.Attribute(ast.Attribute(ast.Name("torch"), "ops"), library):
                found.add(library)
    own = {f"import {home} as {name}" for name, home in _OPERATOR_MODULES.items() if name in found}
    return own | {f"import {library}" for library in found.intersection(_OPERATOR_LIBRARIES)}
