"""What the hooks on saved state share."""

from typing import Any

from modelarchive.hooks import Module

_WAYS_TO_CHILDREN = {"_modules", "children", "named_children"}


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
    """These came in one release, so one that is there without the others is the user's own."""
    missing = {name: layer for name, layer in layers.items() if lacks(module, name)}
    if missing and (own := sorted(layers.keys() - missing.keys())):
        module.warn(f"It was given its own {', '.join(own)}, which today's forward runs.")
    module.submodules.update(missing)


def insert_missing_layers(module: Module, **layers: tuple[str, Any]) -> None:
    """Each follows the child that it names, as today, since a model is often cut by position.

    They go last where old code may count on the old positions.
    """
    missing = [name for name in layers if lacks(module, name)]
    add_missing_layers(module, **{name: layer for name, (_, layer) in layers.items()})
    if missing and (used := sorted(module.attributes_in_use & _WAYS_TO_CHILDREN)):
        module.warn(
            f"It has gained the children {', '.join(missing)}, after the old ones, and the model's "
            f"own code uses {', '.join(used)}. Replay examples to check the outputs."
        )
    elif module.class_name == module.target:
        for name in missing:
            _move_after(module, name, layers[name][0])


def _move_after(module: Module, name: str, earlier: str) -> None:
    others = [each for each in module.submodules if each != name]
    if earlier in others:
        for each in [name, *others[others.index(earlier) + 1 :]]:
            module.submodules[each] = module.submodules.pop(each)


def attribute_of(module: Module, path: str, name: str) -> Any:
    """An attribute of a layer inside it. None if the model has been edited and has no such."""
    for step in path.split("."):
        if not isinstance(child := module.submodules.get(step), Module):
            return None
        module = child
    return module.state.get(name)
