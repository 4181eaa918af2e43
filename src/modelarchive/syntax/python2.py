"""Lets today's parser see into source that only an older Python accepts.

The twin that is made here serves analysis alone. The text is ported later, by hooks.
"""

from __future__ import annotations

import ast
import re
from typing import Any, NamedTuple

from modelarchive.syntax.imports import dotted_name
from modelarchive.syntax.slicing.modules import parse, split_lines

PARSE_ERRORS = (SyntaxError, ValueError, RecursionError)

_ASYNC_AS_NAME = re.compile(r"\basync\b(?!\s+(def|for|with)\b)")
_PYTHON_3_NODES = (
    ast.JoinedStr,
    ast.AnnAssign,
    ast.Nonlocal,
    ast.YieldFrom,
    ast.MatMult,
    ast.NamedExpr,
    ast.AsyncFunctionDef,
)


class Twin(NamedTuple):
    #: It parses, and has the original's statements on the original's lines.
    text: str
    #: Whether only Python 2 accepts the original.
    python2: bool = False


def twin_of(text: str) -> Twin:
    """Raises SyntaxError if no Python accepts `text`."""
    if _parses(text):
        return Twin(text)
    text = _ASYNC_AS_NAME.sub("async_", text)
    if _parses(text):
        return Twin(text)
    if (twin := _from_python_2(text)) is not None and _parses(twin):
        return Twin(twin, python2=True)
    try:
        parse(twin or text)
    except (ValueError, RecursionError) as error:
        raise SyntaxError(str(error)) from None
    raise SyntaxError("it cannot be parsed")


def restored(sliced: str, twin: str, original: str) -> str:
    """What was kept of a twin, with its lines as the original has them."""
    pairs = list(zip(split_lines(twin), split_lines(original), strict=False))
    # A script's definitions may have moved, and changed their indentation.
    moved = {new.strip(): old.strip() for new, old in pairs if new.strip() != old.strip()}
    lines = split_lines(sliced)
    in_place = len(lines) >= len(pairs)
    for number, line in enumerate(lines):
        if in_place and number < len(pairs) and line == pairs[number][0]:
            lines[number] = pairs[number][1]
        elif line.strip() in moved:
            lines[number] = line.replace(line.strip(), moved[line.strip()])
    return "".join(lines)


def needs_python_3(tree: ast.Module, futures: set[str]) -> bool:
    """Whether Python 2 could not have run this."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[]):
                return True
            case ast.Call(func=called, keywords=[_, *_]) if dotted_name(called) == "print":
                if "print_function" not in futures:
                    return True
            case ast.arguments(kwonlyargs=[_, *_]) | ast.arg(annotation=ast.expr()):
                return True
            case ast.FunctionDef(returns=ast.expr()) | ast.ClassDef(keywords=[_, *_]):
                return True
        if isinstance(node, _PYTHON_3_NODES):
            return True
    return False


def _parses(text: str) -> bool:
    try:
        parse(text)
    except PARSE_ERRORS:
        return False
    return True


def _from_python_2(text: str) -> str | None:
    from fissix import pygram, pytree
    from fissix.pgen2 import driver, tokenize
    from fissix.pgen2.parse import ParseError

    has_function = re.search(r"__future__.*\bprint_function\b", text)
    grammar = pygram.python_grammar_no_print_statement if has_function else pygram.python_grammar
    try:
        tree = driver.Driver(grammar, pytree.convert).parse_string(text + "\n")
    except (ParseError, tokenize.TokenError, KeyError, *PARSE_ERRORS):
        return None
    for node in list(tree.post_order()):
        if node.children:
            _respell_node(node, pytree.type_repr(node.type))
        else:
            _respell_leaf(node)
    twin = str(tree)[:-1]
    if _parses(twin):
        return twin
    # To Python 2 a tab reached the next multiple of eight columns.
    return re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(8), twin)


def _respell_leaf(leaf: Any) -> None:
    if leaf.value == "<>":
        leaf.value = "!="
    elif leaf.value[:1].isdigit():
        leaf.value = re.sub(r"^0+(?=\d+$)", "0o", leaf.value.rstrip("lL"))
    elif re.match(r"(?i)ur['\"]", leaf.value):
        leaf.value = leaf.value[1:]
    elif re.match(r"['\"].*?\\[uUN]", leaf.value, re.DOTALL):
        leaf.value = "r" + leaf.value


def _respell_node(node: Any, kind: str) -> None:
    first, last = node.children[0], list(node.leaves())[-1]
    commas = [child for child in node.children if getattr(child, "value", None) == ","]
    if kind in ("print_stmt", "exec_stmt") and ">>" not in str(node.children[1])[:3]:
        first.value += "("
        last.value += ")"
    elif kind == "raise_stmt" and commas:
        commas[0].value = "("
        last.value += ")"
    elif kind == "except_clause" and commas:
        commas[0].value = " as "
    elif kind == "atom" and getattr(first, "value", None) == "`":
        first.value, last.value = "repr(", ")"
    elif kind in ("tfpdef", "vfpdef"):  # A parameter that unpacks a tuple.
        first.value = last.value = ""
    elif kind == "testlist_safe":  # `[x for x in 1, 2]`
        next(node.leaves()).prefix += "("
        last.value += ")"
