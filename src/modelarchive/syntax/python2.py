"""Lets today's parser see into source that only an older Python accepts.

The Python 3 copy that is made here is only for analysis. The text is ported later, by hooks.
"""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from typing import Any, NamedTuple

from modelarchive.syntax.nodes import dotted_name
from modelarchive.syntax.parse import parse, parses, split_lines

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


class Python3Copy(NamedTuple):
    #: It parses, and has the original's statements on the original's lines.
    text: str
    tree: ast.Module
    #: Whether only Python 2 accepts the original.
    python2: bool = False


def python_3_copy(text: str) -> Python3Copy:
    """Raises SyntaxError if no Python accepts `text`."""
    with suppress(SyntaxError):
        return Python3Copy(text, parse(text))
    text = _ASYNC_AS_NAME.sub("async_", text)
    if parses(text) or (ported := _from_python_2(text)) is None:
        return Python3Copy(text, parse(text))
    return Python3Copy(ported, parse(ported), python2=True)


def with_original_lines(sliced: str, copy: str, original: str) -> str:
    """Map the sliced Python 3 copy back to the original lines."""
    pairs = list(zip(split_lines(copy), split_lines(original), strict=False))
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


def needs_python_3(tree: ast.Module, futures: frozenset[str]) -> bool:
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


def _from_python_2(text: str) -> str | None:
    from fissix import pygram, pytree
    from fissix.pgen2 import driver, tokenize
    from fissix.pgen2.parse import ParseError

    has_function = re.search(r"__future__.*\bprint_function\b", text)
    grammar = pygram.python_grammar_no_print_statement if has_function else pygram.python_grammar
    try:
        tree = driver.Driver(grammar, pytree.convert).parse_string(text + "\n")
    except (ParseError, tokenize.TokenError, KeyError, SyntaxError, ValueError, RecursionError):
        return None
    for node in list(tree.post_order()):
        if node.children:
            _respell_node(node, pytree.type_repr(node.type))
        else:
            _respell_leaf(node)
    copy = str(tree)[:-1]
    if parses(copy):
        return copy
    # To Python 2 a tab reached the next multiple of eight columns.
    return re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(8), copy)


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
