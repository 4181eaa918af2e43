"""Turns one exported program into graph modules: its own, and one for each branch or body."""

from __future__ import annotations

import ast
import base64
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from modelarchive.files.streams import MemoryInput
from modelarchive.formats.generated import add_traced_module, operator_imports
from modelarchive.formats.nesting import read_nested
from modelarchive.formats.reading import Reading
from modelarchive.formats.torch.exported import conditions
from modelarchive.formats.torch.exported.graphs import Body, constant_in, name_in
from modelarchive.formats.torch.exported.layers import Layer
from modelarchive.formats.torch.exported.schema import Json, Unsupported, choice, size_of
from modelarchive.formats.torch.exported.signature import Role, roles
from modelarchive.formats.torch.exported.spelling import call, item, literal, method, variable
from modelarchive.formats.torch.exported.trees import Results, built, read_tree
from modelarchive.formats.torch.fx.source import Tree, module_stem
from modelarchive.graph.nodes import Node, Object, Tensor, construct, expect, installed
from modelarchive.report import add_once

_WEIGHTS = ("parameter", "buffer", "tensor_constant")
_CLASS_NAME = "GraphModule"


class Stored(NamedTuple):
    """One program of a file."""

    name: str
    json: Json
    state_dict: dict[str, Node]
    constants: dict[str, Node]


class _Call(NamedTuple):
    """How the program is called."""

    parameters: list[str]
    #: The code for each argument, by the name that the program's guards know it by.
    values: dict[str, ast.expr]
    arguments: list[tuple[ast.expr, Tree]]


class _Function:
    """One graph module that is being written."""

    def __init__(self, reading: Reading, problems: list[str], depth: int = 0) -> None:
        reading.input.limits.require("nesting", depth, "The depth of graphs inside graphs")
        self._reading, self._problems, self._depth = reading, problems, depth
        self.layer = Layer()
        self.body = Body(self._nested, problems)

    def _nested(self, name: str, graph: Json, as_tuple: bool) -> ast.expr:
        inner = _Function(self._reading, self._problems, self._depth + 1)
        parameters = []
        for input in graph["inputs"]:
            parameters.append(inner.body.variables.new(name_in(input) or "constant"))
            inner.body.bind(name_in(input), variable(parameters[-1]))
        outputs = inner.run(graph)
        is_bare = graph.get("is_single_tensor_return") and not as_tuple
        result = outputs[0] if is_bare else ast.Tuple(outputs, ast.Load())
        return self.layer.add_graph(name, inner.module(name, parameters, result, []))

    def run(self, graph: Json) -> list[ast.expr]:
        # torch 2.1 kept the tensors that code makes from literals in the graph itself.
        for name, text in graph.get("constants", {}).items():
            outer = self._reading.input
            file = MemoryInput(base64.b64decode(text), f"{name} in {outer.name}", outer)
            tensor = read_nested(self._reading, file)
            self.body.bind(name, self.layer.add(name, tensor, False, False))
        self.body.run(graph["nodes"])
        return list(map(self.body.argument, graph["outputs"]))

    def module(
        self, name: str, parameters: list[str], result: ast.expr, definitions: list[str]
    ) -> Object:
        code = ast.fix_missing_locations(
            ast.Module([*self.body.statements, ast.Return(result)], [])
        )
        used = {node.id for node in ast.walk(code) if isinstance(node, ast.Name)}
        modules = {"torch", *used & {"math"}, *["collections"] * bool(definitions)}
        imports = sorted({f"import {module}" for module in modules} | operator_imports(code))
        lines = [f"def forward({', '.join(['self', *parameters])}):"]
        lines += [f"    {ast.unparse(statement)}" for statement in code.body]
        text = "\n\n\n".join("\n".join(part) for part in (imports, definitions, lines) if part)
        ast.parse(text)  # Raises if it nests more deeply than Python allows.
        source = add_traced_module(self._reading.codebase, module_stem(name), text + "\n")
        node = construct("traced_module", installed(source, "forward"), _CLASS_NAME)
        node.state = self.layer.state()
        return node


def graph_module(reading: Reading, stored: Stored, problems: list[str]) -> Object:
    """What has no translation is added to `problems`, or raised as `Unsupported`."""
    module = stored.json["graph_module"]
    graph, function = module["graph"], _Function(reading, problems)
    body, results = function.body, Results(function.body)
    specs = module.get("call_spec") or module["module_call_graph"][0]["signature"]
    tree_of = partial(read_tree, named_tuples=module.get("treespec_namedtuple_fields", {}))
    called = _call(body, tree_of(specs["in_spec"]), specs, "call_spec" in module)
    input_roles, output_roles = roles(module)
    inputs = list(zip(graph["inputs"], input_roles, strict=True))
    given = [input for input, role in inputs if role.kind == "user_input"]
    leaves = list(zip(given, conditions.leaves_of(called.arguments), strict=True))
    body.statements += conditions.assertions(_conditions(reading, stored.json, called, leaves))

    named = {name: body.bind(name, leaf) for input, leaf in leaves if (name := name_in(input))}
    weights = _add_weights(function.layer, stored, input_roles)
    for input, role in inputs:
        if role.kind in _WEIGHTS:
            body.bind(name_in(input), weights[role.target])
        elif role.kind == "token":
            body.bind(name_in(input), call("torch.empty", literal(0)))
        elif role.kind != "user_input":
            raise Unsupported(f"an input of the kind {role.kind}")

    returned = []
    for value, role in zip(function.run(graph), output_roles, strict=True):
        if role.kind == "user_output":
            returned.append(value)
        elif role.kind.endswith("_mutation"):
            target = (named if role.kind == "user_input_mutation" else weights)[role.target]
            target = method(target, "detach") if role.kind == "parameter_mutation" else target
            body.statements.append(ast.Expr(call("torch.ops.aten.copy_.default", target, value)))
        elif role.kind != "token":
            raise Unsupported(f"an output of the kind {role.kind}")
    returned.reverse()
    result = built(tree_of(specs["out_spec"]), returned, results.instance)
    if returned:
        raise ValueError("its graph returns more than its result holds")
    for name in sorted(results.replaced):
        add_once(
            reading.report.warnings,
            f"The program returned a {name}, of which the file has only the name. It now returns "
            "a tuple of the same values, with their names as attributes where the file has them.",
        )
    return function.module(stored.name, called.parameters, result, results.definitions())


def _call(body: Body, tree: Tree, specs: Json, is_oldest: bool) -> _Call:
    match tree:
        case (tuple(args), dict(kwargs)) if kwargs or not is_oldest:
            pass
        case _:
            # torch 2.1 described the pair only if there were keywords.
            args, kwargs = expect(tree, tuple), {}
    variables = body.variables
    # A keyword must keep its name, so those are taken first.
    plain = [variables.new(name) for name in kwargs if variables.is_free(name)]
    names = specs.get("forward_arg_names") or [f"arg_{place}" for place in range(len(args))]
    own = [variables.new(expect(name, str)) for name in names[: len(args)]]
    values: dict[str, ast.expr] = dict(zip(names, map(variable, own), strict=False))
    arguments: list[tuple[ast.expr, Tree]] = list(zip(map(variable, own), args, strict=True))
    others = variables.new("keywords") if len(plain) < len(kwargs) else ""
    if others:
        count = literal(len(kwargs) - len(plain))
        is_all = conditions.compared(call("len", variable(others)), ast.Eq(), count)
        body.statements += conditions.assertions([is_all])
    for name, branch in kwargs.items():
        values[name] = variable(name) if name in plain else item(variable(others), name)
        arguments.append((values[name], branch))
    # The keywords are in the order of one call, not of the model's parameters.
    by_name = [*["*"] * bool(plain), *plain, *[f"**{others}"] * bool(others)]
    return _Call([*own, *by_name], values, arguments)


def _traced(graph: Json, input: Json) -> conditions.Traced:
    (kind, value), name = choice(input), name_in(input)
    if name is None:
        return constant_in(value if kind.startswith("as_sym") else input)
    if kind == "as_tensor":
        described = graph["tensor_values"][name]
        return list(map(size_of, described.get("meta", described)["sizes"]))
    if kind == "as_sym_int":
        number = size_of(graph["sym_int_values"][name])
        return conditions.Symbolic(number) if isinstance(number, str) else number
    return ...


def _conditions(
    reading: Reading, program: Json, called: _Call, leaves: list[tuple[Json, ast.expr]]
) -> Iterator[ast.expr]:
    graph = program["graph_module"]["graph"]
    ranges = {s: (r["min_val"], r["max_val"]) for s, r in program["range_constraints"].items()}
    yield from conditions.of_structure(called.arguments)
    yield from conditions.of_leaves([(leaf, _traced(graph, i)) for i, leaf in leaves], ranges)
    by_name = {name_in(input): leaf for input, leaf in leaves}
    for pair in program.get("equality_constraints", ()):
        first, second = (conditions.size(by_name[name], axis) for name, axis in pair)
        yield conditions.compared(first, ast.Eq(), second)
    # With `strict=True`, guards know the inputs as the items of `flat_args`.
    known = {f"flat_args_{place}": leaf for place, (_, leaf) in enumerate(leaves)} | called.values
    for text in program.get("guards_code", ()):
        if condition := conditions.of_guard(expect(text, str), known):
            yield condition
        else:
            add_once(reading.report.warnings, conditions.unchecked(text))


def _add_weights(layer: Layer, stored: Stored, inputs: list[Role]) -> dict[str, ast.expr]:
    """Every weight is kept, whether the graph reads it or not."""
    used = {role.target: role for role in inputs if role.kind in _WEIGHTS}
    weights = {}
    for name, tensor in (stored.state_dict | stored.constants).items():
        role = used.get(name) or Role(_kind_of(tensor), name, name in stored.state_dict)
        is_parameter = role.kind == "parameter"
        weights[name] = layer.add(name, tensor, is_parameter, role.is_persistent or is_parameter)
    return weights


def _kind_of(weight: Node) -> str:
    """A pickled weight is still the call that rebuilds it."""
    if type(weight) is Tensor:
        return weight.kind
    is_parameter = type(weight) is Object and "_rebuild_parameter" in str(weight.maker_name)
    return "parameter" if is_parameter else "buffer"
