"""What running a statement writes to, through aliases and through the functions that it calls."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.nodes import FUNCTIONS, DefinitionNode, FunctionNode, dotted_name
from modelarchive.syntax.scopes import Binding, Scopes

_ALTERS = re.compile(
    r"add|append|clear|extend|insert|pop|remove|setdefault|update|insort|heappush|shuffle"
    r"|\w*regist\w*|\w*[^_]_"
)
_GIVES_A_PART = ("get", "items", "setdefault", "values")
_MAKING = ("__new__", "__init__", "__call__")
_DEEPEST = 12


@dataclass
class Summary:
    """Full dotted names. One that starts with `<name>` is in that parameter."""

    writes: set[str] = field(default_factory=set)
    returns: set[str] = field(default_factory=set)
    #: The last word of each call, however deep.
    calls: set[str] = field(default_factory=set)


class Writes:
    def __init__(self, names: NameResolver) -> None:
        self._names, self._depth = names, 0
        self._summaries: dict[ast.AST, Summary] = {}
        self._origins: dict[ast.AST, set[str]] = {}

    def of_statement(self, module: Scopes, node: ast.AST) -> Summary:
        """The functions that it only defines do not count."""
        if node not in self._summaries:
            self._summaries[node] = self._of(module, list(run_on_import(node)))
        return self._summaries[node]

    def of_function(self, module: Scopes, function: FunctionNode) -> Summary:
        """Those that it defines count, since a decorator returns one."""
        key = function.args
        if key not in self._summaries and self._depth < _DEEPEST:
            self._summaries[key] = Summary()
            self._depth += 1
            self._summaries[key] = self._of(module, [n for s in function.body for n in ast.walk(s)])
            self._depth -= 1
        return self._summaries.get(key, Summary())

    def _of(self, module: Scopes, nodes: list[ast.AST]) -> Summary:
        found = Summary()
        for node in nodes:
            match node:
                case ast.Attribute(ctx=ast.Store() | ast.Del()):
                    found.writes |= self._members(module, node.value, node.attr)
                case ast.Subscript(ctx=ast.Store() | ast.Del()):
                    found.writes |= self._members(module, node.value, _text(node.slice))
                case ast.AugAssign(target=ast.Name(id=name)):
                    bindings = self._names.bindings(module, name, node.value)
                    found.writes.update(*(self._bound(module, b) for b in bindings if b.imported))
                case ast.Global():
                    found.writes.update(f"{module.name}.{name}" for name in node.names)
                case ast.Return(value=ast.expr() as value):
                    found.returns |= self.origins(module, value)
                case ast.Call():
                    is_for_effect = isinstance(module.parents.get(node), ast.Expr)
                    self._call(module, node.func, node, is_for_effect, found)
            if isinstance(node, DefinitionNode):
                for decorator in node.decorator_list:
                    self._call(module, getattr(decorator, "func", decorator), None, True, found)
            if isinstance(node, ast.ClassDef):
                self._subclassing(module, node, found)
        return found

    def _call(
        self,
        module: Scopes,
        function: ast.expr,
        call: ast.Call | None,
        is_for_effect: bool,
        found: Summary,
    ) -> None:
        word = getattr(function, "attr", None) or getattr(function, "id", "")
        found.calls.add(word)
        arguments, keywords = (call.args, call.keywords) if call else ([], [])
        if dotted_name(function) == "setattr" and len(arguments) == 3:
            found.writes |= self._members(module, arguments[0], _text(arguments[1]))
            return
        callees = [c for name in self.origins(module, function) for c in self._callees(name)]
        for home, definition, owner in callees:
            names = [each.arg for each in definition.args.args]
            given = {k.arg: self.origins(module, k.value) for k in keywords if k.arg}
            if owner is not None and names[:1] in (["self"], ["cls"]):
                given[names.pop(0)] = {owner} - {""}
            given |= {n: self.origins(module, a) for n, a in zip(names, arguments, strict=False)}
            self._add(self.of_function(home, definition), given, found)
        if callees or not (is_for_effect or _ALTERS.fullmatch(word)):
            return
        owners = self.origins(module, getattr(function, "value", function))
        found.writes |= {o for o in owners if self._is_ours(o)}
        found.writes |= {f"{o}.{k.arg}" for o in owners for k in keywords if word == "update"}
        if "os.environ" in owners:
            found.writes.add("os.environ")
        if arguments and _ALTERS.fullmatch(word) and not any(map(self._is_ours, owners)):
            found.writes |= self.origins(module, arguments[0]) if is_for_effect else set()

    def _is_ours(self, name: str) -> bool:
        return name.startswith("<") or self._names.load(name.partition(".")[0]) is not None

    def _add(self, summary: Summary, given: dict[str, set[str]], found: Summary) -> None:
        found.calls |= summary.calls
        for written in summary.writes:
            parameter, is_in_one, rest = written[1:].partition(">")
            roots = given.get(parameter, ()) if is_in_one else ()
            found.writes |= {root + rest for root in roots} if is_in_one else {written}

    def _subclassing(self, module: Scopes, node: ast.ClassDef, found: Summary) -> None:
        """A base or its metaclass may make a note of each new class."""
        lineage = [(module, node)]
        for home, cls in lineage:
            name = f"{home.name}.{cls.name}"
            hooks = [] if cls is node else list(self._methods(home, cls, ["__init_subclass__"]))
            for keyword in cls.keywords:
                for meta in filter(
                    None, map(self._names.class_named, self.origins(home, keyword.value))
                ):
                    hooks += self._methods(*meta, _MAKING[:2])
            for place, hook in hooks:
                self._add(
                    self.of_function(place, hook), {"cls": {name}} if cls is not node else {}, found
                )
            bases = filter(None, map(self._names.class_named, self._names.bases(home, cls)))
            lineage += [base for base in bases if base not in lineage]

    def _callees(self, name: str) -> list[tuple[Scopes, FunctionNode, str | None]]:
        """Each with what its first parameter stands for, if it is a method."""
        if name.startswith("<"):
            return []
        if cls := self._names.class_named(name):
            return [(home, method, "") for home, method in self._methods(*cls, _MAKING)]
        owner, _, last = name.rpartition(".")
        if owner and (cls := self._names.class_named(owner)):
            return [(home, method, owner) for home, method in self._methods(*cls, [last])]
        module = self._names.load(owner) if owner else None
        nodes = [b.node for b in self._names.globals_named(module, last)] if module else []
        return [(module, node, None) for node in nodes if module and isinstance(node, FunctionNode)]

    def _methods(
        self, module: Scopes, cls: ast.ClassDef, names: list[str] | tuple[str, ...]
    ) -> Iterator[tuple[Scopes, FunctionNode]]:
        own = [each for each in cls.body if isinstance(each, FunctionNode)]
        wanted = [each for each in own if each.name in names]
        called = {getattr(n, "attr", "") for each in wanted for n in ast.walk(each)}
        return ((module, each) for each in own if each in wanted or each.name in called)

    def _members(self, module: Scopes, owner: ast.expr, member: str) -> set[str]:
        return {f"{name}.{member}" if member else name for name in self.origins(module, owner)}

    def origins(self, module: Scopes, node: ast.AST) -> set[str]:
        """The globals and parameters that an expression may be, or be a part of."""
        if node not in self._origins:
            self._origins[node] = set()
            self._origins[node] = self._find_origins(module, node)
        return self._origins[node]

    def _find_origins(self, module: Scopes, node: ast.AST) -> set[str]:
        match node:
            case ast.Name(id=name):
                bindings = self._names.bindings(module, name, node)
                return set().union(*(self._bound(module, each) for each in bindings))
            case ast.Attribute(attr="__dict__") | ast.Subscript() | ast.Starred():
                return self.origins(module, node.value)
            case ast.Attribute():
                return {
                    self._names.follow(n).name for n in self._members(module, node.value, node.attr)
                }
            case ast.Tuple() | ast.List():
                return set().union(*(self.origins(module, each) for each in node.elts))
            case ast.Call(func=ast.Name(id="globals")):
                return {module.name}
            case ast.Call(func=ast.Name(id="vars" | "getattr"), args=[owner, *rest]):
                return self._members(module, owner, _text(rest[0]) if rest else "")
            case ast.Call(func=ast.Attribute(value=owner, attr=word)) if word in _GIVES_A_PART:
                return self.origins(module, owner)
            case ast.Call():
                callees = (c for n in self.origins(module, node.func) for c in self._callees(n))
                results = (self.of_function(h, f).returns for h, f, owner in callees if owner != "")
                return {name for each in results for name in each if not name.startswith("<")}
        return set()

    def _bound(self, module: Scopes, binding: Binding) -> set[str]:
        if binding.imported is not None:
            return {self._names.follow(binding.imported.target).name}
        if isinstance(binding.node, ast.arg):
            return {f"<{binding.name}>"}
        loop = module.parents.get(binding.node)
        value = (
            loop.iter
            if isinstance(loop, ast.For) and loop.target is binding.node
            else binding.value
        )
        # A new list that holds a thing is not that thing.
        is_alias = value and (
            value is not binding.value or not isinstance(value, ast.List | ast.Tuple)
        )
        found = self.origins(module, value) if value and is_alias else set()
        is_global = binding.remote or module.scope_of(binding.node) is module.tree
        return found | {f"{module.name}.{binding.name}"} if is_global else found


def run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    """A statement's nodes, those of its classes' bodies too, but not those of its functions."""
    pending = [node]
    for each in pending:
        yield each
        if isinstance(each, FUNCTIONS):
            pending += getattr(each, "decorator_list", ())
        else:
            pending += ast.iter_child_nodes(each)


def _text(node: ast.AST) -> str:
    """A name that is spelled out. Empty for one that is computed."""
    value = getattr(node, "value", None)
    return value if isinstance(value, str) and value.isidentifier() else ""
