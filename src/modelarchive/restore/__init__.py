"""`Contents` -> live objects. This is the only place where archived code runs."""

from collections.abc import Callable
from types import ModuleType

#: Gives the module that pickles a loaded model. That saves an archive, which is the work of the
#: layers above this one, so `modelarchive/__init__.py` sets it.
pickler: Callable[[], ModuleType]
