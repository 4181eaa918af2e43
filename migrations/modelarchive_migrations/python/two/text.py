"""Python 2's `str` was both bytes and text. Its strings load as text."""

import ast
import codecs
from typing import Any

from modelarchive.hooks import Source

_TEXT_CODECS = ("ascii", "utf-8", "iso8859-1")


def as_text(value: Any, encoding: str = "utf-8", errors: str = "strict") -> Any:
    """Python 2's `value.decode(encoding)`, of a string that may be text already."""
    return value if isinstance(value, str) else value.decode(encoding, errors)


def keep_strings_alike(source: Source) -> None:
    for call in source.nodes(ast.Call):
        match call:
            case ast.Call(
                func=ast.Attribute(attr="decode" | "encode") as method,
                args=[ast.Constant(value=str() as codec) as first, *_],
            ) if _is_text_codec(codec):
                if method.attr == "decode":
                    dot = source.text.rindex(".", 0, source.span(method)[1])
                    source.wrap(call, f"{source.meta.use(as_text)}(", "")
                    source.splice(dot, source.span(first)[0], ", ")
                else:
                    source.warn(call, "Encoded text no longer equals a `str`, as in Python 2.")
    # `mode == b"max"` would now be false whatever `mode` is.
    for comparison in source.nodes(ast.Compare):
        for side in (comparison.left, *comparison.comparators):
            if isinstance(side, ast.Constant) and isinstance(side.value, bytes):
                source.warn(side, "A bytes literal no longer equals a `str`, as in Python 2.")


def _is_text_codec(name: str) -> bool:
    try:
        return codecs.lookup(name).name in _TEXT_CODECS
    except (LookupError, ValueError):
        return False
