"""The shape of a graph's inputs or outputs, from torch's description of it."""

from __future__ import annotations

import collections
import dataclasses
from typing import Any

import torch

from modelarchive.formats.generated import unused_name
from modelarchive.formats.torch.exported.spelling import is_plain
from modelarchive.formats.torch.exported.trees import Record, record_of
from modelarchive.formats.torch.fx.source import Tree


def branches_of(spec: Any) -> list[Any]:
    return list(spec.children() if hasattr(spec, "children") else spec.children_specs)


class Shape:
    """A `TreeSpec` as a `Tree`."""

    def __init__(self, spec: Any) -> None:
        #: The named tuples and dataclasses in it, by the names that their records have.
        self.classes: dict[str, type] = {}
        #: Classes that only torch's registry can take apart. They are leaves of the tree.
        self.opaque: list[type] = []
        self.tree = self._tree(spec)

    def _tree(self, spec: Any) -> Tree:
        if spec.type is None:
            return None
        branches = list(map(self._tree, branches_of(spec)))
        immutable = torch.fx.immutable_collections
        if spec.type is tuple:
            return tuple(branches)
        if spec.type in (list, immutable.immutable_list):
            return branches
        if spec.type in (dict, immutable.immutable_dict) and all(
            type(key) in (str, int) for key in spec.context
        ):
            return dict(zip(spec.context, branches, strict=True))
        if spec.type is collections.namedtuple:
            return Record(self._name(spec.context), [], branches, True)
        # A graph calls a class through its attribute `__call__`.
        if dataclasses.is_dataclass(cls := spec.type) and "__call__" not in dir(cls):
            record = record_of(self._name(cls), spec.context, branches)
            fields = {field.name for field in dataclasses.fields(cls) if is_plain(field.name)}
            if record.fields and fields.issuperset(record.fields + record.absent):
                return record
        self.opaque.append(spec.type)
        return None

    def _name(self, cls: Any) -> str:
        others = [name for name, other in self.classes.items() if other is not cls]
        self.classes[name := unused_name(cls.__name__, others)] = cls
        return name
