"""What calls are made of: the file's own expressions, and what hooks put in their place."""

from __future__ import annotations

import ast
import enum
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from modelarchive.hooks.operands.kinds import Kind

if TYPE_CHECKING:
    from modelarchive.hooks.registry import Hook

#: An `Expression`, `Reference`, `AdapterSource`, `Invocation` or plain value, or a tuple, list,
#: dict or slice of those.
Term = Any

PLAIN = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis))


class CannotRewrite(BaseException):
    """A hook needs what only run time knows. No `except Exception` in the hook may hide that."""


class ExpressionFacts(Protocol):
    """What is known of the expressions of one module."""

    def text_of(self, node: ast.expr) -> str: ...
    def name_of(self, node: ast.expr) -> str | None: ...
    def type_of(self, node: ast.expr) -> str | None: ...
    def values_of(self, node: ast.expr) -> list[ast.expr] | None: ...
    def kind_of(self, node: ast.expr) -> Kind: ...
    def uses_of(self, node: ast.expr, through: Collection[str]) -> set[str]: ...


class Expression:
    """An argument whose value only run time knows. A hook can move it, drop it or wrap it."""

    def __init__(self, node: ast.expr, knowledge: ExpressionFacts | None = None) -> None:
        #: Its syntax tree, as the file has it.
        self.node = node
        self._knowledge = knowledge

    @property
    def source(self) -> str:
        """Its text."""
        return self._knowledge.text_of(self.node) if self._knowledge else ast.unparse(self.node)

    @property
    def name(self) -> str | None:
        """The dotted name that it stands for, as "torch.uint8", whatever its spelling."""
        return self._knowledge.name_of(self.node) if self._knowledge else None

    @property
    def type(self) -> str | None:
        """Its type where that is certain, as "int", "number" or "tuple"."""
        return self._knowledge.type_of(self.node) if self._knowledge else None

    @property
    def kind(self) -> Kind:
        """The kinds of value that it may have, as its source and the saved objects show."""
        return self._knowledge.kind_of(self.node) if self._knowledge else Kind.ANY

    def uses(self, through: Collection[str] = ()) -> set[str]:
        """What its function does with its value, through variables and the uses in `through`.

        A use is named after the method, function, attribute or `ast` operator that takes the value,
        with its position where that is not the first: "float", "masked_fill:1", "masked_fill:mask",
        "BitAnd". The others are "test" (only its truth counts), "index", "element" (it is indexed),
        "element:0" (by that constant, or by unpacking), "write" and "unknown".
        """
        return self._knowledge.uses_of(self.node, through) if self._knowledge else {"unknown"}

    @property
    def definitions(self) -> list[Expression] | None:
        """What may have been assigned to this variable. None if not all of that is known."""
        values = self._knowledge.values_of(self.node) if self._knowledge else None
        return None if values is None else list(map(self.part, values))

    def part(self, node: ast.expr) -> Expression:
        """The expression for another node of the same codebase."""
        return Expression(node, self._knowledge)

    def _unknown(self) -> NoReturn:
        raise CannotRewrite(f"the hook needs the value of `{self.source}`")

    def __bool__(self) -> bool:
        self._unknown()

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, Expression) else self._unknown()

    def __lt__(self, other: object) -> bool:
        self._unknown()

    __le__ = __gt__ = __ge__ = __lt__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"Expression({self.source!r})"


@dataclass(frozen=True)
class Reference:
    """A function, class or value by its dotted name, as `Reference("torch.uint8")`."""

    name: str


@dataclass(frozen=True)
class AdapterSource:
    """Code that is written into the archive: an adapter, or a function made for one use."""

    #: The name that its own module gives it.
    name: str
    #: For an adapter: the module, file and line at which it is defined, and the live object.
    module: str = ""
    file: str = ""
    line: int = 0
    value: object = field(default=None, compare=False)
    #: For a generated function: the text of its module.
    text: str = ""
    #: The hook that brought it in.
    hook: Hook | None = field(default=None, compare=False)


@dataclass(frozen=True, eq=False)
class Invocation:
    """A use of a function, an op, an operator or a method."""

    #: Dotted, or bare for a method of `args[0]`.
    target: str | AdapterSource
    args: tuple[Term, ...] = ()
    #: A key that starts with `**` stands for unpacked keywords.
    kwargs: dict[str, Term] = field(default_factory=dict)

    @property
    def is_method(self) -> bool:
        return isinstance(self.target, str) and "." not in self.target and bool(self.args)

    def has_arguments_of(self, other: Invocation) -> bool:
        return is_same(self.args, other.args) and is_same(self.kwargs, other.kwargs)

    def is_same_as(self, other: Invocation) -> bool:
        return self.target == other.target and self.has_arguments_of(other)


class Form(enum.Enum):
    """How a name is used."""

    CALL = enum.auto()
    #: A call with `*args` or `**kwargs`.
    SPREAD = enum.auto()
    #: Held as a value, to be called in any way.
    VALUE = enum.auto()
    #: Only named: imported, inherited from, or tested for.
    MENTION = enum.auto()


@dataclass(frozen=True)
class Refusal:
    """In place of a call that cannot be migrated, where only run time can tell that it is one."""

    message: str


@dataclass(eq=False)
class Outcome:
    """What a use becomes: the first case whose hook's `when=` holds, or else `default`."""

    #: The use that the hook was tested against, the hook, and what it then becomes.
    cases: list[tuple[Invocation, Hook, Outcome]]
    default: Invocation | Refusal

    def uses(self) -> list[Invocation]:
        """Everything that is tested or may run."""
        found = [use for tested, _, then in self.cases for use in (tested, *then.uses())]
        return [*found, self.default] if isinstance(self.default, Invocation) else found

    @property
    def certain(self) -> Invocation | None:
        """The one thing that it becomes, if there is nothing for run time to decide."""
        return self.default if not self.cases and isinstance(self.default, Invocation) else None


def is_same(first: Term, second: Term) -> bool:
    """Equality that never asks an expression for its value, and tells 1 from 1.0."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, dict):
        return is_same(tuple(first.items()), tuple(second.items()))
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(is_same, first, second))
    return isinstance(first, (*PLAIN, Reference, AdapterSource)) and bool(first == second)


def expressions_in(term: Term) -> list[Expression]:
    """The file's expressions under `term`, in the order in which they would be evaluated."""
    if isinstance(term, Expression):
        return [term]
    parts: Any = ()
    if isinstance(term, Invocation):
        parts = (term.args, term.kwargs)
    elif isinstance(term, dict):
        parts = term.items()
    elif isinstance(term, slice):
        parts = (term.start, term.stop, term.step)
    elif isinstance(term, tuple | list):
        parts = term
    return [found for part in parts for found in expressions_in(part)]
