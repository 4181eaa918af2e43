"""What a name means, through aliases, star imports and the other modules of a program."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Protocol

from modelarchive.syntax.imports import lineage
from modelarchive.syntax.nodes import dotted_name, literal_value
from modelarchive.syntax.scopes import Binding, Scopes, last_to_hold


class InstalledNames(Protocol):
    """What is known of the modules that are not part of a program."""

    def star_exports(self, module: str, name: str) -> bool: ...
    def is_gone(self, name: str) -> bool: ...

    def normalised(self, name: str) -> str: ...


@dataclass(frozen=True)
class Meaning:
    name: str
    #: What bound the expression's first name, in the module that it is in. None for a builtin.
    binding: Binding | None = None
    #: The whole expression is a variable that was assigned the thing, not an import of it.
    aliased: bool = False
    #: The variable may hold something else too.
    ambiguous: bool = False


class _NothingInstalled:
    """For reading source where no hook needs to know what a library holds."""

    def star_exports(self, module: str, name: str) -> bool:
        return False

    def is_gone(self, name: str) -> bool:
        return False

    def normalised(self, name: str) -> str:
        return name


class NameResolver:
    """Modules that are read, never run. `load` gives one by name, or None if it is not ours."""

    def __init__(
        self, load: Callable[[str], Scopes | None], outside: InstalledNames | None = None
    ) -> None:
        self.load, self._outside = load, outside or _NothingInstalled()
        self._meanings: dict[ast.AST, Meaning | None] = {}
        self._followed: dict[str, Meaning] = {}
        self._starred: dict[tuple[Scopes, str], list[Binding]] = {}

    def including(self, module: Scopes) -> NameResolver:
        """The same program, with `module` in place of the one of its name."""
        return NameResolver(
            lambda name: module if name == module.name else self.load(name), self._outside
        )

    def meaning(self, module: Scopes, node: ast.AST) -> Meaning | None:
        """None for a local value, and for whatever is not a name or an attribute of one."""
        if node not in self._meanings:
            self._meanings[node] = None  # `a = b` after `b = a` must not go round for ever.
            self._meanings[node] = self._meaning(module, node)
        return self._meanings[node]

    def _meaning(self, module: Scopes, node: ast.AST) -> Meaning | None:
        match node:
            case ast.Name(id=name):
                bindings = self.bindings(module, name, node)
                return self._of(module, bindings) if bindings else Meaning(f"builtins.{name}")
            case ast.Attribute(value=owner, attr=attribute):
                pass
            case ast.Call(
                func=ast.Name() as function, args=[owner, ast.Constant(value=str() as attribute)]
            ) if self.name(module, function) == "builtins.getattr" and attribute.isidentifier():
                pass
            case ast.Call(func=function, args=[ast.Constant(value=str() as imported)]) if (
                self.name(module, function) == "importlib.import_module"
            ):
                return None if imported.startswith(".") else Meaning(imported)
            case _:
                return None
        found = self.meaning(module, owner)
        if found is None:
            return None
        followed = self.follow(f"{found.name}.{attribute}")
        return replace(followed, binding=found.binding, ambiguous=found.ambiguous)

    def name(self, module: Scopes, node: ast.AST) -> str | None:
        found = self.meaning(module, node)
        return None if found is None or found.ambiguous else found.name

    def bindings(self, module: Scopes, name: str, at: ast.AST) -> list[Binding]:
        return module.reaching(name, at, self._stars(module, name))

    def _stars(self, module: Scopes, name: str) -> list[Binding]:
        """The star imports that bring in `name`, each pointed at the module that binds it."""
        if (module, name) not in self._starred:
            self._starred[module, name] = [
                replace(star, name=name, imported=replace(star.imported, target=f"{home}.{name}"))
                for star in module.table[module.tree].get("*", ())
                if star.imported and (home := self._home(module, star.imported.module, name))
            ]
        return self._starred[module, name]

    def _home(self, importer: Scopes, starred: str, name: str) -> str | None:
        """Where `from starred import *` gets `name` from. Cycles of star imports are common."""
        pending, seen = [starred], {importer.name}
        while pending:
            if (current := pending.pop()) in seen:
                continue
            seen.add(current)
            module = self.load(current)
            if module is None:
                if self._outside.star_exports(current, name):
                    return current
                continue
            variables, listed = module.table[module.tree], _listed_exports(module)
            if name not in listed if listed is not None else name.startswith("_"):
                continue
            if name in variables or (listed and "*" not in variables):
                return current
            if module.name == module.package and self.load(f"{current}.{name}"):
                return current
            pending += [star.imported.module for star in variables.get("*", ()) if star.imported]
        return None

    def lacks(self, name: str) -> bool:
        """Whether a dotted name that leads into the program is surely not defined there."""
        module, rest = self.split(self.follow(name).name)
        if module is None or not rest or rest[0].startswith("__"):
            return False
        if self.globals_named(module, rest[0]):
            return False
        starred, seen = [module], {module}
        for each in starred:
            if each.has_hidden_names:
                return False
            for star in each.table[each.tree].get("*", ()):
                origin = star.imported.module if star.imported else ""
                other = self.load(origin)
                if other is None and not self._outside.is_gone(f"{origin}.{rest[0]}"):
                    return False
                if other is not None and other not in seen:
                    seen.add(other)
                    starred.append(other)
        return True

    def globals_named(self, module: Scopes, name: str) -> list[Binding]:
        """The bindings that may hold once the module has been imported."""
        bindings = [*module.table[module.tree].get(name, ()), *self._stars(module, name)]
        return last_to_hold(sorted(bindings, key=lambda binding: binding.position))

    def _of(self, module: Scopes, bindings: list[Binding]) -> Meaning | None:
        if len(bindings) > 1 and any(binding.imported for binding in bindings):
            bindings = [b for b in bindings if not _is_placeholder(module, b)]
        meanings = [self._of_one(module, binding) for binding in bindings]
        known = [found for found in meanings if found is not None]
        if len({found.name for found in known}) > 1:
            # Of `try: import old / except ImportError: import new`, today takes what exists.
            known.sort(key=lambda found: self._outside.is_gone(found.name))
            if all(binding.imported for binding in bindings):
                return known[0]
            return replace(known[0], ambiguous=True)
        if known and len(known) < len(meanings):
            return replace(known[0], ambiguous=True)
        return known[0] if known else None

    def _of_one(self, module: Scopes, binding: Binding) -> Meaning | None:
        if binding.imported is not None:
            return replace(self.follow(binding.imported.target), binding=binding)
        if binding.value is not None and (found := self.meaning(module, binding.value)):
            return replace(found, binding=binding, aliased=True)
        if module.scope_of(binding.node) is module.tree and not isinstance(binding.node, ast.arg):
            return Meaning(f"{module.name}.{binding.name}", binding)
        return None

    def follow(self, name: str) -> Meaning:
        """Where `name` leads, once every import and alias inside the program is followed."""
        if name not in self._followed:
            self._followed[name] = Meaning(self._outside.normalised(name))
            module, rest = self.split(name)
            found = module and rest and self._of(module, self.globals_named(module, rest[0]))
            if found and not found.ambiguous:
                whole = ".".join([found.name, *rest[1:]])
                if whole != name and not whole.startswith(name + "."):
                    further = self.follow(whole)
                    aliased = further.aliased or (found.aliased and len(rest) == 1)
                    self._followed[name] = Meaning(further.name, aliased=aliased)
        return self._followed[name]

    def split(self, name: str) -> tuple[Scopes | None, list[str]]:
        """The innermost module of the program that `name` is in, and the attributes after it."""
        parts = name.split(".")
        for end, prefix in reversed(list(enumerate(lineage(name), 1))):
            if (module := self.load(prefix)) is not None:
                return module, parts[end:]
        return None, parts

    def class_named(self, name: str) -> tuple[Scopes, ast.ClassDef] | None:
        module, rest = self.split(self.follow(name).name)
        if module is None or not rest:
            return None
        scope: ast.AST = module.tree
        for part in rest:
            nodes = [binding.node for binding in module.table[scope].get(part, ())]
            classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
            if not classes:
                return None
            scope = classes[-1]
        return module, classes[-1]

    def bases(self, module: Scopes, definition: ast.ClassDef) -> list[str]:
        nodes = [b.value if isinstance(b, ast.Subscript) else b for b in definition.bases]
        meanings = [self.meaning(module, node) for node in nodes if dotted_name(node)]
        return [found.name for found in meanings if found is not None]

    def inherits_from(self, module: Scopes, definition: ast.ClassDef, member: str) -> str | None:
        """The class outside the program whose `member` the bases of `definition` lead to.

        None if one of the program's own classes defines it.
        """
        pending, seen = self.bases(module, definition), set()
        while pending:
            base = pending.pop(0)
            found = self.class_named(base)
            if found is None:
                if base != "builtins.object":
                    return base
            elif member in found[0].table[found[1]]:
                return None
            elif base not in seen:
                seen.add(base)
                pending[:0] = self.bases(*found)
        return None


def _listed_exports(module: Scopes) -> Collection[object] | None:
    """The names in `__all__`, if one literal gives them all."""
    listed = module.table[module.tree].get("__all__", [])
    if len(listed) != 1 or listed[0].value is None or "__all__." in module.text:
        return None
    names = literal_value(listed[0].value)
    return names if isinstance(names, list | tuple) else None


def _is_placeholder(module: Scopes, binding: Binding) -> bool:
    """Whether `binding` only stands in for an import that failed."""
    return binding.imported is None and (
        (isinstance(binding.value, ast.Constant) and binding.value.value is None)
        or any(isinstance(node, ast.ExceptHandler) for node, _ in module.ancestors(binding.node))
    )
