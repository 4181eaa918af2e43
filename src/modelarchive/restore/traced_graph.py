"""Builds the `torch.fx.Graph` of a straight-line function from its syntax.

Tracing would run every call whose arguments are constants, and would go into adapters, whose
tests of a tensor's type cannot be traced. Here each call is one node, and nothing is run.
"""

from __future__ import annotations

import ast
import builtins
import cmath
import inspect
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.graph import CodeGen

from modelarchive.errors import MigrationError
from modelarchive.restore.importer.redirects import HANDLE

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Mod: "mod",
    ast.FloorDiv: "floordiv",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitXor: "xor",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Not: "not_",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Is: "is_",
    ast.IsNot: "is_not",
}
#: fx spells some constants as calls of these.
_CONSTANT_TYPES = (torch.device, torch.Size, float, complex, range)


@dataclass(frozen=True)
class _Path:
    """`self`, or an attribute under it, before its use shows which kind of node it is."""

    parts: tuple[str, ...] = ()


class _WithKeywords(CodeGen):
    """fx has no node for the `*` before parameters that can only be passed by name."""

    def __init__(self, first: str) -> None:
        super().__init__()
        self.first = first

    def gen_fn_def(self, free_vars: list[str], *args: Any, **kwargs: Any) -> str:
        marked = [f"*, {v}" if re.split(r"\W", v)[0] == self.first else v for v in free_vars]
        return super().gen_fn_def(marked, *args, **kwargs)


def graph_of(forward: Callable[..., Any]) -> Graph:
    (definition,) = ast.parse(inspect.getsource(forward)).body
    assert isinstance(definition, ast.FunctionDef)
    builder = _Builder(forward)
    if definition.args.kwonlyargs and not definition.args.vararg:
        builder.graph.set_codegen(_WithKeywords(definition.args.kwonlyargs[0].arg))
    for statement in definition.body:
        builder.run(statement)
    return builder.graph


class _Builder:
    def __init__(self, forward: Callable[..., Any]) -> None:
        self.graph = Graph()
        self.forward = forward
        this, *inputs = inspect.signature(forward).parameters.values()
        self.variables: dict[str, Any] = {this.name: _Path()}
        for input in inputs:
            stars = "*" * (input.kind is input.VAR_POSITIONAL) + "**" * (
                input.kind is input.VAR_KEYWORD
            )
            self.variables[input.name] = self.graph.create_node(
                "placeholder",
                stars + input.name,
                () if input.default is input.empty else (input.default,),
                name=input.name,
                type_expr=None if input.annotation is input.empty else input.annotation,
            )

    def run(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign(targets, expression):
                name = targets[0].id if isinstance(targets[0], ast.Name) else None
                value = self.value(expression, name)
                for target in targets:
                    self.assign(target, value)
            case ast.AugAssign(ast.Name() as target, op, expression):
                in_place = getattr(operator, "i" + _OPERATORS[type(op)].rstrip("_"))
                self.assign(target, self.apply(in_place, [target, expression]))
            case ast.Expr(expression):
                self.value(expression)
            case ast.Return(expression):
                self.graph.output(self.value(expression) if expression else None)
            case _:
                raise self.refusal(statement)

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Tuple(targets):
                for index, part in enumerate(targets):
                    if isinstance(value, Node):
                        self.assign(part, self.node(operator.getitem, (value, index)))
                    else:
                        self.assign(part, value[index])
            case ast.Subscript(container, index):
                self.node(operator.setitem, (self.value(container), self.value(index), value))
            case _:
                raise self.refusal(target)

    def value(self, expression: ast.expr, name: str | None = None) -> Any:
        """A node, a constant, or a container of them."""
        found = self.evaluate(expression, name)
        if isinstance(found, _Path):
            if not found.parts:
                raise self.refusal(expression)
            return self.graph.create_node("get_attr", ".".join(found.parts), name=name)
        if inspect.isroutine(found) or inspect.isclass(found):
            # fx writes arguments by their repr, so a function has to arrive through a node.
            def constant() -> Any:
                return found

            return self.node(constant, ())
        return found

    def evaluate(self, expression: ast.expr, name: str | None = None) -> Any:
        match expression:
            case ast.Constant(value):
                return value
            case ast.Name(variable):
                for scope in (self.variables, self.forward.__globals__, vars(builtins)):
                    if variable in scope:
                        return scope[variable]
            case ast.Tuple(items):
                return tuple(map(self.value, items))
            case ast.List(items):
                return list(map(self.value, items))
            case ast.Dict(keys, values) if all(keys):
                return {
                    self.value(k): self.value(v) for k, v in zip(keys, values, strict=True) if k
                }
            case ast.Slice(lower, upper, step):
                return slice(*(part and self.value(part) for part in (lower, upper, step)))
            case ast.NamedExpr(target, inner):
                self.assign(target, value := self.value(inner))
                return value
            case ast.Subscript(container, index):
                return self.apply(operator.getitem, [container, index], name)
            case ast.UnaryOp(op, operand):
                return self.apply(getattr(operator, _OPERATORS[type(op)]), [operand], name)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return self.apply(getattr(operator, _OPERATORS[type(op)]), [left, right], name)
            case ast.Attribute(owner, attribute) | ast.Call(
                ast.Name("getattr"), [owner, ast.Constant(str() as attribute)]
            ):
                return self.attribute(self.evaluate(owner), attribute, name)
            case ast.Call():
                return self.call(expression, name)
        raise self.refusal(expression)

    def attribute(self, owner: Any, attribute: str, name: str | None = None) -> Any:
        if isinstance(owner, _Path):
            return _Path((*owner.parts, attribute))
        if isinstance(owner, Node):
            return self.node(getattr, (owner, attribute), name=name)
        if isinstance(owner, torch._ops._OpNamespace) and not hasattr(owner, attribute):
            _refuse_custom_operator(owner.name, attribute)
        return getattr(owner, attribute)

    def call(self, call: ast.Call, name: str | None) -> Any:
        if not all(keyword.arg for keyword in call.keywords):
            raise self.refusal(call)
        if isinstance(call.func, ast.Attribute):
            owner = self.evaluate(call.func.value)
            target = call.func.attr
            if not isinstance(owner, Node):
                target = self.attribute(owner, target)
        else:
            target = self.evaluate(call.func)
        args = tuple(map(self.value, call.args))
        kwargs = {str(keyword.arg): self.value(keyword.value) for keyword in call.keywords}
        target, args, kwargs = self.on_the_models_device(target, args, kwargs)
        if isinstance(target, str):
            return self.graph.create_node("call_method", target, (owner, *args), kwargs, name)
        if isinstance(target, Node):
            return self.graph.create_node("call_method", "__call__", (target, *args), kwargs, name)
        if isinstance(target, _Path):
            return self.graph.create_node("call_module", ".".join(target.parts), args, kwargs, name)
        # One with a variable of its own is a node, since fx cannot write it inside a list or dict.
        is_named_tuple = inspect.isclass(target) and hasattr(target, "_fields") and name is None
        if target is slice or is_named_tuple:
            return target(*args, **kwargs)
        if target in _CONSTANT_TYPES and not _holds_nodes((args, kwargs)):
            constant = target(*args, **kwargs)
            if target is not complex or _has_a_literal(constant):
                return constant
        return self.node(target, args, kwargs, name)

    def on_the_models_device(
        self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
        """fx compiles the graph itself, so its GPUs are replaced here and for good."""
        devices = self.forward.__globals__[HANDLE].devices
        if not devices.is_needed:
            return target, args, kwargs
        method = target if isinstance(target, str) else ""

        def placed(value: Any) -> Any:
            is_a_gpu = isinstance(value, torch.device) and value.type == "cuda"
            return devices.placed(str(value) if is_a_gpu else value)

        if method == "cuda":
            named = args[0] if args else kwargs.get("device")
            return "to", (placed("cuda" if named is None else named),), {}
        if method == "to":
            args = (*map(placed, args[:1]), *args[1:])
        if isinstance(target, torch._ops.OpOverload):
            args = tuple(placed(arg) if isinstance(arg, torch.device) else arg for arg in args)
        if "device" in kwargs:
            kwargs = kwargs | {"device": placed(kwargs["device"])}
        return target, args, kwargs

    def apply(
        self, function: Callable[..., Any], operands: list[ast.expr], name: str | None = None
    ) -> Any:
        args = tuple(map(self.value, operands))
        if not any(isinstance(arg, Node) for arg in args):
            return function(*args)
        if function is operator.pow and isinstance(args[0], int | float) and args[0] < 0:
            function = pow  # fx would write `-2 ** x`.
        return self.node(function, args, name=name)

    def node(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any] | None = None,
        name: str | None = None,
    ) -> Node:
        node = self.graph.create_node("call_function", function, args, kwargs, name)
        # torch pickles a GraphModule as code and traces that again; this keeps the call a leaf.
        if inspect.isfunction(function) and function.__module__.partition(".")[0] != "torch":
            node.meta["is_wrapped"] = True
        return node

    def refusal(self, syntax: ast.expr | ast.stmt) -> MigrationError:
        code = self.forward.__code__
        return MigrationError(
            f"{code.co_filename}:{code.co_firstlineno + syntax.lineno - 1}: "
            f"`{ast.unparse(syntax)}` cannot be part of a torch.fx graph.",
            remedy="A traced module's forward is straight-line code. If a hook wrote this, "
            "move it into an adapter.",
        )


def _refuse_custom_operator(namespace: str, name: str) -> None:
    if namespace not in ("aten", "prim", "higher_order"):
        raise MigrationError(
            f"The model calls the operator {namespace}::{name}, which is not registered.",
            remedy="Import the library that defines it, or call torch.ops.load_library, and then "
            "load the model again. If its library no longer has it, register an op hook.",
        )


def _has_a_literal(number: complex) -> bool:
    """fx writes its repr, which may be `infj`, or lose the sign of a zero."""
    return cmath.isfinite(number) and repr(ast.literal_eval(repr(number))) == repr(number)


def _holds_nodes(value: Any) -> bool:
    found: list[Node] = []
    torch.fx.node.map_arg(value, found.append)
    return bool(found)
