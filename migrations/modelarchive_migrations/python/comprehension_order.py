"""Until Python 3.8, a dictionary comprehension computed each value before its key."""

import ast
import re

from modelarchive.hooks import Meta, import_hook
from modelarchive_migrations.python._classes import last_name

_ADVANCING = re.compile(r"next|__next__|pop\w*|read\w*|rand\w*|choice")


@import_hook(saved_with="python<3.8", per="module")
def warn_of_order(meta: Meta) -> None:
    """Warns where a comprehension's key and value both advance an iterator or draw a number."""
    if not re.search(r"\{[^{}]*\bfor\b", meta.module_src) or not (source := meta.parse()):
        return
    for node in source.nodes(ast.DictComp):
        if all(
            any(_ADVANCING.fullmatch(last_name(call)) for call in source.nodes(ast.Call, part))
            for part in (node.key, node.value)
        ):
            source.warn(node, "Since Python 3.8, each key is computed before its value.")
