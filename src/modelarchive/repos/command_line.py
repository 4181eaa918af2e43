"""Source that parses its command line when imported would parse that of whoever loads it."""

from __future__ import annotations

import ast
import re

from modelarchive.syntax.parse import parse, split_lines

_PARSES = re.compile(r"(\.parse(?:_known)?_args)\(\s*\)")


def parses_command_line(node: ast.AST) -> bool:
    return _PARSES.search(ast.unparse(node)) is not None


def _required_option(node: ast.AST) -> str | None:
    """The attribute that an `add_argument` statement defines, if it has no default."""
    match node:
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="add_argument")) as call):
            flags = [str(arg.value) for arg in call.args if isinstance(arg, ast.Constant)]
            options = {k.arg: getattr(k.value, "value", None) for k in call.keywords}
        case _:
            return None
    is_positional = bool(flags) and not flags[0].startswith("-")
    if options.get("required") or (is_positional and options.get("nargs") not in ("?", "*")):
        long = next((flag for flag in flags if flag.startswith("--")), "".join(flags[:1]))
        return str(options.get("dest") or long.lstrip("-").replace("-", "_"))
    return None


def with_defaults(text: str) -> tuple[str, list[str]]:
    """`text` parsing an empty command line, and the options without defaults that it lost."""
    lines, lost = split_lines(text), []
    for node in ast.walk(parse(text)):
        if isinstance(node, ast.Expr) and (option := _required_option(node)):
            lost.append(option)
            start, end = node.lineno - 1, node.end_lineno or node.lineno
            stub = f"{lines[start][: node.col_offset]}pass  # The required option {option}.\n"
            lines[start:end] = [stub, *"\n" * (end - start - 1)]
    return _PARSES.sub(r"\1([])", "".join(lines)), lost
