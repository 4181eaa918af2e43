"""What modules add to a state dict with `get_extra_state`, which need not be a tensor."""

from __future__ import annotations

import re
from typing import Any

from modelarchive.contents import Contents
from modelarchive.graph.nodes import Node, Tensor, mapping_of

FILE = "extra_state.pt"
_KEY = re.compile(r"(.*\.)?_extra_state", re.DOTALL)


def is_computed_by(contents: Contents) -> bool:
    return any("def get_extra_state" in module.text for module in contents.modules())


def of_model(model: Any) -> dict[str, Any]:
    return {key: value for key, value in model.state_dict().items() if _KEY.fullmatch(key)}


def in_state_dicts(root: Node) -> dict[str, Node]:
    """The entries that are no tensors, by their dotted names in a checkpoint."""
    found: dict[str, Node] = {}
    pending, seen = [("", root)], {id(root)}
    while pending:
        prefix, node = pending.pop()
        for key, value in (mapping_of(node) or {}).items():
            if type(key) is str and _KEY.fullmatch(key):
                if type(value) is not Tensor:
                    found[prefix + key] = value
            elif type(key) is str and id(value) not in seen:
                seen.add(id(value))
                pending.append((f"{prefix}{key}."[-1000:], value))
    return found
