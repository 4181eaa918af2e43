"""`pkg_resources` had a `packaging` of its own."""

import pkgutil
from typing import Any


def from_packaging(name: str) -> Any:
    """An import would find the archive's copy, if it has one, which may lack what is needed."""
    return pkgutil.resolve_name(f"packaging.{name}")
