"""Turns the code that `torch.fx` generates into a module that depends on none of its internals."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Any

from modelarchive.formats.generated import operator_imports

#: What a GraphModule holds beside an ordinary module's state. Rebuilding it makes these anew.
GRAPH_ATTRIBUTES = frozenset(
    {
        *("_graph", "_code", "code", "_lineno_map", "_prologue_start", "meta", "shape_env"),
        *("_tracer_cls", "_tracer_extras", "_graphmodule_cls_name"),
        *("_replace_hook", "_replace_hooks", "_create_node_hooks", "_erase_node_hooks"),
        *("_deepcopy_hooks", "_graphmodule_graph_node_meta_stack_trace"),
    }
)
SPECS = ("_in_spec", "_out_spec")

#: The shape of a pytree: tuples, lists and dicts with literal keys. None is a leaf.
Tree = Any

_KEPT_ANNOTATIONS = ("torch.Tensor", "int", "float", "bool", "str")


def module_stem(class_name: str) -> str:
    return "traced_" + (re.sub(r"[^0-9a-z]+", "_", class_name.lower()).strip("_")[:40] or "graph")


def traced_source(code: str, trees: dict[str, Tree]) -> str:
    """The source module for `code`, which is fx's imports and its `forward`.

    `trees` has the shape of each of `SPECS` that plain code can replace. Raises SyntaxError or
    ValueError if `code` is not what fx writes.
    """
    statements = ast.parse(code).body
    functions = [s for s in statements if isinstance(s, ast.FunctionDef)]
    if [function.name for function in functions] != ["forward"]:
        raise ValueError("it does not define one function, named forward")
    forward = functions[0]
    forward.returns = None
    for parameter in ast.walk(forward.args):
        if isinstance(parameter, ast.arg) and parameter.annotation is not None:
            kept = ast.unparse(parameter.annotation) in _KEPT_ANNOTATIONS
            parameter.annotation = parameter.annotation if kept else None
    forward.body = [plain for line in forward.body for plain in _plain(line, trees)]
    used = {node.id for node in ast.walk(forward) if isinstance(node, ast.Name)}
    preamble = {line for s in statements if s is not forward for line in _preamble(s, used)}
    if "torch" in used:
        preamble.add("import torch")
    preamble.update(operator_imports(forward))
    ordered = sorted(preamble, key=lambda line: (not line.startswith("import "), line))
    body = ast.unparse(ast.fix_missing_locations(forward))
    return "\n".join([*ordered, "", "", body, ""]).lstrip()


def _preamble(statement: ast.stmt, used: set[str]) -> Iterator[str]:
    """The imports in `statement` that `forward` uses."""
    match statement:
        case ast.Import(names):
            for alias in names:
                if (alias.asname or alias.name.partition(".")[0]) in used:
                    yield ast.unparse(ast.Import([alias]))
        case ast.ImportFrom(module, names, 0):
            module = "operator" if module == "_operator" else module
            for alias in names:
                if (alias.asname or alias.name) in used:
                    renamed = None if alias.asname == alias.name else alias.asname
                    yield ast.unparse(ast.ImportFrom(module, [ast.alias(alias.name, renamed)], 0))
        case ast.Assign([ast.Name("NoneType")]):
            if "NoneType" in used:
                yield "from types import NoneType"
        case ast.Expr(ast.Call(func)) if ast.unparse(func).rpartition(".")[2] == "wrap":
            pass
        case _:
            raise ValueError(f"line {statement.lineno} is neither an import nor forward")


def _plain(statement: ast.stmt, trees: dict[str, Tree]) -> Iterator[ast.stmt]:
    """`statement` without annotations, releases of memory and pytrees."""
    match statement:
        case ast.AnnAssign(target, _, value):
            if value is not None:
                yield from _plain(ast.Assign([target], value), trees)
        case ast.Assign([ast.Name(), *_], ast.Constant(None)):
            pass
        case ast.Assign(
            [ast.Tuple(targets)], ast.Call(_, [inputs, ast.Attribute(_, "_in_spec")])
        ) if "_in_spec" in trees:
            leaves = zip(targets, _leaves(inputs, trees["_in_spec"]), strict=True)
            moved = [(to, leaf) for to, leaf in leaves if ast.unparse(to) != ast.unparse(leaf)]
            read = {n.id for _, leaf in moved for n in ast.walk(leaf) if isinstance(n, ast.Name)}
            if read.isdisjoint(ast.unparse(to) for to, _ in moved):
                yield from (ast.Assign([to], leaf) for to, leaf in moved)
            else:
                names, values = map(list, zip(*moved, strict=True))
                yield ast.Assign([ast.Tuple(names, ast.Store())], ast.Tuple(values, ast.Load()))
        case ast.Return(
            ast.Call(_, [ast.List(leaves) | ast.Tuple(leaves), ast.Attribute(_, "_out_spec")])
        ) if "_out_spec" in trees:
            rest = leaves[::-1]
            try:
                yield ast.Return(_built(trees["_out_spec"], rest))
            except IndexError:
                raise ValueError("it returns fewer values than its pytree holds") from None
        case _:
            yield statement


def _leaves(value: ast.expr, tree: Tree) -> Iterator[ast.expr]:
    if tree is None:
        yield value
        return
    for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
        item: ast.expr = ast.Subscript(value, ast.Constant(key), ast.Load())
        if isinstance(value, ast.List | ast.Tuple) and key in range(len(value.elts)):
            item = value.elts[key]
        elif isinstance(value, ast.Dict):
            keys = [k.value if isinstance(k, ast.Constant) else k for k in value.keys]
            item = value.values[keys.index(key)]
        yield from _leaves(item, branch)


def _built(tree: Tree, rest: list[ast.expr]) -> ast.expr:
    if tree is None:
        return rest.pop()
    if isinstance(tree, dict):
        return ast.Dict(list(map(ast.Constant, tree)), [_built(v, rest) for v in tree.values()])
    items = [_built(branch, rest) for branch in tree]
    return ast.List(items, ast.Load()) if isinstance(tree, list) else ast.Tuple(items, ast.Load())
