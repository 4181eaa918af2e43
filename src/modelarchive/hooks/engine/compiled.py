"""The compiled code that the copy of a library still uses, once the hooks have replaced theirs."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from modelarchive.contents import Codebase
from modelarchive.hooks.engine.evidence import Mention
from modelarchive.hooks.source.editor import Editor
from modelarchive.hooks.targets import OPS, top_level
from modelarchive.syntax.imports import imports_at, lineage


class CompiledCode:
    """Only an untried copy can need any: `save` carries no library whose compiled code runs."""

    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._libraries = {
            top: f"{name} {library.version}"
            for name, library in codebase.libraries.items()
            if library.untried
            for top in library.modules
        }
        # A module that is absent and not optional is one whose absence the code is ready for.
        lacking = codebase.absent & codebase.optional
        self._modules = {name for name in lacking if top_level(name) in self._libraries}

    def may_be_in(self, text: str) -> bool:
        return bool(self._modules or (self._libraries and "ops" in text))

    def mentions(self, editor: Editor) -> Iterator[Mention]:
        for node, name in _names_used(editor):
            found = self._operator(name) or self._member(name)
            if not found or editor.branches.trail_at(node) is None:
                continue
            if not editor.branches.is_tentative(node):
                top, what = found
                compiled = f"{what} is compiled code of {self._libraries[top]}"
                # It goes by torch's name, since a library's absence would be taken to explain it.
                place, line = editor.place(node), vars(node)["lineno"]
                yield Mention(OPS[:-1], place, module=editor.module, line=line, compiled=compiled)

    def _member(self, name: str) -> tuple[str, str] | None:
        module = next((each for each in lineage(name) if each in self._modules), None)
        return (top_level(module), module) if module else None

    def _operator(self, name: str) -> tuple[str, str] | None:
        namespace, operator, *_ = [*name.removeprefix(OPS).split("."), ""]
        if not (name.startswith(OPS) and operator and namespace in self._libraries):
            return None
        defines = re.compile(rf"""(define|_op)\(\s*f?["']([\w{{}}]+::)?{operator}\b""")
        if any(defines.search(module.text) for module in self._codebase.modules.values()):
            return None
        return namespace, f"the operator {namespace}::{operator}"


def _names_used(editor: Editor) -> Iterator[tuple[ast.AST, str]]:
    """An import that fails is put off until its name is used, but a star has no name."""
    for node in editor.scopes.nodes:
        if isinstance(node, ast.ImportFrom):
            imports = imports_at(node, editor.scopes.package)
            yield from ((node, each.module) for each in imports if each.name == "*")
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            is_whole = not isinstance(editor.scopes.parents[node], ast.Attribute)
            if is_whole and (name := editor.name_of(node)):
                yield node, name
