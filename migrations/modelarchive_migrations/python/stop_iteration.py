"""Until Python 3.7, raising `StopIteration` ended a generator."""

import ast

from modelarchive.hooks import Meta, import_hook


@import_hook(saved_with="python<3.7", per="module")
def return_from_generators(meta: Meta) -> None:
    """End a generator with `return`."""
    if "raise StopIteration" not in meta.module_src or not (source := meta.parse()):
        return
    generators = {source.scope(node) for node in source.nodes(ast.Yield)}
    for node in source.nodes(ast.Raise):
        stops = ast.unparse(node) in ("raise StopIteration", "raise StopIteration()")
        in_try = any(isinstance(outer, ast.Try) for outer in source.ancestors(node))
        if stops and source.scope(node) in generators and not in_try:
            source.replace(node, "return")
    source.commit()
