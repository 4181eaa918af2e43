"""Inside a package, Python 2 looked for a module among its siblings first."""

import ast

from modelarchive.hooks import Source


def make_imports_explicit(source: Source) -> None:
    meta = source.meta
    package = meta.module_name if meta.is_package else meta.module_name.rpartition(".")[0]
    futures = (node for node in source.nodes(ast.ImportFrom) if node.module == "__future__")
    if not package or any(name.name == "absolute_import" for f in futures for name in f.names):
        return

    def is_sibling(name: str) -> bool:
        sibling = f"{package}.{name.partition('.')[0]}."
        return any(f"{module}.".startswith(sibling) for module in meta.modules)

    for node in source.nodes(ast.ImportFrom):
        if node.level == 0 and node.module and is_sibling(node.module):
            start = source.text.index(node.module.partition(".")[0], source.span(node)[0] + 4)
            source.splice(start, start, ".")
    for statement in source.nodes(ast.Import):
        if any(is_sibling(alias.name) for alias in statement.names):
            imports = (
                _relative(alias) if is_sibling(alias.name) else f"import {ast.unparse(alias)}"
                for alias in statement.names
            )
            source.replace(statement, "; ".join(imports))


def _relative(alias: ast.alias) -> str:
    parent, _, name = alias.name.rpartition(".")
    if alias.asname:
        return f"from .{parent} import {name} as {alias.asname}"
    if parent:  # `import a.b` loads `b` and binds `a`
        return f"from .{parent} import {name} as _{name}; from . import {parent.partition('.')[0]}"
    return f"from . import {name}"
