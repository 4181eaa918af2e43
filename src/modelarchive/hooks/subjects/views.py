"""`Module`: what a module hook is given. It is a draft of part of the inert graph.

Nothing that a hook does touches the graph until `Draft.commit`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

from modelarchive.graph.nodes import Node
from modelarchive.hooks.subjects.calls import Call, Context, Subject

if TYPE_CHECKING:
    from modelarchive.hooks.objects.drafts import Draft

REGISTRIES = ("_parameters", "_buffers")


class Entries(MutableMapping[Any, Any]):
    """A dictionary in the graph. A value is converted when it is first read."""

    def __init__(self, draft: Draft, node: Node, saved: dict[Node, Node]) -> None:
        self.node, self.saved = node, saved
        self.current = dict(saved)
        #: The keys whose values are the hook's to edit, and no longer nodes.
        self.opened: set[Any] = set()
        #: Where renamed keys belong among the saved ones.
        self.ranks: dict[Any, int] = {}
        self._draft = draft

    def __getitem__(self, key: Any) -> Any:
        if key not in self.opened:
            self[key] = self._draft.open(self.current[key])
        return self.current[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.current[key] = value
        self.opened.add(key)

    def __delitem__(self, key: Any) -> None:
        del self.current[key]
        self.opened.discard(key)

    def __contains__(self, key: object) -> bool:
        return key in self.current

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self.current))

    def __len__(self) -> int:
        return len(self.current)

    def copy(self) -> dict[Any, Any]:
        return dict(self)

    def __repr__(self) -> str:
        return f"<entries {', '.join(map(repr, self))}>"


class Tensors(MutableMapping[str, Any]):
    """A module's parameters and buffers, as one mapping."""

    def __init__(self, state: MutableMapping[str, Any]) -> None:
        self.state = state
        #: New names. Which are parameters is settled once the hook has finished.
        self.added: dict[str, Any] = {}

    def _holders(self) -> list[MutableMapping[str, Any]]:
        return [*(self.state[key] for key in REGISTRIES if key in self.state), self.added]

    def _holder_of(self, name: object) -> MutableMapping[str, Any]:
        return next((holder for holder in self._holders() if name in holder), self.added)

    def __getitem__(self, name: str) -> Any:
        return self._holder_of(name)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._holder_of(name)[name] = value

    def __delitem__(self, name: str) -> None:
        del self._holder_of(name)[name]

    def __contains__(self, name: object) -> bool:
        return name in self._holder_of(name)

    def __iter__(self) -> Iterator[str]:
        return iter([name for holder in self._holders() for name in holder])

    def __len__(self) -> int:
        return sum(map(len, self._holders()))


class Submodules(MutableMapping[str, Any]):
    """A module's children. Their order is what a `Sequential` computes, so a rename keeps it."""

    def __init__(self, state: Any) -> None:
        self._state = state
        #: By the id of each child that was taken out: itself, its name, and the order at the time.
        self._taken: dict[int, tuple[Any, str, list[str]]] = {}
        self._new_names: dict[str, str] = {}

    @property
    def _is_of_a_module(self) -> bool:
        return isinstance(self._state, Mapping) and "_modules" in self._state

    @property
    def _children(self) -> MutableMapping[str, Any]:
        return self._state["_modules"] if self._is_of_a_module else {}

    def __getitem__(self, name: str) -> Any:
        child = self._children[name]
        if isinstance(child, Module):
            child._is_layer = True
        return child

    def __setitem__(self, name: str, child: Any) -> None:
        if not self._is_of_a_module:
            raise TypeError(f"{name!r} cannot be added: this is not a torch.nn.Module")
        if not (child is None or isinstance(child, Module | StandIn) or is_live_layer(child)):
            raise TypeError(f"{name!r} must be a layer, not {type(child).__name__}")
        if not isinstance(name, str) or not name or "." in name:
            raise ValueError(f"{name!r} cannot name a submodule: it must be text with no dot")
        is_new = name not in self
        self._children[name] = child
        if is_new and (order := self._order_with(name, child)) != list(self):
            self._children.update({each: self._children.pop(each) for each in order})

    def _order_with(self, name: str, child: Any) -> list[str]:
        if all(each.isdecimal() for each in self):
            return sorted(self, key=int)
        _, old_name, then = self._taken.pop(id(child), (None, name, []))
        if old_name == name:
            return list(self)
        self._new_names[old_name] = name
        before = set(then[: then.index(old_name)])
        before |= {self._new_names[each] for each in before & self._new_names.keys()}
        others = [each for each in self if each != name]
        at = max((index + 1 for index, each in enumerate(others) if each in before), default=0)
        return [*others[:at], name, *others[at:]]

    def __delitem__(self, name: str) -> None:
        child = self._children[name]
        earlier = next((then for *_, then in self._taken.values() if name in then), list(self))
        self._taken[id(child)] = (child, name, earlier)
        del self._children[name]

    def __contains__(self, name: object) -> bool:
        return name in self._children

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._children))

    def __len__(self) -> int:
        return len(self._children)


def is_live_layer(value: Any) -> bool:
    """Whether it is a real `nn.Module`, and not a view that passes for one."""
    torch = sys.modules.get("torch")
    return torch is not None and issubclass(type(value), torch.nn.Module)


def _apparent_class(self: Any) -> type:
    """torch's containers take only what `isinstance` calls a module, and that asks `__class__`."""
    torch = sys.modules.get("torch")
    return torch.nn.Module if torch and vars(self).get("_is_layer") else type(self)


class Module(Subject):
    """An instance of a hook's class or of a subclass, or a mention of the class in source."""

    def __init__(
        self,
        context: Context,
        target: str,
        class_name: str,
        read: Callable[[str], Any],
        constructions: Sequence[Call] | None = None,
        from_state_dict: bool = False,
        in_use: Callable[[], frozenset[str]] = frozenset,
    ) -> None:
        super().__init__(context)
        #: Assign a dotted name, a class or an adapter. An instance of a subclass keeps its class.
        self.target: Any = target
        #: The instance's own class, which is `target` or a subclass.
        self.class_name = class_name
        #: False for a mention in source, whose state and tensors are stand-ins.
        self.is_instance = constructions is None
        #: True under `build=`: its tensors are the file's, and the rest was constructed today.
        self.from_state_dict = from_state_dict
        #: The constructor's calls at this mention, `super().__init__(...)` among them.
        self.constructions = list(constructions or ())
        self._read, self._in_use = read, in_use
        self._parts: dict[str, Any] = {}
        self._is_layer = False

    __class__ = property(_apparent_class)

    def _part(self, name: str) -> Any:
        if name not in self._parts:
            self._parts[name] = self._read(name)
        return self._parts[name]

    @property
    def state(self) -> Any:
        """The instance's attributes, or whatever else its `__getstate__` returned."""
        return self._part("state")

    @state.setter
    def state(self, value: Any) -> None:
        if isinstance(self.state, Entries) and isinstance(value, Mapping):
            if value is not self.state:
                entries = dict(value)
                for key in self.state:
                    del self.state[key]
                self.state.update(entries)
        else:
            self._parts["state"] = value

    @property
    def tensors(self) -> MutableMapping[str, Any]:
        """Its parameters and buffers, as live tensors on the CPU."""
        return self._part("tensors")

    @property
    def submodules(self) -> MutableMapping[str, Any]:
        """Its children by name: a `Module` for each saved one, or the layer that a hook added.

        A saved child may be put into a new container, such as `nn.Sequential`. A renamed one keeps
        its place, and numbered ones are kept in order. A new layer takes its parent's mode, device
        and dtype. It is empty for an instance that is no `nn.Module`.
        """
        if "submodules" not in self._parts:
            self._parts["submodules"] = self._submodules()
        return self._parts["submodules"]

    def _submodules(self) -> Any:
        if not isinstance(self.state, StandIn):
            return Submodules(self.state)
        vars(self.state)["_is_layer"] = True
        return self.state

    @property
    def args(self) -> list[Any]:
        """The arguments of the call that makes it, if its class has its own `__reduce__`."""
        return self._part("args")

    @property
    def calls(self) -> list[Call]:
        """The calls of this instance in traced graphs."""
        return self._part("calls")

    @property
    def attributes_in_use(self) -> frozenset[str]:
        """The attributes that the model's own code uses on any object but `self`.

        A hook that changes what one of them means can warn where that may matter.
        """
        return self._in_use()

    def __repr__(self) -> str:
        return f"<Module {self.class_name}>"


class StandIn:
    """Absorbs whatever a hook does to the state of an instance that does not exist."""

    def __init__(self) -> None:
        #: Whether the hook has branched on it, which makes its later verdicts arbitrary.
        vars(self)["_consulted"] = False

    def _absorb(self, *args: Any, **kwargs: Any) -> StandIn:
        return self

    def _deny(self, *args: Any) -> bool:
        vars(self)["_consulted"] = True
        return False

    def __getattr__(self, name: str) -> StandIn:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        self._deny()
        return iter(())

    def __len__(self) -> int:
        return int(self._deny())

    def __float__(self) -> float:
        return 1.0

    def __index__(self) -> int:
        return 1

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return cls()

    __call__ = __getitem__ = __setitem__ = __delitem__ = __neg__ = __abs__ = _absorb
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _absorb
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __matmul__ = _absorb
    __bool__ = __contains__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _deny
    __hash__ = object.__hash__
    __class__ = property(_apparent_class)
