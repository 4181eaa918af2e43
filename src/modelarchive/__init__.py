"""Keep PyTorch models for the long term: the same outputs, years later, without the repo.

The names below are public, and stay working for good. Each is imported on first use, so that
`import modelarchive` is quick and needs no torch.
"""

import importlib
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING

from modelarchive import restore as _restore
from modelarchive.errors import (
    ArchiveError,
    ArchiveWarning,
    CaptureError,
    CorruptArchiveError,
    MigrationError,
    UnsupportedFormatError,
    UntrustedArchiveError,
)
from modelarchive.util.signals import handlers_deferred as _handlers_deferred
from modelarchive.version import __version__

if TYPE_CHECKING:
    from modelarchive.api.archive import Archive, open
    from modelarchive.api.load import load
    from modelarchive.api.migrate import migrate
    from modelarchive.api.save import async_save, save
    from modelarchive.api.verify import verify
    from modelarchive.hooks import (
        adapter,
        checked,
        import_hook,
        register_functional_loader,
        register_module_loader,
        register_op_loader,
        register_tensor_method_loader,
        rename,
        unchecked,
    )
    from modelarchive.hooks.reducers import register_reducer
    from modelarchive.limits import Limits
    from modelarchive.persistent import is_persistent, persistent_class, upgrade
    from modelarchive.proof.example import Example
    from modelarchive.report import Change, Report
    from modelarchive.restore.missing.stand_in import StandIn

_HOMES = {
    "Archive": "api.archive",
    "Change": "report",
    "Example": "proof.example",
    "Limits": "limits",
    "Report": "report",
    "StandIn": "restore.missing.stand_in",
    "adapter": "hooks",
    "async_save": "api.save",
    "checked": "hooks",
    "import_hook": "hooks",
    "is_persistent": "persistent",
    "persistent_class": "persistent",
    "register_reducer": "hooks.reducers",
    "upgrade": "persistent",
    "load": "api.load",
    "migrate": "api.migrate",
    "open": "api.archive",
    "register_functional_loader": "hooks",
    "register_module_loader": "hooks",
    "register_op_loader": "hooks",
    "register_tensor_method_loader": "hooks",
    "rename": "hooks",
    "save": "api.save",
    "unchecked": "hooks",
    "verify": "api.verify",
}

__all__ = [
    "Archive",
    "ArchiveError",
    "ArchiveWarning",
    "CaptureError",
    "Change",
    "CorruptArchiveError",
    "Example",
    "Limits",
    "MigrationError",
    "Report",
    "StandIn",
    "UnsupportedFormatError",
    "UntrustedArchiveError",
    "__version__",
    "adapter",
    "async_save",
    "checked",
    "import_hook",
    "is_persistent",
    "load",
    "migrate",
    "open",
    "persistent_class",
    "register_functional_loader",
    "register_module_loader",
    "register_op_loader",
    "register_reducer",
    "register_tensor_method_loader",
    "rename",
    "save",
    "unchecked",
    "upgrade",
    "verify",
]


def _pickler() -> _ModuleType:
    from modelarchive.persistent import reducing

    return reducing


_restore.pickler = _pickler

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'modelarchive' has no attribute {name!r}")
        with _handlers_deferred():
            globals()[name] = getattr(importlib.import_module(f"modelarchive.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__all__)
