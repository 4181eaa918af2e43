"""Special methods that Python 3 knows by other names, or not at all."""

import ast

from modelarchive.hooks import Source

_RENAMED = {
    "__nonzero__": "__bool__",
    "__div__": "__truediv__",
    "__rdiv__": "__rtruediv__",
    "__idiv__": "__itruediv__",
    "next": "__next__",
}
_IGNORED = ("__cmp__", "__coerce__", "__getslice__", "__setslice__")


def alias_special_methods(source: Source) -> None:
    for cls in source.nodes(ast.ClassDef):
        defined = source.variables(cls)
        for method in cls.body:
            if not isinstance(method, ast.FunctionDef):
                continue
            name = method.name
            if name in _RENAMED and _RENAMED[name] not in defined:
                if name != "next" or len(method.args.args) - len(method.args.defaults) == 1:
                    source.add_after(method, f"{_RENAMED[name]} = {name}")
            elif name == "__eq__" and "__hash__" not in defined:
                # Python 3 makes the class unhashable, and torch keeps modules in sets.
                source.add_after(method, "def __hash__(self): return super().__hash__()")
            elif name in _IGNORED:
                source.warn(method, f"Python 3 never calls `{cls.name}.{name}`.")
