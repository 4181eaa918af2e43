"""Reading an adapter's source, and that of whatever it uses, out of the module that defines it."""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
import sys
import textwrap
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import ModuleType
from typing import Any

from packaging.utils import canonicalize_name

from modelarchive.hooks.registry import Hook, pack_of
from modelarchive.hooks.subjects.terms import AdapterSource
from modelarchive.hooks.targets import is_under, last_part, name_of, top_level
from modelarchive.syntax.imports import Import, imports_at
from modelarchive.syntax.nodes import DefinitionNode, first_line
from modelarchive.syntax.scopes import Binding, Scopes


class UsesModelarchive(ValueError):
    pass


@dataclass
class Excerpt:
    """One definition, ready to stand in a module of its own."""

    source: str = ""
    futures: list[str] = field(default_factory=list)
    #: Import statements, and assignments of the constants that it closes over.
    preamble: set[str] = field(default_factory=set)
    #: The other definitions that it uses, by the names under which it knows them.
    uses: dict[str, AdapterSource] = field(default_factory=dict)


def _home(hook: Hook | None, module: str) -> str | None:
    """The package whose code is copied rather than imported: the pack, unless it is the library."""
    pack = pack_of(module)
    if pack and hook and hook.boundary and canonicalize_name(pack.root) == hook.boundary.library:
        return None
    return pack.root if pack else None


def is_own(value: Any, hook: Hook) -> bool:
    """Whether a live function or class belongs to a hook's author, and not to a library."""
    if not (inspect.isfunction(inspect.unwrap(value)) or isinstance(value, type)):
        return False
    module, home = value.__module__, _home(hook, hook.module)
    return (
        module in (hook.module, getattr(hook.function, "__module__", None), "__main__")
        or ("<locals>" in value.__qualname__.partition(".")[2] and top_level(module) != "torch")
        or bool(home and is_under(module, home))
    )


def definition_named(name: str, hook: Hook) -> AdapterSource | None:
    """The definition of a dotted name inside a hook's pack, or in the user's file of hooks."""
    module, _, member = name.rpartition(".")
    home = _home(hook, hook.module)
    inside = is_under(module, home) if home else module == hook.module != top_level(hook.name)
    return top_level_definition(module, member, hook) if inside and module in sys.modules else None


def top_level_definition(module: str, name: str, hook: Hook | None) -> AdapterSource:
    live = sys.modules[module]
    scopes = _scopes(module, getattr(live, "__file__", None) or "")
    bindings = scopes.table[scopes.tree].get(name)
    if not bindings:
        raise ValueError(f"{module} does not define {name}")
    origin = bindings[-1].imported
    if origin is not None:
        if origin.name is None or origin.module not in sys.modules:
            raise ValueError(f"{module} imports {name}, and does not define it")
        return top_level_definition(origin.module, origin.name, hook)
    line = bindings[-1].position[0]
    return AdapterSource(name, module, live.__file__ or "", line, vars(live).get(name), hook=hook)


def definition_of(value: Any, hook: Hook | None) -> AdapterSource:
    """Where a live function or class is defined."""
    plain = inspect.unwrap(value)
    module, name = plain.__module__, plain.__name__
    namespace = getattr(sys.modules.get(module), "__dict__", {})
    held_as = [key for key in (name, *namespace) if namespace.get(key) is value]
    if held_as and namespace.get("__file__") and linecache.getlines(namespace["__file__"]):
        scopes = _scopes(module, namespace["__file__"])
        if held_as[0] in scopes.table[scopes.tree]:
            return top_level_definition(module, held_as[0], hook)
    members = vars(plain).values() if isinstance(plain, type) else [plain]
    code = next((m.__code__ for m in members if inspect.isfunction(m)), None)
    file = code.co_filename if code else namespace.get("__file__", "")
    scopes = _scopes(module, file)
    found = [
        node
        for node in scopes.nodes
        if isinstance(node, DefinitionNode) and node.name == name
        if code is None or first_line(node) <= code.co_firstlineno <= (node.end_lineno or 0)
    ]
    if len(found) != 1:
        raise ValueError(f"the `def` or `class` statement of {name} cannot be found in {file}")
    return AdapterSource(name, module, file, Binding(name, found[0]).position[0], value, hook=hook)


def _scopes(module: str, file: str) -> Scopes:
    linecache.checkcache(file)
    namespace = getattr(sys.modules.get(module), "__dict__", {})
    text = "".join(linecache.getlines(file, namespace))
    if not text:
        raise ValueError(f"an adapter must be defined in a file, and {module} has no source")
    return _parsed(module, text, namespace.get("__package__") or "")


_parsed = lru_cache(maxsize=256)(Scopes)


def excerpt_of(definition: AdapterSource) -> Excerpt:
    return _Reader(definition).read()


class _Reader:
    def __init__(self, definition: AdapterSource, within: tuple[AdapterSource, ...] = ()) -> None:
        self.definition, self.within = definition, (*within, definition)
        self.scopes = _scopes(definition.module, definition.file)
        self.statement: Any = next(
            binding.node
            for variables in self.scopes.table.values()
            for binding in variables.get(definition.name, ())
            if binding.position[0] == definition.line and isinstance(binding.node, ast.stmt)
        )
        self.inside = set(ast.walk(self.statement))

    def read(self) -> Excerpt:
        statement, excerpt = self.statement, Excerpt()
        dropped = [d for d in getattr(statement, "decorator_list", ()) if self._registers(d)]
        for part in ast.iter_child_nodes(statement):
            if part not in dropped:
                self._collect(part, excerpt)
        lines = self.scopes.text.split("\n")
        skipped = {n for node in dropped for n in range(node.lineno, node.end_lineno + 1)}
        numbers = range(first_line(statement), statement.end_lineno + 1)
        excerpt.source = _dedented([lines[n - 1] for n in numbers if n not in skipped], statement)
        excerpt.futures = [
            ast.unparse(node)
            for node in self.scopes.tree.body
            if isinstance(node, ast.ImportFrom) and node.module == "__future__"
        ]
        return excerpt

    def _registers(self, decorator: ast.expr) -> bool:
        """Whether a decorator is modelarchive's, directly or through the pack's helpers."""
        excerpt = Excerpt()
        try:
            self._collect(decorator, excerpt)
            pending, seen = list(excerpt.uses.values()), set(self.within)
            while pending:
                if (used := pending.pop()) not in seen:
                    seen.add(used)
                    pending += _Reader(used, self.within).read().uses.values()
        except UsesModelarchive:
            return True
        return False

    def _collect(self, part: ast.AST, excerpt: Excerpt) -> None:
        for node in ast.walk(part):
            for imported in imports_at(node, self.scopes.package):
                if self._is_inside_pack(imported):
                    raise ValueError(f"{self.definition.name} imports its pack inside a function")
            if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Load):
                continue
            bindings = self.scopes.reaching(node.id, node)
            if any(binding.node in self.inside for binding in bindings):
                continue
            if bindings and all(binding.imported for binding in bindings):
                self._import(node.id, bindings[0], excerpt)
            elif len(bindings) == 1 and self._can_copy(bindings[0]):
                line = bindings[0].position[0]
                value = self._namespace().get(node.id)
                excerpt.uses[node.id] = replace(
                    self.definition, name=node.id, line=line, value=value
                )
            elif node.id in self._namespace() and not node.id.startswith("__"):
                self._live(node.id, self._namespace()[node.id], excerpt)
            elif not hasattr(builtins, node.id) and not node.id.startswith("__"):
                raise ValueError(f"{self.definition.name} uses {node.id}, which cannot be copied")

    def _can_copy(self, binding: Binding) -> bool:
        at_top = self.scopes.scope_of(binding.node) is self.scopes.tree
        assigned = isinstance(binding.node, ast.Assign | ast.AnnAssign)
        return isinstance(binding.node, DefinitionNode) or (at_top and assigned)

    def _is_inside_pack(self, imported: Import) -> bool:
        home = _home(self.definition.hook, self.definition.module)
        return bool(home and is_under(imported.module, home))

    def _import(self, name: str, binding: Binding, excerpt: Excerpt) -> None:
        imported = binding.imported
        assert imported is not None
        if imported.top_level == "modelarchive":
            raise UsesModelarchive(f"{self.definition.name} uses {imported.target}")
        if self._is_inside_pack(imported):
            if imported.name is None or imported.target in sys.modules:
                raise ValueError(f"import what {self.definition.name} needs of {name} by name")
            __import__(imported.module)
            hook = self.definition.hook
            excerpt.uses[name] = top_level_definition(imported.module, imported.name, hook)
            return
        for other in self.scopes.table[self.scopes.scope_of(binding.node)][name]:
            if other.imported and other.imported.target == imported.target:
                excerpt.preamble.add(_statement(other.imported))

    def _namespace(self) -> dict[str, Any]:
        value = self.definition.value
        members = vars(value).values() if isinstance(value, type) else [inspect.unwrap(value)]  # type: ignore[arg-type]
        namespace = dict(getattr(sys.modules.get(self.definition.module), "__dict__", {}))
        for function in filter(inspect.isfunction, members):
            if function.__code__.co_filename == self.definition.file:
                namespace |= {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        return namespace

    def _live(self, name: str, value: Any, excerpt: Excerpt) -> None:
        """A variable that no one statement defines: it is a closure's, or a notebook's."""
        hook = self.definition.hook
        if hook and callable(value) and is_own(value, hook):
            excerpt.uses[name] = definition_of(value, hook)
        elif isinstance(value, ModuleType) or callable(value):
            dotted = name_of(value)
            if top_level(dotted) == "modelarchive":
                raise UsesModelarchive(f"{self.definition.name} uses {dotted}")
            module = dotted if isinstance(value, ModuleType) else dotted.rpartition(".")[0]
            member = None if module == dotted else last_part(dotted)
            excerpt.preamble.add(_statement(Import(module, member, name, dotted, 0)))
        else:
            try:
                ast.literal_eval(repr(value))
            except (ValueError, SyntaxError):
                raise ValueError(f"{self.definition.name} uses {name}, not a constant") from None
            excerpt.preamble.add(f"{name} = {value!r}")


def _statement(imported: Import) -> str:
    if imported.name is None:
        plain = imported.binds == imported.target
        return f"import {imported.module}" + ("" if plain else f" as {imported.binds}")
    alias = "" if imported.binds == imported.name else f" as {imported.binds}"
    return f"from {imported.module} import {imported.name}{alias}"


def _dedented(lines: list[str], statement: ast.stmt) -> str:
    text = "\n".join(lines)
    if statement.col_offset == 0:
        return text
    has_long_string = any(
        isinstance(node, ast.Constant | ast.JoinedStr) and node.lineno != node.end_lineno
        for node in ast.walk(statement)
    )
    if not has_long_string:
        return textwrap.dedent(text)
    # Moving the lines of a string would change it.
    block: Any = ast.parse(f"if 1:\n{text}").body[0]
    return ast.unparse(block.body[0])
