"""`Call`: what a functional, tensor-method or op hook is given."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, Protocol

from modelarchive.hooks.subjects.terms import CannotRewrite, Expression, ExpressionFacts
from modelarchive.syntax.nodes import futures_of


class Refused(BaseException):
    """A hook said that this cannot be migrated."""


class NeedsArguments(CannotRewrite):
    """A hook looked at the arguments of a use that does not spell them out."""


class DoesNotFit(CannotRewrite):
    """A call does not fit the signature that the hook bound it to."""


class Surroundings(ExpressionFacts, Protocol):
    """The module that a use is in."""

    @property
    def tree(self) -> ast.Module: ...
    @property
    def trees(self) -> Mapping[str, ast.Module]: ...
    @property
    def library(self) -> str | None: ...
    @property
    def array_attributes(self) -> frozenset[tuple[str, str]]: ...
    def is_alias(self, node: ast.AST) -> bool: ...


@dataclass
class Context:
    """The surroundings of one run of one hook, and what the hook said."""

    place: str
    predates: Callable[[str], bool]
    source: Surroundings | None = None
    node: ast.AST | None = None
    #: Each with the line that it is about, where that is not `place`.
    warnings: list[tuple[str, int | None]] = field(default_factory=list)
    #: The keywords that the hook asked about.
    keywords: set[str] = field(default_factory=set)
    #: None unless the hook has called `Call.check_guess_at_run_time`.
    floats_agree: bool | None = None
    #: The strings in the graph and the source.
    strings: Callable[[], set[str]] = set
    #: The file leaves open which side of the hook's boundary it is on.
    is_guessed: bool = False

    def warn_left(self, what: str, reason: CannotRewrite) -> None:
        self.warnings.append((f"{what} could not be rewritten, because {reason}.", None))


class Subject:
    """What a `Call`, a `Module` and a `Meta` all have."""

    def __init__(self, context: Context) -> None:
        self._context = context

    @property
    def place(self) -> str:
        """A file and line, or a path in the object graph."""
        return self._context.place

    def predates(self, boundary: str) -> bool:
        """Whether this was written for a release before `boundary`, as `"torch<1.2"`."""
        return self._context.predates(boundary)

    def warn(self, message: str) -> None:
        """Record a doubt about the outputs. Every later load repeats it."""
        self._context.warnings.append((message, None))

    def refuse(self, message: str) -> NoReturn:
        """Stop the migration with a `MigrationError`."""
        raise Refused(message)


class _Keywords(dict[str, Any]):
    """Notes which keys are asked for, so that a wrapper can be made for each way of calling."""

    asked: set[str]

    def __contains__(self, key: object) -> bool:
        self.asked.add(str(key))
        return super().__contains__(key)

    def __getitem__(self, key: str) -> Any:
        self.asked.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def pop(self, key: str, *default: Any) -> Any:
        self.asked.add(key)
        return super().pop(key, *default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().setdefault(key, default)


class Call(Subject):
    """One use of a hook's target. The hook edits `target`, `args` and `kwargs` in place.

    An argument is a plain value where the file has a literal, and otherwise an `Expression`.
    """

    def __init__(
        self, context: Context, target: Any, args: list[Any] | None, kwargs: dict[str, Any]
    ) -> None:
        super().__init__(context)
        #: A dotted name, a method's bare name, an op, a live function or an adapter.
        self.target = target
        self._args = args
        keywords = _Keywords(kwargs)
        keywords.asked = context.keywords
        self._kwargs: dict[str, Any] = keywords

    @property
    def is_explicit(self) -> bool:
        """False under `*args` or `**kwargs`, and for a function that is held as a value."""
        return self._args is not None

    @property
    def args(self) -> list[Any]:
        """The positional arguments. A method's receiver is the first."""
        if self._args is None:
            raise NeedsArguments("its arguments are not spelled out")
        return self._args

    @args.setter
    def args(self, values: list[Any]) -> None:
        self.args[:] = values

    @property
    def kwargs(self) -> dict[str, Any]:
        """The keyword arguments."""
        if self._args is None:
            raise NeedsArguments("its arguments are not spelled out")
        return self._kwargs

    @kwargs.setter
    def kwargs(self, values: dict[str, Any]) -> None:
        keywords, values = self.kwargs, dict(values)
        keywords.clear()
        keywords.update(values)

    @property
    def node(self) -> ast.AST | None:
        """The syntax of this use, as the file has it. None in the object graph."""
        return self._context.node

    @property
    def tree(self) -> ast.Module | None:
        """The module that `node` is in."""
        return self._context.source.tree if self._context.source else None

    @property
    def trees(self) -> Mapping[str, ast.Module]:
        """Every module of its codebase, by name."""
        return self._context.source.trees if self._context.source else {}

    @property
    def library(self) -> str | None:
        """The carried library that it is in. None in the model's own code."""
        return self._context.source.library if self._context.source else None

    @property
    def is_guessed(self) -> bool:
        """Whether the side of the boundary is a guess, so that an edit brings a warning."""
        return self._context.is_guessed

    @property
    def array_attributes(self) -> frozenset[tuple[str, str]]:
        """Each attribute or key under which the object graph holds NumPy values, with a dtype."""
        return self._context.source.array_attributes if self._context.source else frozenset()

    def resolve(self, node: ast.expr) -> str | None:
        """The dotted name that a node of `trees` stands for, whatever its spelling."""
        return self._context.source.name_of(node) if self._context.source else None

    def expression(self, node: ast.expr) -> Expression:
        """The expression for a node of `trees`, such as `call.node`."""
        return Expression(node, self._context.source)

    @property
    def futures(self) -> frozenset[str]:
        """The `__future__` imports of the module that the call is in."""
        return futures_of(self.tree) if self.tree else frozenset()

    def bind(self, /, *parameters: str | Callable[..., Any], **defaults: Any) -> dict[str, Any]:
        """The arguments by name under the old signature, with its defaults filled in.

        Give it as `bind("x", "dim", keepdim=False)`, or as a function that has it.
        """
        signature = _signature(parameters, defaults)
        self._context.keywords.update(signature.parameters)
        try:
            bound = signature.bind(*self.args, **self.kwargs)
        except TypeError as error:
            raise DoesNotFit(f"it does not fit the old signature ({error})") from None
        bound.apply_defaults()
        return dict(bound.arguments)

    def check_guess_at_run_time(self, *, floats_agree: bool = False) -> None:
        """Where the release is a guess, run both sides and warn only if their results differ.

        It is for a hook that changes only `target`, to something cheap and not random.
        `floats_agree` skips the check when all the tensors are of floating point.
        """
        self._context.floats_agree = floats_agree

    def nested(self, target: Any, /, *args: Any, **kwargs: Any) -> Call:
        """Another call, for use as an argument."""
        return Call(self._context, target, list(args), kwargs)

    def __repr__(self) -> str:
        return f"Call({self.target!r}, {self._args!r}, {self._kwargs!r})"


def _signature(
    parameters: tuple[str | Callable[..., Any], ...], defaults: dict[str, Any]
) -> inspect.Signature:
    if len(parameters) == 1 and callable(parameters[0]):
        return inspect.signature(parameters[0])
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    empty = inspect.Parameter.empty
    names = dict.fromkeys([*map(str, parameters), *defaults])
    return inspect.Signature(
        [inspect.Parameter(name, kind, default=defaults.get(name, empty)) for name in names]
    )
