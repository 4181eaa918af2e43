"""Until Python 3.11, flags such as `(?i)` held for a whole pattern wherever they stood."""

import ast
import re
from typing import Any

from modelarchive.hooks import (
    Call,
    Expression,
    Module,
    register_functional_loader,
    register_module_loader,
)

_FUNCTIONS = "compile findall finditer fullmatch match search split sub subn"


def with_flags_first(pattern: Any) -> Any:
    if isinstance(pattern, bytes):
        return with_flags_first(pattern.decode("latin-1")).encode("latin-1")
    if not isinstance(pattern, str):
        return pattern
    # Escapes and character classes are matched too, so that no flags are seen in them.
    tokens = re.compile(r"(\\.|\[\^?\]?(?:\\.|[^\]\\])*\])|(\(\?[aiLmsux]+\))", re.DOTALL)
    flags = "".join(flag for _, flag in tokens.findall(pattern))
    return flags + tokens.sub(r"\1", pattern)


@register_functional_loader(
    [f"re.{name}" for name in _FUNCTIONS.split()], saved_with="python<3.11", harmless=True
)
def move_flags_in_source(call: Call) -> None:
    """Flags may stand anywhere in the pattern."""
    if not (call.is_explicit and call.tree):
        return
    holder: Any = call.args or call.kwargs
    key = 0 if call.args else "pattern"
    pattern = holder[key] if call.args else holder.get(key)
    if isinstance(pattern, str | bytes):
        holder[key] = with_flags_first(pattern)
    elif isinstance(pattern, Expression) and _may_misplace_flags(pattern):
        holder[key] = call.nested(with_flags_first, pattern)


@register_module_loader("re._compile", saved_with="python<3.11", harmless=True)
def move_flags_in_saved_patterns(module: Module) -> None:
    """Flags may stand anywhere in a saved pattern."""
    if module.is_instance and (moved := with_flags_first(module.args[0])) != module.args[0]:
        module.args[0] = moved


def _may_misplace_flags(pattern: Expression, is_whole: bool = True, depth: int = 4) -> bool:
    """Flags at the start of one part may still be inside the pattern that is made from it."""
    node = pattern.node
    if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        text = node.value if isinstance(node.value, str) else node.value.decode("latin-1")
        text = text if is_whole else f" {text}"
        return bool(with_flags_first(text) != text)
    if depth and (origins := pattern.definitions):
        return any(_may_misplace_flags(each, is_whole, depth - 1) for each in origins)
    parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    return any(_may_misplace_flags(pattern.part(part), False, depth) for part in parts)
