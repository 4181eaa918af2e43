"""Where the value of an expression goes, within its function."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator

from modelarchive.syntax.names import NameResolver
from modelarchive.syntax.scopes import Scopes


class Uses:
    """`Expression.uses` has the vocabulary."""

    def __init__(self, module: Scopes, names: NameResolver) -> None:
        self._module, self._names, self.parents = module, names, module.parents
        self._mentions: dict[tuple[ast.AST, str], list[ast.Name]] = defaultdict(list)
        for node in module.nodes:
            if isinstance(node, ast.Name) and (function := self._function_of(node)):
                self._mentions[function, node.id].append(node)

    def _function_of(self, node: ast.AST) -> ast.FunctionDef | None:
        """The outermost function around `node`, so that closures count as part of it."""
        scopes = self._module.visible_scopes(node)
        return [None, *(scope for scope in scopes if isinstance(scope, ast.FunctionDef))][-1]

    def reached(self, node: ast.AST, through: Collection[str] = ()) -> set[str]:
        """The uses of `node`, followed through local variables and the uses in `through`."""
        found, seen, pending = set(), {node}, [node]
        while pending:
            for name, result in self._direct(pending.pop()):
                if name != "variable" and name not in through:
                    found.add(name)
                elif result not in seen:
                    seen.add(result)
                    pending.append(result)
        return found

    def _readers(self, target: ast.expr) -> Iterator[tuple[str, ast.AST]]:
        function = self._function_of(target)
        is_shared = function and any(isinstance(node, ast.Global) for node in function.body)
        if not isinstance(target, ast.Name) or not function or is_shared:
            yield "unknown", target
            return
        for mention in self._mentions[function, target.id]:
            if isinstance(self.parents[mention], ast.AugAssign) or type(mention.ctx) is ast.Load:
                yield "variable", mention

    def _direct(self, node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
        parent = self.parents[node]
        match parent:
            case ast.Expr():
                pass
            case ast.Assign(targets):
                for target in targets:
                    yield from self._assignment(target)
            case ast.If(test) | ast.While(test) | ast.Assert(test) | ast.IfExp(test) if (
                node is test
            ):
                yield "test", parent
            case ast.comprehension(ifs=tests) if node in tests:
                yield "test", parent
            case ast.UnaryOp(ast.Not()):
                yield "test", parent
            case ast.BoolOp() | ast.IfExp():
                yield "variable", parent
            case ast.BinOp(op=operator) | ast.UnaryOp(op=operator):
                yield type(operator).__name__, parent
            case ast.AugAssign(target) if node is target:
                yield "write", parent
            case ast.Subscript(value, index, context) if node is value:
                position = f":{index.value!r}" if isinstance(index, ast.Constant) else ""
                yield "write" if isinstance(context, ast.Store) else f"element{position}", parent
            case ast.Subscript():
                yield "index", parent
            case ast.Tuple() if getattr(self.parents[parent], "slice", None) is parent:
                yield "index", parent
            case ast.Attribute(attr=name):
                is_called = getattr(self.parents[parent], "func", None) is parent
                in_place = is_called and name.endswith("_") and not name.startswith("_")
                yield "write" if in_place else name, self.parents[parent] if is_called else parent
            case ast.Call(args=arguments) if node in arguments:
                yield self._argument(parent, arguments.index(node)), parent
            case ast.keyword(arg=str(keyword)) if isinstance(
                call := self.parents[parent], ast.Call
            ):
                yield self._argument(call, keyword), call
            case _:
                yield "unknown", parent

    def _assignment(self, target: ast.expr) -> Iterator[tuple[str, ast.AST]]:
        if not isinstance(target, ast.Tuple | ast.List):
            yield from self._readers(target)
            return
        for position, part in enumerate(target.elts):
            for name, reader in self._readers(part):
                yield f"element:{position}" if name == "variable" else name, reader

    def _argument(self, call: ast.Call, position: int | str) -> str:
        function = self._names.name(self._module, call.func)
        if function and function.startswith(("torch.", "builtins.")):
            name = function.rpartition(".")[2]
        elif function is None and isinstance(call.func, ast.Attribute):
            name = call.func.attr
            position = position + 1 if isinstance(position, int) else position
        else:
            return "unknown"
        return name.removesuffix("_") + (f":{position}" if position else "")
