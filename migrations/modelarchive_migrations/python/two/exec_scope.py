"""Python 2's `exec` could set a function's local variables."""

import ast

from modelarchive.hooks import Source


def warn_of_exec(source: Source) -> None:
    for call in source.nodes(ast.Call):
        if source.is_builtin(call.func, "exec") and len(call.args) == 1:
            strings = (node.value for node in source.nodes(ast.Constant, call))
            first = next((text for text in strings if isinstance(text, str)), "")
            if isinstance(source.scope(call), ast.FunctionDef) and not first.startswith("self."):
                source.warn(call, "`exec` can no longer assign to a local variable.")
