"""What a model needs although no name in its code leads to it: patches, operators and plug-ins."""

from __future__ import annotations

import ast
import pkgutil
import re
import sys
from abc import ABCMeta
from collections.abc import Callable, Collection, Iterator
from functools import cache
from types import FunctionType
from typing import Any

import torch

from modelarchive.capture.modules.definitions import overloads_of
from modelarchive.capture.modules.live import LiveSource
from modelarchive.capture.modules.naming import globals_of, home_of
from modelarchive.capture.modules.program import LiveCodebase
from modelarchive.capture.objects.code import CapturedCode
from modelarchive.capture.operators import Operators
from modelarchive.capture.state.reach import Reach
from modelarchive.capture.state.swaps import has_global_hooks, is_written_in, swapped
from modelarchive.graph.nodes import Global
from modelarchive.restore.persistence import unmarked
from modelarchive.syntax.slicing.computed import computed_name, names_in, serves_a_lazy_package
from modelarchive.syntax.slicing.registrations import last_words
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import comes_with_modelarchive
from modelarchive.syntax.slicing.statements import EXISTS, Use

_MOST_PLUG_INS = 20
#: Patching these changes no output.
_COSMETIC = frozenset({"__repr__", "__str__", "__format__", "extra_repr", "__init__"})


class Effects:
    def __init__(self, code: CapturedCode, strings: Callable[[], Collection[str]]) -> None:
        self._code, self._strings = code, strings
        #: The modules that loading has to import for what they do.
        self.imports: dict[tuple[str | None, str], Global] = {}
        self.problems: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        self.operators = Operators(code, self._import)
        #: The names in `torch.nn` that the forward path uses, and so may make instances of.
        self._layers: dict[str, None] = {}
        self._searched: set[str] = set()
        self._reach = Reach()

    def find(self) -> None:
        operators = set(self._code.operators)
        attributes: set[str] = set()
        libraries = {"torch"}
        words = cache(lambda: names_in(self._strings()))
        names = set(self._code.modules)
        for program in list(self._code.programs.values()):
            for module in program.slicer.looked_up:
                if isinstance(module, LiveSource) and module.globals:
                    self._import(module.globals)
            libraries.update(found.entry.target for found in program.slicer.outside)
            for code, source, ring in program.slicer.running(Ring.NONE):
                assert isinstance(source, LiveSource)
                if source.library and ring < Ring.FORWARD:
                    continue
                attributes |= code.attributes
                for path, entry in code.uses:
                    name = source.resolve(".".join(path))
                    names.add(".".join([entry.target, *path[1:]]) if entry else name)
                    if ring is Ring.FORWARD and (layer := re.fullmatch(r"torch\.nn\.(\w+)", name)):
                        self._layers[layer[1]] = None
                    if found := re.match(r"torch\.ops\.(\w+)\.", name):
                        operators.add(found[1])
                        if source.origin.stored and source.origin.stored.role == "traced":
                            self._code.operators.add(found[1])
                for call in code.computed_imports if source.origin.namespace is None else ():
                    if not (source.library and serves_a_lazy_package(source, call)):
                        self._follow_computed(program, source, call, ring, words())
        names |= {target for target in libraries if "." in target and target not in sys.modules}
        self._reach = Reach(words, names, attributes, self._used_classes())
        if host := self._code.programs.get(self._code.host):
            self._find_virtual_subclasses(host)
            self._find_overloads(host)
        for label, name, function in self._foreign_functions(attributes, libraries):
            if not self._reach.misses(label, name, function):
                self._keep_patch(label, name, function)
        for namespace in sorted(operators):
            self.operators.find(namespace)
        if "__subclasses__" in attributes:
            self._find_subclasses()
        if "kl_divergence" in attributes | last_words(libraries):
            self._find_divergences()

    def _find_divergences(self) -> None:
        """Import the user's modules that tell torch how to compare the model's distributions."""
        named = {cls.__name__ for cls in self._code.classes}.union(
            *(source.names() for p in self._code.programs.values() for source in p.slicer.reached)
        )
        for pair, function in list(torch.distributions.kl._KL_REGISTRY.items()):
            home = getattr(function, "__globals__", {})
            if (
                named.intersection(cls.__name__ for cls in pair)
                and home
                and self._code.ownership.archives(home)
            ):
                self._keep_registered(function)

    def _find_overloads(self, program: LiveCodebase) -> None:
        """Those that a library's other modules have added to its `singledispatch` functions."""
        for source, path, ring, _, _ in list(program.slicer.needs):
            generic = source.live_value(path[0]) if path and source.is_rationed else None
            if ring is Ring.FORWARD and isinstance(generic, FunctionType):
                for function in overloads_of(generic):
                    if self._code.ownership.library_of(function.__globals__):
                        self._keep_registered(function)

    def _keep_registered(self, function: Any) -> None:
        """Make loading define a function whose decorator puts it into a table of the platform's."""
        self._import(function.__globals__)
        program = self._code.program_of(function.__globals__)
        if program and (source := program.source_of(function.__globals__)).library:
            for statement in source.binders(function.__name__):
                program.slicer.keep(source, statement)

    def _find_virtual_subclasses(self, program: LiveCodebase) -> None:
        """Keep a library's `Base.register(Other)`, in whichever of its modules that is."""
        bases = {
            need.path[0]
            for need in list(program.slicer.needs)
            if need.ring is Ring.FORWARD and need.path and need.source.is_rationed
            if Use.INHERITED not in need.use and Use.RUNS not in need.use
            if isinstance(base := need.source.live_value(need.path[0]), ABCMeta)
            if self._code.ownership.may_be_carried(base.__module__)
        } - self._searched
        self._searched |= bases
        calls = {f"{base}.register" for base in bases}
        for name in filter(self._code.ownership.may_be_carried, list(sys.modules) if bases else ()):
            source = program.find(name)
            if source and any(f"{call}(" in source.text for call in calls):
                for statement in source.statements:
                    if calls & statement.eager.calls:
                        program.slicer.keep(source, statement)
                        self._import(source.globals)

    def doubts(self) -> Iterator[str]:
        """What this process has done to torch that loading will not do."""
        programs = self._code.programs.values()
        kept = {c.rpartition(".")[2] for p in programs for s in p.slicer.kept for c in s.changes}
        for owner, name, value in swapped(self._code.classes):
            if name not in kept and not self._reach.misses(owner, name, value):
                yield (
                    f"{owner}.{name} has been replaced in this process, and the loaded model will "
                    "run without that patch. Undo it, or make it in the model's own module."
                )
        if has_global_hooks() and any(issubclass(c, torch.nn.Module) for c in self._code.classes):
            yield (
                "The forward hooks that are registered for all modules are not stored. "
                "If they change outputs, register them on the model's modules."
            )

    def _find_subclasses(self) -> None:
        """Plug-ins that their base class finds through `__subclasses__()`."""
        for program in list(self._code.programs.values()):
            asking = (c for c, _, _ in program.slicer.running(Ring.FORWARD))
            asked = {
                w for c in asking if "__subclasses__" in c.attributes for p, _ in c.uses for w in p
            }
            for statement, source in list(program.slicer.kept.items()):
                assert isinstance(source, LiveSource)
                is_asked = "__subclasses__" in source.text or not asked.isdisjoint(statement.binds)
                if source.library and not is_asked:
                    continue
                base = source.globals.get(getattr(statement.node, "name", ""))
                heirs: list[type] = type.__subclasses__(base) if isinstance(base, type) else []
                for cls in heirs:
                    if self._code.ownership.archives(home_of(cls)) and self._code.by_name(cls):
                        self._import(home_of(cls))

    def _import(self, home: dict[str, Any]) -> None:
        node = self._code.name(home, EXISTS)
        name = node.name._replace(qualname="")
        self.imports.setdefault((name.codebase, name.module), Global(name))

    def _used_classes(self) -> list[type]:
        layers = (getattr(torch.nn, name, None) for name in self._layers)
        return [*self._code.classes, *(layer for layer in layers if isinstance(layer, type))]

    def _foreign_functions(
        self, attributes: set[str], libraries: set[str]
    ) -> Iterator[tuple[str, str, FunctionType]]:
        """The functions in installed classes and modules that another package has put there."""
        classes = dict.fromkeys(c for cls in self._used_classes() for c in cls.__mro__)
        # With each, the modules whose own code may call any of its members.
        owners: list[tuple[str, Any, set[str]]] = [
            (
                f"{cls.__module__}.{cls.__qualname__}",
                vars(cls),
                {c.__module__ for c in cls.__mro__[:-1]},
            )
            for cls in classes
            if not self._code.ownership.archives(
                globals_of(cls.__module__) or {"__name__": "__main__"}
            )
        ]
        if classes.keys() & {torch.nn.Module}:
            owners.append(
                ("torch.nn.functional", vars(torch.nn.functional), {"torch.nn.functional"})
            )
        owners.append(("torch.Tensor", vars(torch.Tensor), set()))
        owners += [
            (name, globals_of(name), set())
            for name in sorted(libraries)
            if globals_of(name) and not self._code.ownership.archives(globals_of(name))
        ]
        for label, members, callers in owners:
            for name, member in list(members.items()):
                function = getattr(member, "__func__", member) if callable(member) else None
                if type(function) is not FunctionType or name in _COSMETIC:
                    continue
                is_operator = label == "torch.Tensor" and name.startswith("__")
                home = str(function.__globals__.get("__name__")).partition(".")[0]
                if (
                    (callers or is_operator or name in attributes)
                    and home != label.partition(".")[0]
                    and not comes_with_modelarchive(home)
                    and unmarked(member) is member
                    and function.__globals__.get("__name__") is not None
                    and (
                        name in attributes
                        or name.startswith("__")
                        or any(is_written_in(caller, name) for caller in callers)
                    )
                ):
                    yield label, name, function

    def _keep_patch(self, label: str, name: str, function: FunctionType) -> None:
        home = function.__globals__
        if not self._code.ownership.archives(home):
            # Libraries decorate their own functions with one another's; only torch is watched.
            is_decorator = home["__name__"] == "typing_extensions"
            if label.startswith("torch.") and not is_decorator:
                self._import(home)
            return
        if globals_of(home["__name__"]) is not home and "__file__" not in home:
            # Generated for the class, as the methods of a named tuple are.
            return
        program = self._code.program_of(home)
        assert program is not None
        for source in [program.source_of(home), *program.reached()]:
            for statement in source.statements if source.is_imported else ():
                if any(changed.endswith(f".{name}") for changed in statement.changes):
                    program.slicer.keep(source, statement)
                    self._import(source.globals)
                    note = f"{source.name} patches {label}.{name} when imported, so loading will."
                    self.notes[note] = None
                    return
        problem = (
            f"{label}.{name} has been replaced by {home['__name__']}.{function.__qualname__}, and "
            "the loaded model would run without that patch. Undo it, put it in a subclass, or "
            "make it at the top level of a module that you import."
        )
        self.problems[problem] = None

    def _follow_computed(
        self, program: LiveCodebase, source: LiveSource, call: ast.Call, ring: Ring, words: set[str]
    ) -> None:
        """Take the modules that `import_module(name)` has imported, or that a string names."""
        name_pattern = computed_name(call, source, source.globals)
        prefix = name_pattern.package
        package = program.find(prefix) if prefix else None
        folders = package.origin.location.folders if package and package.origin.location else ()
        listed = pkgutil.iter_modules(map(str, folders or program.roots()), prefix and prefix + ".")
        on_disk = {module.name for module in listed}
        candidates = {*sys.modules, *on_disk, *(w for w in words if w.partition(".")[0] in on_disk)}
        matching = sorted(filter(name_pattern.matches, candidates))
        imported = [name for name in matching if prefix and name in sys.modules]
        if source.library and len(imported) > _MOST_PLUG_INS:
            imported = []  # The library has imported all that it offers.
        elif source.library and prefix and len(matching) <= _MOST_PLUG_INS:
            imported = [
                name for name in matching if name in imported or name.split(".")[-1] in source.words
            ]
        for name in matching:
            is_wanted = name_pattern.is_spelled(name, words) or name in imported
            if is_wanted and name != "__main__" and (module := program.find(name)):
                program.slicer.want(module, (), ring, deferred=True)
