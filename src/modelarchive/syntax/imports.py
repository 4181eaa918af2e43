"""The imports of a module, read from its syntax tree."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from modelarchive.syntax.nodes import FUNCTIONS, blocks_of, dotted_name

#: Code that has none of these words cannot find its own folder.
FINDS_ITS_FOLDER = re.compile(r"__file__|__path__|getfile|resources|pkgutil")
_CATCHES_IMPORT_ERROR = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


@dataclass(frozen=True)
class Import:
    """One name of one import statement, or one call of `import_module` with a constant."""

    #: Absolute, whatever the spelling.
    module: str
    #: What `from module import name` takes, which may be a submodule or "*"; else None.
    name: str | None
    #: The variable that it binds; None for "*" and for a call.
    binds: str | None
    #: The dotted name that the variable then stands for: "a" after `import a.b`.
    target: str
    line: int
    #: Inside a function, so that importing the module does not run it.
    deferred: bool = False
    #: Inside a `try` that survives its failure.
    optional: bool = False

    @property
    def top_level(self) -> str:
        return self.module.partition(".")[0]

    def candidates(self) -> list[str]:
        """The modules that it may load, outermost first. The last may be a mere attribute."""
        return lineage(self.module if self.name in (None, "*") else f"{self.module}.{self.name}")


#: Gives what an import really names. Python 2 looked beside the importer first.
Respell = Callable[[Import], Import]


def lineage(name: str) -> list[str]:
    """`a.b.c` gives `a`, `a.b` and `a.b.c`."""
    parts = name.split(".")
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]


def absolute_name(module: str | None, level: int, package: str) -> str | None:
    """What a relative import names. None if it climbs out of the top-level package."""
    if level == 0:
        return module
    parts = package.split(".") if package else []
    if level > len(parts):
        return None
    return ".".join(parts[: len(parts) - level + 1] + ([module] if module else []))


def is_main_guard(node: ast.AST) -> bool:
    """Whether `node` is `if __name__ == "__main__":`."""
    match node:
        case ast.If(test=ast.Compare(left=left, ops=[ast.Eq()], comparators=[right])):
            return {ast.unparse(left), ast.unparse(right)} == {"__name__", "'__main__'"}
    return False


def never_runs(node: ast.AST) -> bool:
    """Whether `node` is an `if` whose body no import of the module runs."""
    return isinstance(node, ast.If) and (
        is_main_guard(node) or (dotted_name(node.test) or "").endswith("TYPE_CHECKING")
    )


def survives_import_error(node: ast.AST) -> bool:
    """Whether `node` is a `try` or a `with suppress(...)` that goes on after a failed import."""

    def catches(types: ast.AST | None) -> bool:
        return types is None or any(
            isinstance(name, ast.Name) and name.id in _CATCHES_IMPORT_ERROR
            for name in ast.walk(types)
        )

    if isinstance(node, ast.Try):
        return any(catches(h.type) and not isinstance(h.body[-1], ast.Raise) for h in node.handlers)
    match node:
        case ast.With(items=[ast.withitem(context_expr=ast.Call() as call)]):
            return (dotted_name(call.func) or "").endswith("suppress") and catches(call)
    return False


def is_dynamic_import(call: ast.Call) -> bool:
    called = (dotted_name(call.func) or "").rpartition(".")[2]
    return called in ("import_module", "__import__") and bool(call.args)


def _called_for(call: ast.Call, package: str) -> str | None:
    """The module that `import_module("constant")` names."""
    match call.args[0]:
        case ast.Constant(value=str() as name):
            match [*call.args[1:2], *(k.value for k in call.keywords if k.arg == "package")]:
                case [ast.Constant(value=str() as anchor)]:
                    package = anchor
            bare = name.lstrip(".")
            return absolute_name(bare, len(name) - len(bare), package)
    return None


def imports_at(
    node: ast.AST, package: str, deferred: bool = False, optional: bool = False
) -> Iterator[Import]:
    """The imports that `node` itself makes."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            target = alias.name if alias.asname else alias.name.partition(".")[0]
            binds = alias.asname or target
            yield Import(alias.name, None, binds, target, node.lineno, deferred, optional)
    elif isinstance(node, ast.ImportFrom):
        if module := absolute_name(node.module, node.level, package):
            for alias in node.names:
                star = alias.name == "*"
                variable = None if star else alias.asname or alias.name
                target = module if star else f"{module}.{alias.name}"
                yield Import(module, alias.name, variable, target, node.lineno, deferred, optional)
    elif isinstance(node, ast.Call) and is_dynamic_import(node):
        module = _called_for(node, package)
        if module:
            yield Import(module, None, None, module, node.lineno, deferred, optional)


def imports_on_import(tree: ast.Module, package: str) -> Iterator[Import]:
    """The import statements that importing a module runs. It is quick, since it skips the rest."""
    pending: list[ast.AST] = list(tree.body)
    for node in pending:
        yield from imports_at(node, package)
        if isinstance(node, ast.If) and never_runs(node):
            pending += node.orelse
        elif not isinstance(node, FUNCTIONS):
            pending += chain(*blocks_of(node), getattr(node, "handlers", ()))


def imports_of(tree: ast.AST, package: str) -> list[Import]:
    """Every import under `tree` that can run, in order. Relative ones start from `package`."""
    found: list[Import] = []
    pending = [(tree, False, False)]
    while pending:
        node, deferred, optional = pending.pop()
        found += imports_at(node, package, deferred, optional)
        if isinstance(node, FUNCTIONS):
            deferred, optional = True, False
        guarded = getattr(node, "body", ()) if survives_import_error(node) else ()
        skips_body = isinstance(node, ast.If) and never_runs(node)
        children = getattr(node, "orelse", ()) if skips_body else ast.iter_child_nodes(node)
        pending += reversed([(child, deferred, optional or child in guarded) for child in children])
    return found
