"""What the pack's module hooks have in common."""

from collections.abc import Callable
from functools import wraps
from typing import NoReturn

from modelarchive.hooks import Module, register_module_loader
from modelarchive_migrations.timm._names import BEFORE, NAMESAKES, spellings

Mend = Callable[[Module], None]

_REMEDY = 'To run the code that wrote it, migrate with fetch=["timm"].'


def mends(*classes: str) -> Callable[[Mend], Mend]:
    """Register a hook for saved instances of these classes, by today's names under `timm`."""
    names = [each for name in classes for each in spellings(f"timm.{name}")]

    def register(mend: Mend) -> Mend:
        @wraps(mend)
        def hook(module: Module) -> None:
            if not module.is_instance or module.from_state_dict:
                return
            if module.class_name in NAMESAKES:
                refuse(module, "another class has taken its name")
            before = {*module.state, *module.submodules}
            try:
                mend(module)
            except KeyError as error:
                refuse(module, f"it has no {error}")
            is_changed = before != {*module.state, *module.submodules}
            if is_changed and not module.class_name.startswith("timm."):
                warn(module, f"it inherits from {module.target}, which has changed")

        register_module_loader(*names, saved_with=BEFORE, harmless=True)(hook)
        return mend

    return register


def warn(module: Module, reason: str) -> None:
    module.warn(f"{_own_name(module)} may give other outputs on today's timm: {reason}. {_REMEDY}")


def refuse(module: Module, reason: str) -> NoReturn:
    module.refuse(
        f"This {_own_name(module)} cannot be converted to today's timm: {reason}. {_REMEDY}"
    )


def changes(module: Module, *members: str) -> None:
    """Say that these now mean something else, which matters to code that reaches inside."""
    if used := sorted(module.attributes_in_use.intersection(members)):
        warn(module, f"the model's own code uses {', '.join(used)}, which timm has changed")


def _own_name(module: Module) -> str:
    return module.class_name.rpartition(".")[2]
