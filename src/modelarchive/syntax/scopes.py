"""Which statements may have bound a variable, by Python's rules of scope."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from modelarchive.syntax.imports import Import, Respell, imports_at
from modelarchive.syntax.nodes import COMPREHENSIONS, FUNCTIONS, blocks_of, dotted_name
from modelarchive.syntax.parse import shared_tree

_NAMED = (
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.ExceptHandler,
    ast.MatchAs,
    ast.MatchStar,
)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


@dataclass(frozen=True, eq=False)
class Binding:
    """One place that gives a variable a value."""

    name: str
    #: The statement, or the parameter.
    node: ast.AST
    #: What `name = value` assigns.
    value: ast.expr | None = None
    imported: Import | None = None
    #: Whether it runs whenever its scope does.
    certain: bool = False
    #: Made from another scope, by `global` or `nonlocal`, and so at any time.
    remote: bool = False

    @property
    def position(self) -> tuple[int, int]:
        node = self.node
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.ClassDef):
            return node.end_lineno or 0, node.end_col_offset or 0
        return start_of(node)


def start_of(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


class Scopes:
    """A parsed module. A scope is the node that opens it."""

    def __init__(
        self,
        name: str,
        text: str,
        package: str,
        tree: ast.Module | None = None,
        respell: Respell = lambda entry: entry,
    ) -> None:
        self.name, self.text, self.package, self._respell = name, text, package, respell
        self.tree = tree or shared_tree(text, name)
        #: Parents before their children.
        self.nodes: list[ast.AST] = [self.tree]
        self.parents: dict[ast.AST, ast.AST] = {}
        for node in self.nodes:
            for child in ast.iter_child_nodes(node):
                # Operators and contexts have no fields, and one instance serves all their uses.
                if child._fields or isinstance(child, ast.stmt):
                    self.nodes.append(child)
                    self.parents[child] = node
        self._scopes: dict[ast.AST, ast.AST] = {}

    def ancestors(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Each node around `node`, innermost first, with its child that leads there."""
        while (parent := self.parents.get(node)) is not None:
            yield parent, node
            node = parent

    def scope_of(self, node: ast.AST) -> ast.AST:
        if node not in self._scopes:
            self._scopes[node] = self._find_scope(node)
        return self._scopes[node]

    def _find_scope(self, node: ast.AST) -> ast.AST:
        outermost_iterable = None
        for parent, child in self.ancestors(node):
            if isinstance(parent, ast.comprehension) and child is parent.iter:
                outermost_iterable = parent
            elif isinstance(parent, COMPREHENSIONS):
                if outermost_iterable is not parent.generators[0]:
                    return parent
            elif isinstance(parent, ast.Lambda):
                if child is parent.body:
                    return parent
            elif isinstance(parent, (*FUNCTIONS, ast.ClassDef)) and isinstance(child, ast.stmt):
                return parent
        return self.tree

    @cached_property
    def table(self) -> dict[ast.AST, dict[str, list[Binding]]]:
        """Each scope's bindings, in order. Those of star imports are under `*`."""
        declared = {
            (self.scope_of(node), name): node
            for node in self.nodes
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        table: dict[ast.AST, dict[str, list[Binding]]] = defaultdict(dict)
        for node in self.nodes:
            for name, place, value, imported in self._bound_by(node):
                scope = self._scope_bound_in(node, place)
                declaration = declared.get((scope, name))
                certain = isinstance(node, ast.arg) or (
                    self.parents.get(place) is scope and isinstance(place, ast.stmt)
                )
                if isinstance(declaration, ast.Global):
                    scope = self.tree
                elif declaration is not None:
                    scope = self._enclosing(scope)
                remote = declaration is not None
                binding = Binding(name, place, value, imported, certain and not remote, remote)
                table[scope].setdefault(name, []).append(binding)
        for variables in table.values():
            for bindings in variables.values():
                bindings.sort(key=lambda binding: binding.position)
        return table

    def _scope_bound_in(self, node: ast.AST, place: ast.AST) -> ast.AST:
        if isinstance(node, ast.arg):
            return self.parents[self.parents[node]]
        scope = self.scope_of(node)
        while isinstance(place, ast.NamedExpr) and isinstance(scope, COMPREHENSIONS):
            scope = self.scope_of(scope)
        return scope

    def _bound_by(
        self, node: ast.AST
    ) -> Iterator[tuple[str, ast.AST, ast.expr | None, Import | None]]:
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                yield node.id, *self._assignment(node), None
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for imported in map(self._respell, imports_at(node, self.package)):
                yield imported.binds or "*", node, None, imported
        elif isinstance(node, ast.arg):
            yield node.arg, node, None, None
        elif isinstance(node, _NAMED) and node.name:
            yield node.name, node, None, None

    def _assignment(self, target: ast.Name) -> tuple[ast.AST, ast.expr | None]:
        """The statement that stores to `target`, and the value if it is spelled out."""
        parent = self.parents[target]
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            return parent, parent.value
        if isinstance(parent, ast.AugAssign):
            return parent, None
        statement = self.parents.get(parent)
        if isinstance(parent, ast.Tuple | ast.List) and isinstance(statement, ast.Assign):
            values = statement.value.elts if isinstance(statement.value, ast.Tuple) else []
            paired = len(values) == len(parent.elts) and not any(
                isinstance(item, ast.Starred) for item in (*values, *parent.elts)
            )
            return statement, values[parent.elts.index(target)] if paired else None
        return target, None

    def _enclosing(self, scope: ast.AST) -> ast.AST:
        """The next scope whose variables `scope` can see. A class's are hidden."""
        scope = self.scope_of(scope)
        while isinstance(scope, ast.ClassDef):
            scope = self.scope_of(scope)
        return scope

    def visible_scopes(self, node: ast.AST) -> Iterator[ast.AST]:
        scope = self.scope_of(node)
        yield scope
        while scope is not self.tree:
            yield (scope := self._enclosing(scope))

    def reaching(self, name: str, at: ast.AST, stars: list[Binding] | None = None) -> list[Binding]:
        """The bindings that may hold when `at` runs. `stars` are those that bring in `name`."""
        immediate = True
        for scope in self.visible_scopes(at):
            bindings = self.table[scope].get(name, [])
            if scope is self.tree and stars:
                bindings = sorted([*bindings, *stars], key=lambda binding: binding.position)
            if immediate and (latest := self._since_last_in_block(bindings, at, scope)):
                return latest
            if immediate and not self._repeats(at, scope):
                earlier = [b for b in bindings if b.remote or b.position <= start_of(at)]
                if earlier:
                    return last_to_hold(earlier)
                if bindings and isinstance(scope, (*FUNCTIONS, *COMPREHENSIONS)):
                    return bindings
            elif bindings:
                return last_to_hold(bindings) if scope is self.tree and not immediate else bindings
            immediate = immediate and not isinstance(scope, FUNCTIONS)
        return []

    def _since_last_in_block(
        self, bindings: list[Binding], at: ast.AST, scope: ast.AST
    ) -> list[Binding]:
        """The last binding that an earlier statement of a block around `at` makes, and those after.

        Empty if there is none, or if a loop may come round to `at` without passing it again.
        """
        earlier = [b for b in bindings if b.position <= start_of(at)]
        for parent, child in self.ancestors(at) if earlier else ():
            block = next((b for b in blocks_of(parent) if child in b), ())
            for index in reversed(range(len(earlier)) if block else ()):
                if earlier[index].node in block and earlier[index].node is not child:
                    return earlier[index:] + [b for b in bindings if b.remote]
            if parent is scope or isinstance(parent, _LOOPS):
                break
        return []

    def _repeats(self, node: ast.AST, scope: ast.AST) -> bool:
        for parent, _ in self.ancestors(node):
            if parent is scope:
                break
            if isinstance(parent, _LOOPS):
                return True
        return False

    def enclosing_class(self, node: ast.AST) -> tuple[ast.ClassDef, ast.FunctionDef] | None:
        """The class and the method that `node` is in."""
        for parent, child in self.ancestors(node):
            if isinstance(parent, ast.ClassDef) and isinstance(child, ast.FunctionDef):
                return parent, child
        return None

    @cached_property
    def has_hidden_names(self) -> bool:
        """Whether the module may give itself names that no statement of it spells."""
        return "__getattr__" in self.table[self.tree] or any(map(self._opens_globals, self.nodes))

    def _opens_globals(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(func=ast.Name(id="exec")):
                return True
            case ast.Call(func=ast.Name(id="globals" | "vars" | "locals" as called), args=[]):
                if called != "globals" and self.scope_of(node) is not self.tree:
                    return False
            case ast.Subscript(value=modules) if dotted_name(modules) == "sys.modules":
                pass
            case _:
                return False
        match self.parents[node]:
            case ast.Subscript(ctx=ast.Load()) | ast.Attribute(attr="get") | ast.Compare():
                return False
            case ast.Call(func=ast.Name(id="getattr" | "hasattr")):
                return False
        return True

    @cached_property
    def assigned_attributes(self) -> dict[str, list[ast.AST]]:
        """The places that set an attribute of any object, by the attribute's name."""
        found: dict[str, list[ast.AST]] = {}
        for node in self.nodes:
            match node:
                case ast.Attribute(attr=name, ctx=ast.Store()):
                    pass
                case ast.Call(func=ast.Name(id="setattr"), args=[_, ast.Constant(str(name)), _]):
                    pass
                case _:
                    continue
            found.setdefault(name, []).append(node)
        return found

    def is_initialising(self, target: ast.AST) -> bool:
        """Whether one of `assigned_attributes` is a constructor's, on its own instance."""
        is_own = isinstance(target, ast.Attribute) and dotted_name(target.value) == "self"
        return is_own and getattr(self.scope_of(target), "name", "") == "__init__"

    @cached_property
    def variables(self) -> set[str]:
        """Every name that the module binds or reads."""
        used = {node.id for node in self.nodes if isinstance(node, ast.Name)}
        return used.union(*self.table.values())


def last_to_hold(bindings: list[Binding]) -> list[Binding]:
    """Leave out those that a later, certain binding overwrites."""
    last = max((i for i, binding in enumerate(bindings) if binding.certain), default=0)
    return [binding for i, binding in enumerate(bindings) if i >= last or binding.remote]
