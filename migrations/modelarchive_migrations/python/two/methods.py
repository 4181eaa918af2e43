"""Methods and attributes of builtin types that Python 3 renamed or dropped."""

import ast
import re

from modelarchive.hooks import Source

_VIEWS = re.compile(r"(iter|view)(keys|values|items)")
_ATTRIBUTES = {
    "func_closure": "__closure__",
    "func_code": "__code__",
    "func_defaults": "__defaults__",
    "func_globals": "__globals__",
    "func_name": "__name__",
    "im_func": "__func__",
    "im_self": "__self__",
}


def rename_methods(source: Source) -> None:
    own = {node.name for node in source.nodes(ast.FunctionDef)}
    own |= {node.attr for node in source.nodes(ast.Attribute) if isinstance(node.ctx, ast.Store)}
    for node in source.nodes(ast.Attribute):
        call = source.parents[node]
        if not (isinstance(call, ast.Call) and call.func is node):
            if node.attr in _ATTRIBUTES.keys() - own and _is_function(node.value):
                source.rename_attribute(node, _ATTRIBUTES[node.attr])
        elif node.attr == "next" and not call.args and not call.keywords:
            _call_next(source, node, call)
        elif node.attr in own or call.keywords:
            continue
        elif node.attr == "has_key" and len(call.args) == 1:
            _test_membership(source, node, call)
        elif (view := _VIEWS.fullmatch(node.attr)) and not call.args:
            source.rename_attribute(node, view[2])
            user = source.parents[call]
            if view[1] == "iter" and not _takes_any_iterable(user):
                source.wrap(call, "iter(", ")")


def _is_function(node: ast.expr) -> bool:
    """Rules out a configuration's `args.func_name`."""
    return not re.search(r"^self$|args|opt|cfg|conf", ast.unparse(node).rpartition(".")[2])


def _takes_any_iterable(user: ast.AST) -> bool:
    if isinstance(user, ast.Call):
        return ast.unparse(user.func) != "next"
    return isinstance(user, ast.For | ast.comprehension | ast.Starred | ast.Compare)


def _call_next(source: Source, method: ast.Attribute, call: ast.Call) -> None:
    """A class's own `next` stays, and gains `__next__` beside it."""
    receiver = ast.unparse(method.value)
    if receiver == "self":
        return
    if receiver.startswith("super(") or source.definitions("next", call):
        source.rename_attribute(method, "__next__")
    else:
        dot = source.text.rindex(".", 0, source.span(method)[1])
        source.wrap(call, "next(", "")
        source.splice(dot, source.span(call)[1], ")")


def _test_membership(source: Source, method: ast.Attribute, call: ast.Call) -> None:
    key = call.args[0]
    is_simple = isinstance(key, ast.Name | ast.Constant) and "\n" not in source.text_of(call)
    if not is_simple or not isinstance(method.value, ast.Name | ast.Attribute):
        source.rename_attribute(method, "__contains__")
        return
    test = f"{source.text_of(key)} in {source.text_of(method.value)}"
    binds_loosely = ast.If | ast.IfExp | ast.BoolOp | ast.Assign | ast.Return | ast.comprehension
    source.replace(call, test if isinstance(source.parents[call], binds_loosely) else f"({test})")
