"""The archived code of one file, as hooks see it: parsed on demand, and able to take adapters."""

from __future__ import annotations

import ast
from functools import partial

from modelarchive.contents import MAIN_CODEBASE, Codebase, Contents
from modelarchive.graph.nodes import FORMAT_MODULE, Name
from modelarchive.hooks.adapters.store import Store
from modelarchive.hooks.operands.flow import Operands
from modelarchive.hooks.operands.saved import SavedValues
from modelarchive.hooks.run.units import Run
from modelarchive.hooks.subjects.terms import AdapterSource
from modelarchive.hooks.targets import is_under
from modelarchive.syntax.imports import lineage
from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.scopes import Scopes


class Codebases:
    def __init__(self, contents: Contents, run: Run) -> None:
        self._contents, self._run = contents, run
        self._stores: dict[str, Store] = {}
        self._programs: dict[str, NameResolver] = {}
        self._parsed: dict[tuple[str, str], Scopes | SyntaxError] = {}
        self._trees: dict[str, dict[str, ast.Module]] = {}
        self._lineages: dict[Name, list[Name]] = {}
        self._last_owner: Scopes | None = None
        self._operands: dict[Scopes, Operands] = {}
        self.saved = SavedValues(contents.graph, self.lineage)

    def store(self, key: str | None) -> Store:
        key = key or MAIN_CODEBASE
        if key not in self._stores:
            codebase = self._contents.codebases.setdefault(key, Codebase())
            self._stores[key] = Store(self._run, codebase)
        return self._stores[key]

    def program(self, key: str) -> NameResolver:
        if key not in self._programs:
            self._programs[key] = NameResolver(partial(self.scopes, key), self._run.libraries)
        return self._programs[key]

    def parsed(self, key: str, name: str) -> Scopes | SyntaxError | None:
        """A module as it was when it was first asked for, whatever has been rewritten since."""
        if (key, name) not in self._parsed:
            codebase = self._contents.codebases.get(key)
            module = codebase.modules.get(name) if codebase else None
            if module is None:
                return None
            try:
                self._parsed[key, name] = Scopes(name, module.text, module.package)
            except SyntaxError as error:
                self._parsed[key, name] = error
        return self._parsed[key, name]

    def scopes(self, key: str, name: str) -> Scopes | None:
        parsed = self.parsed(key, name)
        return parsed if isinstance(parsed, Scopes) else None

    def trees(self, key: str) -> dict[str, ast.Module]:
        if key not in self._trees:
            self._trees[key] = {scopes.name: scopes.tree for scopes in self.all_scopes(key)}
        return self._trees[key]

    def owner(self, key: str, node: ast.AST) -> Scopes | None:
        """The module that a node is in."""
        if self._last_owner is None or node not in self._last_owner.parents:
            self._last_owner = next((s for s in self.all_scopes(key) if node in s.parents), None)
        return self._last_owner

    def lacks(self, key: str, name: str) -> bool:
        """Whether a dotted name is surely not in a codebase."""
        modules = self._contents.codebases[key].modules if key in self._contents.codebases else {}
        home = next((prefix for prefix in reversed(lineage(name)) if prefix in modules), None)
        if home == name or any(is_under(module, name) for module in modules):
            return False
        if home is None or not self.program(key).lacks(name):
            return home is None or self._lacks_inner_class(key, name)
        # Another module may put it there.
        member = name[len(home) + 1 :].partition(".")[0]
        return not any(member in each.assigned_attributes for each in self.all_scopes(key))

    def _lacks_inner_class(self, key: str, name: str) -> bool:
        outer, _, inner = name.rpartition(".")
        is_nested = inner[:1].isupper() and self.program(key).class_named(outer)
        return bool(is_nested) and not self.mentions(key, inner)

    def mentions(self, key: str, word: str) -> bool:
        return any(word in module.text for module in self._contents.codebases[key].modules.values())

    def all_scopes(self, key: str) -> list[Scopes]:
        names = self._contents.codebases[key].modules
        return [scopes for name in names if (scopes := self.scopes(key, name))]

    def forget(self) -> None:
        """Parse again whatever has changed."""
        for (key, name), parsed in list(self._parsed.items()):
            module = self._contents.codebases[key].modules.get(name)
            if not (module and isinstance(parsed, Scopes) and parsed.text == module.text):
                del self._parsed[key, name]
                self._programs.pop(key, None)
        self._trees.clear()
        self._lineages.clear()
        self._operands.clear()
        self.saved = SavedValues(self._contents.graph, self.lineage)

    def name_for(self, target: str | AdapterSource, near: Name | None) -> Name:
        """The graph's name for what a hook put in place of `near`."""
        key = (near and near.codebase) or MAIN_CODEBASE
        store = self.store(key)
        if isinstance(target, AdapterSource):
            return Name(store.place(target), target.name, key)
        module = store.module_of(target)
        archived = module in self._contents.codebases[key].modules
        return Name(module, target[len(module) + 1 :], key if archived else None)

    def bases(self, name: Name) -> list[Name]:
        if name.codebase is None:
            installed = self._run.libraries.bases(str(name)) if name.module != FORMAT_MODULE else []
            # What the file recorded is what the state was made for, whatever is installed.
            recorded = self._contents.classes.get(name, ())
            return list(dict.fromkeys([*recorded, *map(self._installed, installed)]))
        if name in self._contents.classes:
            return list(self._contents.classes[name])
        program = self.program(name.codebase)
        found = program.class_named(str(name))
        return [self.name_for(base, name) for base in (program.bases(*found) if found else ())]

    def _installed(self, dotted: str) -> Name:
        module = self._run.libraries.find(dotted).module or dotted.rpartition(".")[0]
        return Name(module, dotted[len(module) + 1 :])

    def lineage(self, name: Name) -> list[Name]:
        """A class, then its ancestors."""
        if name not in self._lineages:
            found = [name]
            for ancestor in found:
                found += [
                    b for b in self.bases(ancestor) if b not in found and b.module != "builtins"
                ]
            self._lineages[name] = found
        return self._lineages[name]

    def operands(self, key: str, module: Scopes) -> Operands:
        if module not in self._operands:
            is_assigned = partial(self.is_assigned, key)
            self._operands[module] = Operands(
                module, self.program(key), key, self.saved, is_assigned
            )
        return self._operands[module]

    def is_assigned(self, key: str, attribute: str) -> bool:
        """Whether any code but a constructor, on its own instance, sets such an attribute."""
        return any(
            not scopes.is_initialising(node)
            for scopes in self.all_scopes(key)
            for node in scopes.assigned_attributes.get(attribute, ())
        )
