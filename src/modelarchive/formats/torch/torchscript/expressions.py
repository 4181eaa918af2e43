"""Translates TorchScript's expressions, and works out their types."""

from __future__ import annotations

import ast
import builtins
import functools
import keyword
from typing import Protocol

from modelarchive.formats.torch.torchscript.kinds import (
    ANY,
    BOOL,
    DEVICE,
    FLOAT,
    INT,
    NONE,
    STR,
    TENSOR,
    ScriptType,
    ScriptValue,
    join,
    kind_of,
)
from modelarchive.formats.torch.torchscript.operators import Spelling, spell
from modelarchive.formats.torch.torchscript.program import (
    ScriptClass,
    ScriptProgram,
    Untranslatable,
)
from modelarchive.formats.torch.torchscript.templates import expression
from modelarchive.graph.nodes import Node
from modelarchive.syntax.nodes import dotted_name

_CONVERSIONS = {name: ScriptType(name) for name in ("int", "float", "bool", "str", "complex")}
_CLASSES = {
    "Tensor": "torch.Tensor",
    "Device": "torch.device",
    "NoneType": "type(None)",
    "List": "list",
    "Tuple": "tuple",
    "Dict": "dict",
    "Any": "object",
    "number": "[int, float, complex]",
    "AnyListType": "list",
    "AnyTupleType": "tuple",
    **{name: name for name in (*_CONVERSIONS, "list", "tuple", "dict")},
}


class Definitions(Protocol):
    """What a function needs of the module that it is written into."""

    program: ScriptProgram

    def class_name(self, cls: ScriptClass) -> str: ...

    def function(self, qualname: str) -> tuple[str, dict[str, Node]]:
        """Its name, and the constants that it reads from the module given as its first argument."""

    def constant(self, index: int) -> tuple[Node, ScriptType]: ...

    def device(self, name: str) -> tuple[str, Node]: ...


def method_name(name: str) -> str:
    """A name that Python neither mangles nor reserves."""
    if name.startswith("__") and not name.endswith("__"):
        return name[1:] + "_"
    return name + "_" * keyword.iskeyword(name)


def is_plain_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and method_name(name) == name


class ExpressionTranslator:
    def __init__(self, definitions: Definitions) -> None:
        self.definitions, self.program = definitions, definitions.program
        #: The attributes that the module running this function must hold.
        self.constants: dict[str, Node] = {}
        self.kinds: dict[str, ScriptType] = {}
        #: Every mention of a local variable, to rename those that would hide a global.
        self.locals: list[ast.Name | ast.arg | ast.FunctionDef] = []
        #: The variable for that module.
        self.holder = "module"

    def default(self, source: ast.expr) -> ast.expr:
        """A value that is computed where no module is at hand."""
        translator = ExpressionTranslator(self.definitions)
        code = translator.value(source).code
        if translator.constants:
            raise Untranslatable("a default value is a constant tensor or device")
        return code

    def local(self, name: str) -> ast.Name:
        self.locals.append(node := ast.Name(name, ast.Load()))
        return node

    def item(self, container: ScriptType, index: int | None) -> ScriptType:
        """The type of an item, at `index` if that is known."""
        container = container.required
        cls = self.program.find_class(container.name)
        if cls is not None and cls.role == "tuple":
            container = ScriptType("Tuple", tuple(cls.attributes.values()))
        if container.name == "Tuple" and container.parts:
            return (
                functools.reduce(join, container.parts) if index is None else container.part(index)
            )
        return container.part(-1) if container.name in ("List", "Dict") else ANY

    def value(self, source: ast.expr) -> ScriptValue:
        match source:
            case ast.Constant(constant):
                return ScriptValue(source, ScriptType(type(constant).__name__))
            case ast.Name(name) if name in self.kinds:
                return ScriptValue(self.local(name), self.kinds[name])
            case ast.Name("inf" | "nan" as name):
                return ScriptValue(expression(f"math.{name}"), FLOAT)
            case ast.UnaryOp(ast.USub() as sign, operand):
                code, kind = self.value(operand)
                return ScriptValue(ast.UnaryOp(sign, code), kind)
            case ast.BinOp(real, ast.Add() | ast.Sub(), ast.Constant(complex())):
                code = ast.BinOp(self.value(real).code, source.op, source.right)
                return ScriptValue(code, ScriptType("complex"))
            case ast.Tuple(items):
                values = list(map(self.value, items))
                code = ast.Tuple([value.code for value in values], ast.Load())
                return ScriptValue(code, ScriptType("Tuple", tuple(value.kind for value in values)))
            case ast.List(items):
                codes, kind = self.alike(items)
                return ScriptValue(ast.List(codes, ast.Load()), ScriptType("List", (kind,)))
            case ast.Dict(keys, items) if all(keys):
                key_codes, key_kind = self.alike([key for key in keys if key])
                codes, kind = self.alike(items)
                return ScriptValue(
                    ast.Dict([*key_codes], codes), ScriptType("Dict", (key_kind, kind))
                )
            case ast.Subscript(container, index):
                return self.subscript(self.value(container), index)
            case ast.Attribute(ast.Name("CONSTANTS"), name) if name[1:].isdecimal():
                node, kind = self.definitions.constant(int(name[1:]))
                if type(node) is str:
                    return ScriptValue(ast.Constant(node), kind)
                if kind in (INT, FLOAT):
                    return self.value(ast.parse(repr(node), mode="eval").body)
                return ScriptValue(self.held(f"_constant{int(name[1:])}", node), kind)
            case ast.Attribute(holder, name):
                cls = self.program.find_class(dotted_name(holder) or "")
                if cls is not None and cls.role == "enum":
                    return self.attribute(
                        ScriptValue(self.class_code(cls)), name, ScriptType(cls.qualname)
                    )
                return self.attribute(self.value(holder), name)
            case ast.Call():
                code, kind = self.call(source)  # type: ignore[assignment]
                if isinstance(code, ast.expr):
                    return ScriptValue(code, kind)
        raise Untranslatable(f"it holds the expression `{ast.unparse(source)[:80]}`")

    def alike(self, items: list[ast.expr]) -> tuple[list[ast.expr], ScriptType]:
        values = list(map(self.value, items))
        kinds = [value.kind for value in values] or [ANY]
        return [value.code for value in values], functools.reduce(join, kinds)

    def held(self, name: str, node: Node) -> ast.expr:
        self.constants[name] = node
        return ast.Attribute(self.local(self.holder), name, ast.Load())

    def class_code(self, cls: ScriptClass) -> ast.expr:
        return ast.Name(self.definitions.class_name(cls), ast.Load())

    def subscript(self, container: ScriptValue, index: ast.expr) -> ScriptValue:
        if isinstance(index, ast.Slice):
            bounds = [bound and self.value(bound).code for bound in (index.lower, index.upper)]
            start, end = (getattr(bound, "value", None) for bound in bounds)
            known = container.kind.name == "Tuple" and type(start) is type(end) is int
            kind = ScriptType("Tuple", container.kind.parts[start:end]) if known else ANY
            return ScriptValue(expression("_0[_1]", container.code, ast.Slice(*bounds)), kind)
        key = self.value(index).code
        cls = self.program.find_class(container.kind.name)
        if cls is not None and cls.role == "module":
            return ScriptValue(expression("submodule(_0, _1)", container.code, key))
        position = key.value if isinstance(key, ast.Constant) and type(key.value) is int else None
        kind = STR if container.kind == STR else self.item(container.kind, position)
        return ScriptValue(expression("_0[_1]", container.code, key), kind)

    def attribute(self, owner: ScriptValue, name: str, kind: ScriptType = ANY) -> ScriptValue:
        cls = self.program.find_class(owner.kind.required.name)
        if cls is not None and cls.role == "enum":
            members = [self.value(member).kind for member in cls.values.values()]
            kind = STR if name == "name" else functools.reduce(join, members or [ANY])
        elif cls is not None and cls.role == "class":
            kind = cls.attributes.get(name, ANY)
        elif cls is not None:
            if name not in cls.attributes:
                raise Untranslatable(f"it reads {name}, which {cls.qualname} does not have")
            if cls.role == "module" and name in cls.values:
                return ScriptValue(self.default(cls.values[name]), cls.attributes[name])
            kind = cls.attributes[name]
        if is_plain_name(name):
            return ScriptValue(ast.Attribute(owner.code, name, ast.Load()), kind)
        return ScriptValue(expression("getattr(_0, _1)", owner.code, ast.Constant(name)), kind)

    def function_named(self, source: ast.expr) -> str | None:
        """The qualified name of the function that `source` stands for, if it stands for one."""
        name = dotted_name(source) or ""
        if name in self.kinds:
            return self.kinds[name].part(0).name if self.kinds[name].name == "Function" else None
        return name if isinstance(self.program.find(name), ast.FunctionDef) else None

    def result(self, receiver: ScriptType, method: str) -> ScriptType:
        cls = self.program.find_class(receiver.required.name)
        return kind_of(cls.methods[method].returns) if cls and method in cls.methods else ANY

    def call(self, source: ast.Call) -> ScriptValue | Spelling:
        name = dotted_name(source.func) or ""
        if name.partition(".")[0] not in self.kinds and (special := self.special(name, source)):
            return special
        if not all(keyword.arg for keyword in source.keywords):
            raise Untranslatable(f"it unpacks keywords in `{ast.unparse(source)[:80]}`")
        args = list(map(self.value, source.args))
        kwargs = {str(keyword.arg): self.value(keyword.value) for keyword in source.keywords}
        match [] if name.partition(".")[0] in self.kinds else name.split("."):
            case ["torch", operator] | ["torch", "autograd", operator]:
                return spell(f"aten::{operator}", args, kwargs, self.program.release)
            case ["ops", namespace, operator]:
                return spell(f"{namespace}::{operator}", args, kwargs, self.program.release)
        codes = [arg.code for arg in args]
        keywords = [ast.keyword(key, value.code) for key, value in kwargs.items()]
        if qualname := self.function_named(source.func):
            function, constants = self.definitions.function(qualname)
            self.constants |= constants
            codes[:0] = [self.local(self.holder)] if constants else []
            returns = getattr(self.program.find(qualname), "returns", None)
            return ScriptValue(
                ast.Call(ast.Name(function, ast.Load()), codes, keywords), kind_of(returns)
            )
        if cls := self.program.find_class(name):
            return ScriptValue(
                ast.Call(self.class_code(cls), codes, keywords), ScriptType(cls.qualname)
            )
        if self.kinds.get(name) == ScriptType("Closure"):
            return ScriptValue(ast.Call(self.local(name), codes, keywords))
        if name in _CONVERSIONS or name in ("print", "sorted"):
            kind = args[0].kind if name == "sorted" and args else _CONVERSIONS.get(name, NONE)
            return ScriptValue(ast.Call(ast.Name(name, ast.Load()), codes, keywords), kind)
        if isinstance(source.func, ast.Attribute):
            receiver, method = self.value(source.func.value), source.func.attr
            cls = self.program.find_class(receiver.kind.required.name)
            # Calling a module runs its hooks, and the compiler has already written those out.
            is_call = method == "forward" and cls and cls.role == "module" and not any(cls.hooks)
            callee: ast.expr = ast.Attribute(receiver.code, method_name(method), ast.Load())
            if is_call and dotted_name(source.func.value) != self.holder:
                callee = receiver.code
            return ScriptValue(
                ast.Call(callee, codes, keywords), self.result(receiver.kind, method)
            )
        raise Untranslatable(f"it calls `{ast.unparse(source.func)[:80]}`")

    def special(self, name: str, source: ast.Call) -> ScriptValue | Spelling | None:
        """A call that takes a type or a function, or that is no call in Python."""
        match name, source.args:
            case "annotate", [annotation, inner]:
                (code, had), kind = self.value(inner), kind_of(annotation)
                if had in (TENSOR, ANY) and kind.name in ("int", "float", "complex"):
                    code = expression(f"{kind.name}(_0)", code)
                elif had in (TENSOR, ANY) and kind.name == "number":
                    code = expression("_0.item()", code)
                return ScriptValue(code, kind)
            case "unchecked_cast", [annotation, inner]:
                return ScriptValue(self.value(inner).code, kind_of(annotation))
            case "uninitialized", [annotation]:
                return ScriptValue(ast.Constant(None), kind_of(annotation))
            case "getattr", [owner, ast.Constant(str() as attribute)]:
                return self.attribute(self.value(owner), attribute)
            case "isinstance", [inner, classes]:
                options = classes.elts if isinstance(classes, ast.Tuple) else [classes]
                specs = [self.type_test(kind_of(option)) for option in options]
                spec = ast.List(specs, ast.Load()) if specs[1:] else specs[0]
                return ScriptValue(
                    expression("has_type(_0, _1)", self.value(inner).code, spec), BOOL
                )
            case "fork", [function, *args]:
                result = self.value(ast.Call(function, args, source.keywords))
                return ScriptValue(result.code, ScriptType("Future", (result.kind,)))
            case "torch.device", [ast.Constant(str() as device)] if device != "cpu":
                # In the object graph, `map_location` moves it along with the tensors.
                return ScriptValue(self.held(*self.definitions.device(device)), DEVICE)
            case "ops.prim.RaiseException", [message, *rest]:
                cls = str(getattr(rest[0], "value", "")).removeprefix("builtins.") if rest else ""
                known = cls.endswith("Error") and cls in vars(builtins)
                error = f"{cls if known else 'RuntimeError'}(_0)"
                return Spelling(ast.Raise(expression(error, self.value(message).code)), NONE)
        created = self.program.find_class(name.removesuffix(".__new__"))
        if created is not None and name.endswith(".__new__"):
            code = expression("object.__new__(_0)", self.class_code(created))
            return ScriptValue(code, ScriptType(created.qualname))
        return None

    def type_test(self, kind: ScriptType) -> ast.expr:
        """`kind` as `has_type` takes it."""
        if cls := self.program.find_class(kind.name):
            return self.class_code(cls)
        parts = list(map(self.type_test, kind.parts))
        if kind.name == "Optional":
            return ast.List([*parts, self.type_test(NONE)], ast.Load())
        if kind.name not in _CLASSES:
            raise Untranslatable(f"it tests for the type {kind.name}")
        python = expression(_CLASSES[kind.name])
        return ast.Tuple([python, *parts], ast.Load()) if parts else python
