"""Translates one TorchScript function or method."""

from __future__ import annotations

import ast
from collections import Counter

from modelarchive.formats.generated import unused_name
from modelarchive.formats.torch.torchscript.expressions import (
    Definitions,
    ExpressionTranslator,
    is_plain_name,
)
from modelarchive.formats.torch.torchscript.kinds import (
    INT,
    ScriptType,
    ScriptValue,
    join,
    kind_of,
)
from modelarchive.formats.torch.torchscript.program import ScriptClass, Untranslatable
from modelarchive.formats.torch.torchscript.templates import expression


class FunctionTranslator(ExpressionTranslator):
    def __init__(self, definitions: Definitions, owner: ScriptClass | None) -> None:
        super().__init__(definitions)
        self.owner = owner
        self.reads: Counter[str] = Counter()

    def translate(self, source: ast.FunctionDef, name: str, *, entry: bool) -> ast.FunctionDef:
        """With `entry`, arguments are converted as they were on their way into TorchScript."""
        names = [node for node in ast.walk(source) if isinstance(node, ast.Name)]
        self.reads.update(node.id for node in names if isinstance(node.ctx, ast.Load))
        parameters = [parameter.arg for parameter in (*source.args.args, *source.args.kwonlyargs)]
        if self.owner is None:
            self.holder = unused_name(self.holder, {*parameters, *(node.id for node in names)})
        elif parameters:
            self.holder = parameters[0]
        function = self.function(source, name)
        if entry:
            function.body[:0] = filter(None, map(self.conversion, parameters))
        if self.constants and self.owner is None:
            function.args.args.insert(0, self.local_parameter(self.holder))
        elif self.constants and self.owner and self.owner.role != "module":
            raise Untranslatable("it reads a constant tensor outside any module")
        self.unhide_globals(function)
        return function

    def function(self, source: ast.FunctionDef, name: str) -> ast.FunctionDef:
        given = source.args
        for parameter in (*given.args, *given.kwonlyargs):
            is_self = self.owner is not None and parameter.arg == self.holder
            self.kinds[parameter.arg] = (
                ScriptType(self.owner.qualname)
                if is_self and self.owner
                else kind_of(parameter.annotation)
            )
        arguments = ast.arguments(
            posonlyargs=[],
            args=[self.local_parameter(parameter.arg) for parameter in given.args],
            kwonlyargs=[self.local_parameter(parameter.arg) for parameter in given.kwonlyargs],
            kw_defaults=[default and self.default(default) for default in given.kw_defaults],
            defaults=list(map(self.default, given.defaults)),
        )
        function = ast.parse("def f(): pass").body[0]
        assert isinstance(function, ast.FunctionDef)
        function.name, function.args, function.body = name, arguments, self.block(source.body)
        return function

    def conversion(self, parameter: str) -> ast.stmt | None:
        convert = {"List": "list", "float": "float"}.get(self.kinds[parameter].name)
        code = convert and expression(f"{convert}(_0)", self.local(parameter))
        return ast.Assign([self.local(parameter)], code) if code else None

    def local_parameter(self, name: str) -> ast.arg:
        self.locals.append(node := ast.arg(name))
        return node

    def unhide_globals(self, function: ast.FunctionDef) -> None:
        own = set(map(id, self.locals))
        names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
        needed = {node.id for node in names if id(node) not in own}
        taken = needed | self.kinds.keys()
        for node in self.locals:
            field = {ast.Name: "id", ast.arg: "arg", ast.FunctionDef: "name"}[type(node)]
            if getattr(node, field) in needed:
                setattr(node, field, unused_name(getattr(node, field) + "_", taken))

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return self.statements(statements) or [ast.Pass()]

    def statements(self, source: list[ast.stmt]) -> list[ast.stmt]:
        return [new for old in source for new in self.statement(old)]

    def branch(
        self, test: ast.expr, body: list[ast.stmt], orelse: list[ast.stmt]
    ) -> list[ast.stmt]:
        """Old compilers kept even those branches that a constant rules out."""
        match test:
            case ast.Constant(taken):
                return self.statements(body if taken else orelse)
            case ast.Compare(ast.Constant(left), [ast.Eq()], [ast.Constant(right)]):
                return self.statements(body if left == right else orelse)
        then, other = self.statements(body), self.statements(orelse)
        if other and not then:
            return [ast.If(ast.UnaryOp(ast.Not(), test), other, [])]
        return [ast.If(test, then or [ast.Pass()], other)]

    def statement(self, source: ast.stmt) -> list[ast.stmt]:
        match source:
            case ast.Pass():
                return []
            case ast.Return(value):
                return [ast.Return(value and self.value(value).code)]
            case ast.Expr(value):
                return self.effect(value)
            case ast.Assign([ast.Name(name)], value) if not self.reads[name]:
                return self.effect(value)
            case ast.Assign([ast.Name(name)], value) if self.function_named(value):
                self.kinds[name] = ScriptType(
                    "Function", (ScriptType(self.function_named(value) or ""),)
                )
                return []
            case ast.Assign([target], value):
                return [self.assignment(target, self.value(value))]
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                return [
                    self.assignment(
                        target, ScriptValue(self.value(value).code, kind_of(annotation))
                    )
                ]
            case ast.If(test, body, orelse):
                return self.branch(self.value(test).code, body, orelse)
            case ast.While(test, body, []):
                return [ast.While(self.value(test).code, self.block(body), [])]
            case ast.For(target, ast.Call(ast.Name("range"), [count]), body, []):
                steps = expression("range(_0)", self.value(count).code)
                return [ast.For(self.target(target, INT), steps, self.block(body), [])]
            case ast.With([ast.withitem(manager, target)], body):
                code, kind = self.value(manager)
                entered = target and self.target(target, self.result(kind, "__enter__"))
                return [ast.With([ast.withitem(code, entered)], self.block(body))]
            case ast.FunctionDef(name):
                self.kinds[name] = ScriptType("Closure")
                self.locals.append(closure := self.function(source, name))
                return [closure]
        raise Untranslatable(f"it holds the statement `{ast.unparse(source)[:80]}`")

    def effect(self, source: ast.expr) -> list[ast.stmt]:
        if self.function_named(source):
            return []
        code = self.call(source).code if isinstance(source, ast.Call) else self.value(source).code
        if isinstance(code, ast.Name | ast.Constant | ast.Attribute):
            return []
        return [code if isinstance(code, ast.stmt) else ast.Expr(code)]

    def assignment(self, target: ast.expr, value: ScriptValue) -> ast.stmt:
        code = value.code
        match target, code:
            case ast.Attribute(holder, name), _:
                owner = self.value(holder)
                cls = self.program.find_class(owner.kind.name)
                if cls is not None and cls.role == "class":
                    cls.attributes.setdefault(name, value.kind)  # Undeclared before torch 1.5.
                elif cls is not None and name in cls.parameters:
                    code = expression("as_parameter(_0)", code)
                if not is_plain_name(name):
                    setter = "setattr(_0, _1, _2)"
                    return ast.Expr(expression(setter, owner.code, ast.Constant(name), code))
                return ast.Assign([ast.Attribute(owner.code, name, ast.Store())], code)
            case ast.Tuple(), ast.Call(ast.Name("list"), [inner]):
                code = inner
        return ast.Assign([self.target(target, value.kind)], code)

    def target(self, target: ast.expr, kind: ScriptType) -> ast.expr:
        match target:
            case ast.Name(name):
                self.kinds[name] = join(self.kinds.get(name, kind), kind)
                return self.local(name)
            case ast.Tuple(parts):
                items = [self.target(part, self.item(kind, i)) for i, part in enumerate(parts)]
                return ast.Tuple(items, ast.Store())
        raise Untranslatable(f"it assigns to `{ast.unparse(target)[:80]}`")
