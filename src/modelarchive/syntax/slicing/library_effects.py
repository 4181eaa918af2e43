"""Finds what a library does on import to the things that the forward path reads.

The rest is left out: its checks of versions and extensions, its telemetry, its patches of the host.
A library has too much state to keep whatever might alter it, as is done for the user's own code.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable
from functools import cache

from modelarchive.syntax.imports import imports_of, lineage
from modelarchive.syntax.nodes import (
    DefinitionNode,
    dotted_name,
    names_bound,
)
from modelarchive.syntax.slicing.modules import SlicedModule
from modelarchive.syntax.slicing.registrations import full_name, last_words
from modelarchive.syntax.slicing.rings import Ring
from modelarchive.syntax.slicing.slicer import Slicer
from modelarchive.syntax.slicing.statements import Statement
from modelarchive.syntax.slicing.writes import Summary, Writes, run_on_import

_ALWAYS_CALLED = {"forward", "__call__", "__getattr__", "__setstate__", "__torch_function__"}
#: Calls that write files, start programs or use the network.
_REACHES_OUT = re.compile(
    r"mkdir|makedirs|write_(text|bytes)|unlink|rmtree|(safe_)?dump|system|Popen|check_output"
    r"|create_connection|socket|urlopen|urlretrieve|post"
)

_SETS_THE_DTYPE = ("set_default_dtype", "set_default_tensor_type")
#: Each module sets up its library's logging anew, and that makes no difference to outputs.
_NEVER_WATCHED = re.compile(r"\.__all__$|\.logging\._|(?i:[._]log(ger)?)$")
#: Stands among a module's words if it may assign into something of another's.
_PATCHES = "<patches>"
#: A call, or the keyword that names a metaclass.
_RUNNING = (ast.Call, ast.keyword)
_IMPORTS_BY_NAME = frozenset({"import_module", "__import__", "iter_modules", "walk_packages"})


class LibraryEffects:
    def __init__(self, slicer: Slicer) -> None:
        self._slicer, self._writes = slicer, Writes(slicer.names)
        #: The statements that are kept for what they do.
        self.acting: dict[Statement, SlicedModule] = {}
        self._signs, self._imported_by = cache(_signs_of), cache(self._find_imported)

    def keep_all(
        self, imported: Iterable[SlicedModule], modules: Callable[[], Collection[str]]
    ) -> None:
        """`imported` are the modules that the library's import statements lead to."""
        slicer, sources = self._slicer, {each: None for each in imported if each.is_rationed}
        if not sources:
            return
        self._watch()
        for package in [each for each in sources if each.is_package]:
            sources |= dict.fromkeys(self._imported_by(package, modules))
        words = last_words([*self._variables, *self._classes]) | self._ways_to_them()
        for source in sources:
            signs = self._signs(source)
            if source in slicer.reached or _PATCHES in signs or not words.isdisjoint(signs):
                nodes = {node for node in source.tree.body if self._alters(source, node)}
                for statement in source.statements if nodes else ():
                    if statement.written in nodes:
                        slicer.reach(source)
                        slicer.keep(source, statement, self._ring_of(statement))
                        self.acting[statement] = source

    def reaches_out(self, source: SlicedModule, statement: Statement) -> bool:
        """Whether running it would touch the user's files or the network, as for settings."""
        if isinstance(statement.node, DefinitionNode) or not statement.eager.calls:
            return False
        calls = self._writes.of_statement(source.scopes, statement.written).calls
        return any(map(_REACHES_OUT.fullmatch, calls))

    def _find_imported(
        self, package: SlicedModule, modules: Callable[[], Collection[str]]
    ) -> list[SlicedModule]:
        """What a package imports through its functions, or by a computed name."""
        nodes, names = package.tree.body, set[str]()
        running = (node for node in nodes if isinstance(node, ast.Expr | ast.For))
        calls = {
            c for node in running for c in self._writes.of_statement(package.scopes, node).calls
        }
        if calls & _IMPORTS_BY_NAME:
            names.update(name for name in modules() if name.startswith(f"{package.name}."))
        for node in nodes:
            if isinstance(node, ast.FunctionDef) and node.name in calls:
                names.update(
                    n for entry in imports_of(node, package.package) for n in entry.candidates()
                )
        return [each for each in map(self._slicer.find, sorted(names)) if each and each.is_rationed]

    def _ways_to_them(self) -> set[str]:
        """The names of the definitions through which other modules can alter what is watched."""
        words = set()
        for source in [each for each in self._slicer.reached if each.is_rationed]:
            own = last_words(n for n in self._variables if n.rpartition(".")[0] == source.name)
            for statement in source.statements:
                bodies = statement.bodies.values()
                named = {path[0] for body in bodies for path, _ in body.uses}
                named.update(*(body.changes for body in bodies))
                is_heir = any(path[0] in words for path, _ in statement.frame)
                words |= statement.binds if named & own or is_heir else set()
        return words

    def _ring_of(self, statement: Statement) -> Ring:
        """The model may never call what is registered, unless it spells its name."""
        slicer = self._slicer
        words = statement.binds | statement.strings | last_words(statement.changes)
        is_meant = any(
            slicer.is_spelled(word) or slicer.attributes.get(word) is Ring.FORWARD for word in words
        )
        is_base = "__subclasses__" in self._read and isinstance(statement.node, ast.ClassDef)
        return Ring.FORWARD if is_meant or is_base else Ring.PUBLIC

    def _watch(self) -> None:
        slicer = self._slicer
        self._variables: set[str] = set()
        self._classes: set[str] = set()
        self._running = slicer.running(Ring.FORWARD)
        self._read = _ALWAYS_CALLED.union(*(code.attributes for code, _, _ in self._running))
        for source, path, ring, _, _ in slicer.needs:
            if ring is Ring.FORWARD and path and not source.imports_binding(path[0]):
                nodes = [binder.node for binder in source.binders(path[0])]
                is_class = any(isinstance(node, ast.ClassDef) for node in nodes)
                if nodes and not _NEVER_WATCHED.search(name := f"{source.name}.{path[0]}"):
                    (self._classes if is_class else self._variables).add(name)

    def _matters(self, written: str) -> bool:
        owner, _, attribute = written.rpartition(".")
        if attribute in ("__doc__", "__module__"):
            return False
        return any(
            name in self._variables
            or (name == written and name in self._classes)
            or (name in self._classes and written[len(name) + 1 :].split(".")[0] in self._read)
            for name in lineage(written)
        ) or (owner.partition(".")[0] == "torch" and self._reads_of_torch(owner, attribute))

    def _reads_of_torch(self, owner: str, attribute: str) -> bool:
        """A method may be called on anything, but a function is taken from its module."""
        if owner.rpartition(".")[2][:1].isupper():
            return attribute in self._read
        return attribute in self._read and any(
            full_name(self._slicer, source, ".".join(path), via).startswith("torch.")
            for code, source, _ in self._running
            for path, via in code.uses
            if path[-1] == attribute
        )

    def _alters(self, source: SlicedModule, node: ast.stmt) -> bool:
        if isinstance(node, ast.Import | ast.ImportFrom):
            return False
        summary = self._writes.of_statement(source.scopes, node)
        own = {f"{source.name}.{name}" for name in names_bound(node)}
        writes = {name for name in summary.writes if own.isdisjoint(lineage(name))}
        return (
            any(map(self._matters, writes))
            or (not summary.calls.isdisjoint(_SETS_THE_DTYPE) and isinstance(node, ast.Expr))
            or ("ops" in self._read and self._defines_operators(source, node))
            or (any(w.startswith("os.environ") for w in writes) and self._sets_what_is_read(node))
            or (isinstance(node, ast.ClassDef) and self._is_asked_for(source, node))
            or (isinstance(node, ast.FunctionDef) and self._is_a_patch(source, node, summary))
        )

    def _defines_operators(self, source: SlicedModule, node: ast.stmt) -> bool:
        statements = source.statements if "library" in source.raw_text else ()
        return any(source.defines_operators(each) for each in statements if each.written is node)

    def _sets_what_is_read(self, node: ast.stmt) -> bool:
        """Whether it names a variable of the environment that the forward path reads."""
        slicer, keys = self._slicer, {_string(part) for part in ast.walk(node)}
        return any(
            key.isupper() and key in statement.strings and statement.written is not node
            for statement in slicer.kept
            for code in statement.code()
            if slicer.ring_of(code) is Ring.FORWARD and code.attributes & {"environ", "getenv"}
            for key in keys
        )

    def _is_asked_for(self, source: SlicedModule, node: ast.ClassDef) -> bool:
        """Whether the forward path asks one of its bases for `__subclasses__`."""
        bases = (
            self._slicer.names.bases(source.scopes, node) if "__subclasses__" in self._read else ()
        )
        names = last_words(self._classes.intersection(bases))
        return bool(names) and any(
            "__subclasses__" in code.attributes and any(names & {*path} for path, _ in code.uses)
            for code, _, _ in self._running
        )

    def _is_a_patch(self, source: SlicedModule, node: ast.FunctionDef, summary: Summary) -> bool:
        """As `@patch` is above `def norm(self: Net)`."""
        if node.name not in self._read or "setattr" not in summary.calls:
            return False
        named = [*(each.annotation for each in node.args.args[:1]), *node.decorator_list]
        parts = (part for each in named if each for part in ast.walk(each))
        targets = {name for part in parts for name in self._writes.origins(source.scopes, part)}
        return any(name in self._classes or name.startswith("torch.") for name in targets)


def _signs_of(source: SlicedModule) -> set[str]:
    """The words of what a module runs on import. Reading them costs less than analysing it."""
    nodes = [part for node in source.tree.body for part in run_on_import(node)]
    words = {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}
    functions = [node for node in source.tree.body if isinstance(node, ast.FunctionDef)]
    run = [getattr(n, "func", None) or getattr(n, "value", n) for n in nodes if type(n) in _RUNNING]
    run += [each for node in nodes for each in getattr(node, "decorator_list", ())]
    called = {(dotted_name(node) or "").partition(".")[0] for node in run}
    if any(isinstance(n, DefinitionNode) and n.name in called for n in source.tree.body):
        words |= source.words
    is_stored = (type(n) is ast.Attribute and type(n.ctx) is ast.Store for n in nodes)
    if any(is_stored) or not words.isdisjoint({"setattr", "environ", "library", *_SETS_THE_DTYPE}):
        words.add(_PATCHES)
    annotated = (a.annotation for f in functions if f.decorator_list for a in f.args.args[:1])
    for name in (dotted_name(each) or "" for each in annotated if each):
        words |= {name.rpartition(".")[2], _PATCHES * name.endswith(("Tensor", "Module"))}
    return words


def _string(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
