"""Python 2's syntax, by way of fissix. Only what Python 3 refuses or misreads is changed."""

import importlib
import logging
import re
from typing import Any

from modelarchive.hooks import Meta, without_warnings

_FIXERS = [
    "except",
    "exec",
    "metaclass",
    "ne",
    "numliterals",
    "paren",
    "print",
    "raise",
    "repr",
    "throw",
    "tuple_params",
]
# What parses as Python 3 but means something else there.
_SUSPECT = re.compile(r"\bprint\b|\bexec\b|\bexcept\b.*,|__metaclass__|\\[uUN]|\braise *\(")
_STRING = re.compile(r"([a-zA-Z]*)(.*)", re.DOTALL)


def port_syntax(meta: Meta) -> str:
    """The text in Python 3's syntax. Raises `SyntaxError` if it is not Python 2."""
    text = meta.module_src
    if not _SUSPECT.search(text) and meta.parse():
        return text
    ported = _refactor(text, expand_tabs=False)
    return ported if meta.parse(ported) else _refactor(text, expand_tabs=True)


def _refactor(text: str, *, expand_tabs: bool) -> str:
    with without_warnings():
        refactor = importlib.import_module("fissix.refactor")
    from fissix.pgen2 import parse, token, tokenize

    tool = refactor.RefactoringTool([f"fissix.fixes.fix_{name}" for name in _FIXERS])
    tool.driver.logger = logging.getLogger(__name__)
    futures = refactor._detect_future_features(text)
    if "print_function" in futures:
        tool.driver.grammar = refactor.pygram.python_grammar_no_print_statement
    try:
        tree = tool.driver.parse_string(text + "\n")
    except (parse.ParseError, tokenize.TokenError) as error:
        raise SyntaxError(str(error)) from error
    tree.future_features = futures
    for leaf in list(tree.leaves()):
        if leaf.type == token.STRING:
            leaf.value = _port_string(leaf.value, "unicode_literals" in futures)
        elif leaf.value == "print" and _reads_as_call(leaf):
            # The fixer would double the parentheses, unless it sees a call already.
            leaf.parent.type = refactor.pygram.python_symbols.power
    if expand_tabs:
        _expand_tabs(tree)
    tool.refactor_tree(tree, "source")
    return str(tree)[:-1]


def _reads_as_call(keyword: Any) -> bool:
    """Whether all that follows a `print` is in one pair of parentheses."""
    match keyword.parent.children:
        case [first, argument] if first is keyword and argument.children:
            return getattr(argument.children[0], "value", None) == "("
    return False


def _port_string(literal: str, unicode_literals: bool) -> str:
    """Drop the `u` of `ur''`, and keep `\\u` as two characters where it was not an escape."""
    match = _STRING.fullmatch(literal)
    assert match is not None
    prefix, body = match[1].lower(), match[2]
    if prefix == "ur":
        return f"r{body}"
    if prefix or unicode_literals:
        return literal
    return re.sub(r"\\(.)", lambda escape: "\\" * (escape[1] in "uUN") + escape[0], body)


def _expand_tabs(tree: Any) -> None:
    """Indent with spaces. To Python 2 a tab reached the next multiple of eight columns."""
    for leaf in tree.leaves():
        if "\t" in leaf.prefix:
            leaf.prefix = leaf.prefix.expandtabs(8)
        if leaf.value.isspace():
            leaf.value = leaf.value.expandtabs(8)
