"""What the hooks on saved state share."""

from typing import Any

from modelarchive.hooks import Module


def is_saved(module: Module) -> bool:
    """Whether old code made it. Under `build=`, today's constructor did."""
    return module.is_instance and not module.from_state_dict


def lacks(module: Module, name: str) -> bool:
    return is_saved(module) and name not in module.state and name not in module.submodules


def add_missing(module: Module, **attributes: Any) -> None:
    for name, value in attributes.items():
        if lacks(module, name):
            module.state[name] = value


def add_missing_layers(module: Module, **layers: Any) -> None:
    """They go last, so that code which counts the children still finds the old ones."""
    for name, layer in layers.items():
        if lacks(module, name):
            module.submodules[name] = layer


def attribute_of(module: Module, path: str, name: str) -> Any:
    """An attribute of a layer inside it. None if the model has been edited and has no such."""
    for step in path.split("."):
        if not isinstance(child := module.submodules.get(step), Module):
            return None
        module = child
    return module.state.get(name)
