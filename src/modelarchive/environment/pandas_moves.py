"""Where the installed pandas says that its old names are now. Nothing is imported to ask."""

from __future__ import annotations

import ast
from functools import lru_cache
from pathlib import Path

from modelarchive.environment.installed import locate
from modelarchive.graph.nodes import Name

COMPAT = "pandas.compat.pickle_compat"
_TABLE = "_class_locations_map"


def is_pandas(name: Name | None) -> bool:
    """Whether it is a class or a function of the installed pandas."""
    if name is None or name.codebase is not None or not name.qualname:
        return False
    return name.module.partition(".")[0] == "pandas"


def as_pandas_reads(name: Name) -> Name:
    location = locate(COMPAT) if is_pandas(name) else None
    if location is None or location.file is None:
        return name
    return _moves(location.file).get(name, name)


@lru_cache(maxsize=4)
def _moves(file: Path) -> dict[Name, Name]:
    try:
        for statement in ast.parse(file.read_bytes()).body:
            match statement:
                case ast.Assign([ast.Name(variable)], ast.Dict() as table) | ast.AnnAssign(
                    ast.Name(variable), _, ast.Dict() as table
                ) if variable == _TABLE:
                    return {Name(*old): Name(*new) for old, new in ast.literal_eval(table).items()}
    except (OSError, SyntaxError, ValueError, TypeError):
        pass  # The old names are then reported as gone.
    return {}
