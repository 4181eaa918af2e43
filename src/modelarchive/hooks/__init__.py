"""Hooks that carry an archive across a library's changes. `docs/hooks.md` is the manual."""

from modelarchive.hooks.operands.kinds import Kind
from modelarchive.hooks.registration import (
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
from modelarchive.hooks.subjects.calls import Call, Subject
from modelarchive.hooks.subjects.meta import Meta
from modelarchive.hooks.subjects.source import Source
from modelarchive.hooks.subjects.terms import Expression, Reference
from modelarchive.hooks.subjects.views import Module
from modelarchive.quiet import without_warnings

__all__ = [
    "Call",
    "Expression",
    "Kind",
    "Meta",
    "Module",
    "Reference",
    "Source",
    "Subject",
    "adapter",
    "checked",
    "import_hook",
    "register_functional_loader",
    "register_module_loader",
    "register_op_loader",
    "register_tensor_method_loader",
    "rename",
    "unchecked",
    "without_warnings",
]
