"""What is loaded in place of an object whose class cannot be found.

Users' pickles name this class and its attributes, so those stay for good.
"""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, NoReturn

from modelarchive.errors import MigrationError
from modelarchive.util.text import one_line

#: It was stored as a bare name, by `maker.__new__`, by a call, or as a tensor of a subclass.
Form = Literal["name", "new", "call", "tensor"]

_SCALARS = (str, bytes, int, float)
_MOST_KEYS = 6


class StandIn:
    """An object, class or function that `load(missing="keep")` could not find. It does nothing.

    `save` writes it as the original. Calling it is a `MigrationError`, and any attribute of the
    original is an `AttributeError`. The items of a dict or a list are reached by `[]` and `for`.

    Attributes:
        name: The dotted name of the class or function that is missing.
        args: The arguments that it would have been made with, such as an enum member's value.
        state: What it would have been given then. Usually a dictionary of its attributes.
        contents: Its items, as a plain dict or list. None if none were stored.
    """

    name: str = ""
    args: tuple[Any, ...] = ()
    state: Any = None

    _form: Form = "name"
    #: For a bare name, its module and qualified name. Otherwise what makes it, often a stand-in.
    _maker: Any = None
    _kwargs: dict[str, Any] | None = None
    _items: list[Any] | None = None
    _entries: dict[Any, Any] | None = None
    _state_setter: Any = None
    #: The distribution that it was saved with, its version and its modules, if they are known.
    _library: tuple[str, str, tuple[str, ...]] | None = None

    @property
    def contents(self) -> Any:
        if self._entries is not None:
            return self._entries
        # Before protocol 2, a subclass of dict or list had its items in the last argument.
        is_old = type(self._maker) is StandIn and self._maker.name == "copyreg._reconstructor"
        if is_old and type(self.args[-1]) in (dict, list):
            return self.args[-1]
        return self._items

    def __repr__(self) -> str:
        is_plain = self.args and all(type(arg) in _SCALARS for arg in self.args)
        shown = f"({reprlib.repr(list(self.args))[1:-1]})" if is_plain else ""
        parts = [
            f"{label} {_outline(value)}"
            for label, value in (("contents", self.contents), ("state", self.state))
            if value is not None
        ]
        held = f" with {' and '.join(parts)}" if parts else ""
        return one_line(f"<StandIn for {self.name}{shown}{held}>")

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise MigrationError(self._cannot("be called"))

    def __getattr__(self, name: str) -> NoReturn:
        # The class may have had a default or a property, so not even the state can answer.
        is_saved = type(self.state) is dict and name in self.state
        hint = f" What was saved is .state[{name!r}]." if is_saved else ""
        raise AttributeError(self._cannot(f"give the attribute {name!r}") + hint)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("args", "state"):
            raise AttributeError(self._cannot(f"take the attribute {name!r}"))
        vars(self)[name] = value

    def __getitem__(self, key: Any) -> Any:
        return self._container()[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._container())

    def __len__(self) -> int:
        return len(self._container())

    def __bool__(self) -> bool:
        if self._may_be_scalar():
            raise MigrationError(self._cannot("say whether it is true"))
        return self.contents is None or bool(self.contents)

    def __eq__(self, other: object) -> bool:
        if type(other) in _SCALARS and self._may_be_scalar():
            raise MigrationError(self._cannot(f"be compared with {reprlib.repr(other)}"))
        return self is other

    __hash__ = object.__hash__

    def _may_be_scalar(self) -> bool:
        """As a member of an `IntEnum` is. To code that branches on it, any answer is a guess."""
        return self.contents is None and bool(self.args) and type(self.args[-1]) in _SCALARS

    def _container(self) -> Any:
        if self.contents is None:
            raise TypeError(self._cannot("give items, since none were stored"))
        return self.contents

    def _cannot(self, action: str) -> str:
        return one_line(
            f"{self.name} was not found, and its stand-in cannot {action}. To use it, install its "
            "library or pass source=, and load the file again."
        )


def _outline(value: Any) -> str:
    """No values, since they may be large or lead back here."""
    if type(value) is not dict:
        return f"[{len(value):,} items]" if type(value) is list else f"a {type(value).__name__}"
    keys = [reprlib.repr(k) if type(k) in _SCALARS else "..." for k in islice(value, _MOST_KEYS)]
    return "{" + ", ".join(keys + ["..."] * (len(value) > _MOST_KEYS)) + "}"
