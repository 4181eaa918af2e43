"""Generates wrappers for rewrites that need a run-time type check or reorder arguments.

The use becomes a call of its wrapper, with the arguments in their old order.
"""

from __future__ import annotations

import ast
import builtins
import keyword
import string
import textwrap
from collections.abc import Callable

from modelarchive.hooks.adapters.spelling import Imports, Speller
from modelarchive.hooks.adapters.store import Store
from modelarchive.hooks.subjects.terms import (
    AdapterSource,
    CannotRewrite,
    Expression,
    Form,
    Invocation,
    Outcome,
    Reference,
    Refusal,
    expressions_in,
)
from modelarchive.hooks.targets import (
    OPERATORS,
    TENSOR,
    Clause,
    Condition,
    Types,
    last_part,
    without_overload,
)
from modelarchive.syntax.nodes import NOT_LITERAL, literal_value

_EFFECTS = (ast.Call, ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)
_PROXY = "torch.fx.Proxy"
#: Under export and compilation, sizes are of these types and not of Python's own.
_SYMBOLIC = {"builtins.int": "torch.SymInt", "builtins.float": "torch.SymFloat"}
_IS_TRACED = AdapterSource(
    "is_traced",
    text='''"""Whether torch.fx is tracing, in which case the types of values are not known yet."""

from torch.fx import Proxy


def is_traced(*values):
    for value in values:
        if isinstance(value, Proxy) or (isinstance(value, (list, tuple)) and is_traced(*value)):
            return True
    return False
''',
)


def has_effects(node: ast.AST) -> bool:
    return any(isinstance(part, _EFFECTS) for part in ast.walk(node))


def variable(text: str) -> Expression:
    return Expression(ast.parse(f"[{text}]", mode="eval").body.elts[0])  # type: ignore[attr-defined]


def as_one_call(use: Invocation, outcome: Outcome, form: Form, store: Store) -> Invocation:
    """What to write in place of `use`."""
    if (new := outcome.certain) and (form is not Form.CALL or _keeps_order(use, new)):
        return new
    writer = FunctionWriter(use, store)
    is_generic = all(other.has_arguments_of(use) for other in outcome.uses())
    if form is not Form.CALL or (is_generic and use.target not in OPERATORS):
        return Invocation(_forwarding(writer, use, outcome), use.args, use.kwargs)
    operands = list(dict.fromkeys(expressions_in(use)))
    for operand, letter in zip(operands, [*string.ascii_lowercase, *range(999)], strict=False):
        writer.names[operand] = letter if isinstance(letter, str) else f"a{letter}"
    names = list(writer.names.values())
    values = f"({', '.join(names)}{',' * (len(names) == 1)})"
    body = writer.branches(outcome, lambda other: other, Form.CALL)
    if outcome.cases:
        if use.target in OPERATORS:
            is_traced = " or ".join(writer.instance_test(name, (_PROXY,)) for name in names)
        else:
            is_traced = _traced_test(writer, names, use.is_method)
        body = [*writer.leaf(is_traced, values), *body]
    return Invocation(writer.finish(", ".join(names), body), tuple(operands))


def bound_method(use: Invocation, outcome: Outcome, store: Store) -> Invocation:
    """What to write for `x.method` where it is not called."""
    if new := outcome.certain:
        function = Reference(new.target) if isinstance(new.target, str) else new.target
        return new if new.is_method else Invocation("functools.partial", (function, *new.args))
    writer = FunctionWriter(use, store, "bound_")
    call = writer.speller.name(as_one_call(use, outcome, Form.VALUE, store).target)
    owners = [types for _, hook, _ in outcome.cases for types in _receiver_types(hook.when)]
    test = writer.instance_test("self", tuple(dict.fromkeys(owners))) if owners else "True"
    renamed = [(hook, then.certain) for _, hook, then in outcome.cases]
    bound = f"{writer.speller.name('functools.partial')}({call}, self)"
    if len(renamed) == 1 and (only := renamed[0][1]) and only.is_method:
        bound = f"self.{only.target}"  # It may be a property.
    body = [
        *writer.leaf(writer.instance_test("self", (_PROXY,)), "(self,)"),
        f"return {bound} if {test} else self.{use.target}",
    ]
    return Invocation(writer.finish("self", body), use.args)


def _receiver_types(condition: Condition) -> list[str]:
    return [name for c in condition for name in c.anywhere or (*c.by_position, ())[0]]


def _forwarding(writer: FunctionWriter, use: Invocation, outcome: Outcome) -> AdapterSource:
    """A function that passes on whatever it is given, so that every use can share it."""
    receiver = ["self"] if use.is_method else []
    args = tuple(map(variable, [*receiver, "*args"]))

    def forwarded(other: Invocation) -> Invocation:
        target = f"{TENSOR}.{other.target}" if other.is_method and not receiver else other.target
        return Invocation(target, args, {"**": variable("kwargs")})

    writer.receiver = bool(receiver)
    is_traced = _traced_test(writer, [*receiver, "*args", "*kwargs.values()"], bool(receiver))
    body = [
        *writer.leaf(is_traced, "(self, *args), kwargs" if receiver else "args, kwargs"),
        *writer.branches(outcome, forwarded, Form.SPREAD),
    ]
    return writer.finish("self, /, *args, **kwargs" if receiver else "*args, **kwargs", body)


def _traced_test(writer: FunctionWriter, names: list[str], is_method: bool) -> str:
    test = f"{writer.speller.name(_IS_TRACED)}({', '.join(names)})"
    return f"{writer.instance_test(names[0], (TENSOR, _PROXY))} and {test}" if is_method else test


def _keeps_order(old: Invocation, new: Invocation) -> bool:
    before, after = _variable_nodes(old), _variable_nodes(new)
    if not any(map(has_effects, before)):
        return True
    return after == [node for node in before if node in after or has_effects(node)]


def _variable_nodes(use: Invocation) -> list[ast.expr]:
    nodes = [expression.node for expression in expressions_in(use)]
    items = [i for node in nodes for i in (node.elts if isinstance(node, ast.Tuple) else [node])]
    return [node for node in items if literal_value(node) is NOT_LITERAL]


class FunctionWriter:
    """Writes the module of one generated function."""

    def __init__(self, use: Invocation, store: Store, prefix: str = "") -> None:
        target = use.target.name if isinstance(use.target, AdapterSource) else use.target
        stem = last_part(without_overload(target)).strip("_")
        self._subject = f"`.{target}`" if use.is_method else target
        self._name = f"_{prefix}{stem}" + "_op" * keyword.iskeyword(prefix + stem)
        #: The parameter that stands for each of the use's expressions.
        self.names: dict[Expression, str] = {}
        self.receiver = False
        taken = {self._name, "self", "args", "kwargs", "torch", "numpy", "operator", "given"}
        self._imports = Imports(store, {*taken, *string.ascii_lowercase, *vars(builtins)})
        self.speller = Speller(self._spell_name, self._spell_expression)

    def _spell_name(self, target: str | AdapterSource) -> str:
        if isinstance(target, AdapterSource):
            return self._imports.definition(target)
        if target.startswith("builtins."):
            return target.removeprefix("builtins.")
        return self._imports.name(target)

    def _spell_expression(self, expression: Expression) -> str:
        for operand, name in self.names.items():
            if operand.node is expression.node:
                return name
            if isinstance(operand.node, ast.Tuple) and expression.node in operand.node.elts:
                return f"{name}[{operand.node.elts.index(expression.node)}]"
        if self.names and literal_value(expression.node) is NOT_LITERAL:
            raise CannotRewrite(f"`{expression.source}` is only a part of an argument")
        return expression.source

    def leaf(self, test: str, arguments: str) -> list[str]:
        """Under torch.fx, become one node of the graph, and so decide when the graph runs."""
        record = f"{self.speller.name(_PROXY)}.__torch_function__({self._name}, (), {arguments})"
        return [f"if {test}:", f"    return {record}"]

    def instance_test(self, value: str, types: Types) -> str:
        names = [*types, *(_SYMBOLIC[name] for name in types if name in _SYMBOLIC)]
        spelled = ", ".join(map(self.speller.name, names))
        return f"isinstance({value}, {f'({spelled})' if len(names) > 1 else spelled})"

    def branches(
        self, outcome: Outcome, adjust: Callable[[Invocation], Invocation], form: Form
    ) -> list[str]:
        lines = []
        for tested, hook, then in outcome.cases:
            tests = [self._test(clause, tested, form) for clause in hook.when]
            lines.append(f"if {' or '.join(filter(None, tests))}:")
            lines += ["    " + line for line in self.branches(then, adjust, form)]
        if isinstance(outcome.default, Refusal):
            return [*lines, f"raise NotImplementedError({outcome.default.message!r})"]
        return [*lines, f"return {self.speller.invocation(adjust(outcome.default))}"]

    def _test(self, clause: Clause, use: Invocation, form: Form) -> str:
        if form is Form.CALL:
            if clause.anywhere:
                terms = [*use.args, *use.kwargs.values()]
                values = list(map(self.speller.term, terms))
                return " or ".join(self.instance_test(value, clause.anywhere) for value in values)
            if len(clause.by_position) > len(use.args):
                return ""
            values = list(map(self.speller.term, use.args))
        elif clause.anywhere:
            everything = "self, " * self.receiver + "*args, *kwargs.values()"
            return f"any({self.instance_test('v', clause.anywhere)} for v in ({everything}))"
        else:
            positions = range(len(clause.by_position) - self.receiver)
            values = ["self"] * self.receiver + [f"args[{i}]" for i in positions]
        pairs = [(v, types) for v, types in zip(values, clause.by_position, strict=False) if types]
        tests = [self.instance_test(value, types) for value, types in pairs]
        if form is not Form.CALL and pairs[-1][0] != "self":
            tests.insert(0, f"len(args) > {values.index(pairs[-1][0]) - self.receiver}")
        return " and ".join(tests)

    def finish(self, parameters: str, body: list[str]) -> AdapterSource:
        lines = sorted(self._imports.lines, key=lambda line: (line.startswith("from "), line))
        head = [f'"""{self._subject}, as the archived code meant it."""', "\n".join(lines)]
        function = f"def {self._name}({parameters}):\n" + textwrap.indent("\n".join(body), "    ")
        return AdapterSource(
            self._name, text="\n\n".join(filter(None, head)) + f"\n\n\n{function}\n"
        )
