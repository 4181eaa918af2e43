"""Where code may turn an enum's member into text."""

import ast
import re
from collections.abc import Collection, Iterator

from modelarchive_migrations.python._classes import last_name, statements_in

#: What is said to a person is no output.
_MESSAGES = re.compile(
    r"print|warn\w*|info|debug|error|exception|log|_assert|__repr__|extra_repr|\w*(Error|Warning)"
)


def formatted_in(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions that are turned into text, other than for a message."""
    match node:
        case ast.Raise():
            return
        case ast.Assert(test=test):
            yield from formatted_in(test)
            return
        case ast.FunctionDef(name=name) if _MESSAGES.fullmatch(name) and "repr" in name:
            return
        case ast.Call() if _MESSAGES.fullmatch(last_name(node)):
            return
        case ast.FormattedValue(value=value) if node.conversion != ord("r"):
            yield value
        case ast.Call() if last_name(node) in ("str", "format", "format_map"):
            yield from [*node.args, *(keyword.value for keyword in node.keywords)]
        case ast.Call(args=[ast.Name(id="str" | "format"), values]) if last_name(node) == "map":
            yield values
        case ast.BinOp(op=ast.Mod(), left=ast.Constant(value=str()), right=values):
            yield from values.elts if isinstance(values, ast.Tuple) else [values]
    for child in ast.iter_child_nodes(node):
        yield from formatted_in(child)


def holders_in(tree: ast.Module, classes: Collection[str]) -> set[str]:
    """The names of those enums, and what the module assigns from them or annotates with them."""
    found = set(classes)
    for statement in statements_in(tree):
        match statement:
            case ast.FunctionDef(args=parameters):
                named = [*parameters.args, *parameters.kwonlyargs]
                found |= {p.arg for p in named if p.annotation and mentions(p.annotation, classes)}
            case ast.AnnAssign(target, annotation) if mentions(annotation, classes):
                found.add(last_name(target))
            case ast.Assign([target], value) | ast.For(target, value) if is_held(value, found):
                found.add(last_name(target))
    return found - {""}


def mentions(node: ast.AST, names: Collection[str]) -> bool:
    return any(last_name(part) in names for part in ast.walk(node))


def is_held(node: ast.expr, holders: Collection[str]) -> bool:
    """Whether it is one of `holders`, or an upper-case attribute of one, as `Act.RELU` is."""
    if isinstance(node, ast.Attribute) and node.attr.isupper():
        return last_name(node.value) in holders
    return last_name(node) in holders
