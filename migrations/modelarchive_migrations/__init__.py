"""The built-in pack of hooks: one small file for each change in torch, NumPy or Python.

Importing the pack imports every module under it, and each registers its hooks. Every load does
so: import parsers and other slow libraries inside the hook that needs them.
"""

import importlib
import pkgutil
from importlib.resources import files

#: The newest releases whose changes the pack covers.
COVERS = ["torch==2.14", "numpy==2.4", "python==3.14"]
#: Hooks for changes up to these releases leave the pack's own adapters alone.
ADAPTERS_WRITTEN_FOR = ["torch==2.14", "numpy==2.4", "python==3.14"]
#: The digests of earlier texts of its definitions, which go on loading without trust.
RETIRED_ADAPTERS = frozenset(files(__name__).joinpath("retired.sha256").read_text().split()[::2])

for _found in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_found.name)
