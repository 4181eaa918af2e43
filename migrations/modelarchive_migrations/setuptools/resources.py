"""The data files that `pkg_resources` found beside a module."""

import importlib
import os

from ._registration import stand_in


@stand_in
def resource_filename(package_or_requirement: str, resource_name: str) -> str:
    """The path of a file or folder in a package, or beside a module."""
    module = importlib.import_module(package_or_requirement)
    folder = os.path.dirname(module.__file__) if module.__file__ else next(iter(module.__path__))
    return os.path.join(folder, *resource_name.split("/")) if resource_name else folder
