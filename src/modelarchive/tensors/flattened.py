"""Gives a state dict back the shape that it had before torch's distributed planner flattened it."""

from __future__ import annotations

import re
from typing import Any

from modelarchive.graph.nodes import Node
from modelarchive.util.text import first_few

#: The keys that lead to an entry.
Keys = tuple[str | int, ...]
_NUMBER = re.compile("0|-?[1-9][0-9]{0,17}")


def unflattened(leaves: dict[Keys, Node], warnings: list[str]) -> dict[Any, Node]:
    """Raises ValueError if the places contradict one another."""
    holders = _holders(leaves)
    _mend_keys(holders, warnings)
    return holders[()]


def nested(leaves: dict[Keys, Node]) -> dict[Any, Node]:
    return _holders(leaves)[()]


def _holders(leaves: dict[Keys, Node]) -> dict[Keys, Any]:
    """Each container by its place. A text key is a dictionary's and a number is a list's."""
    holders: dict[Keys, Any] = {(): {}}
    for path, leaf in leaves.items():
        for depth, key in enumerate(path):
            holder, place = holders[path[:depth]], path[: depth + 1]
            if place == path:
                value = leaf
            elif place in leaves:
                raise ValueError(f"its index puts an entry inside the value at {place}")
            else:
                value = holders.setdefault(place, [] if type(path[depth + 1]) is int else {})
            if type(holder) is list:
                if type(key) is not int or not 0 <= key < len(leaves) + 1_000_000:
                    raise ValueError(f"its index has {key!r} as a place in a list")
                holder += [None] * (key + 1 - len(holder))
            holder[key] = value
    return holders


def _mend_keys(holders: dict[Keys, Any], warnings: list[str]) -> None:
    """torch's planner makes text of every key, and leaves out empty dictionaries."""
    for path, holder in list(holders.items()):
        # An optimizer would take the state of "0" in silence, and not give it to parameter 0.
        if numbers := _numbers_of_parameters(holder):
            state = holder.setdefault("state", {})
            if type(state) is dict and state.keys() <= numbers.keys():
                holder["state"] = {numbers[key]: value for key, value in state.items()}
                holders.pop((*path, "state"), None)
    doubtful = [
        ".".join(map(str, path))
        for path, holder in holders.items()
        if path and type(holder) is dict and all(_NUMBER.fullmatch(str(key)) for key in holder)
    ]
    if doubtful:
        warnings.append(
            f"The keys of {first_few(doubtful)} are text, such as '1', because torch saves every "
            "key so. If they were numbers, as a scheduler's milestones are, use int() on them."
        )


def _numbers_of_parameters(holder: Any) -> dict[Node, int]:
    """If it is an optimizer's state dict that numbers its parameters, each number by its text."""
    match holder:
        case {"param_groups": list(groups)}:
            lists = (group.get("params") for group in groups if type(group) is dict)
            found = (each for params in lists if type(params) is list for each in params)
            return {str(number): number for number in found if type(number) is int}
    return {}
