"""Turns the nodes of one exported graph into straight-line Python."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Callable

from modelarchive.formats.torch.exported import schema
from modelarchive.formats.torch.exported.schema import Json, Unsupported, choice
from modelarchive.formats.torch.exported.spelling import (
    Variables,
    assignment,
    call,
    dotted,
    is_plain,
    item,
    literal,
    variable,
)
from modelarchive.graph.nodes import expect

#: Takes a nested graph's name and JSON, and whether it must return a tuple. Gives its module.
AddGraph = Callable[[str, Json, bool], ast.expr]

#: `torch.ops` has methods of its own, which must not pass for namespaces.
_OPERATOR = re.compile(
    r"torch\.ops\.(?!(?:load_library|import_module|loaded_libraries)\.)(?!__)[A-Za-z_]\w*"
    r"\.(__i?(and|or|xor|lshift|rshift)__|(?!__)[A-Za-z_]\w*)(\.(?!__)[A-Za-z_]\w*)?",
    re.ASCII,
)
_HIGHER_ORDER = "torch.ops.higher_order."
#: torch 2.4 named some of those by the module that defines them.
_DEFINING_MODULE = re.compile(r"^torch\._higher_order_ops\.\w+\.")
_BINARY: dict[str, ast.operator] = {
    "add": ast.Add(),
    "sub": ast.Sub(),
    "mul": ast.Mult(),
    "truediv": ast.Div(),
    "floordiv": ast.FloorDiv(),
    "mod": ast.Mod(),
    "pow": ast.Pow(),
    "and_": ast.BitAnd(),
    "or_": ast.BitOr(),
    "xor": ast.BitXor(),
    "lshift": ast.LShift(),
    "rshift": ast.RShift(),
}
_COMPARISONS: dict[str, ast.cmpop] = {
    "eq": ast.Eq(),
    "ne": ast.NotEq(),
    "lt": ast.Lt(),
    "le": ast.LtE(),
    "gt": ast.Gt(),
    "ge": ast.GtE(),
}
_UNARY: dict[str, ast.unaryop] = {"neg": ast.USub(), "pos": ast.UAdd(), "not_": ast.Not()}
#: Functions of sizes. Before torch 2.3 those of torch were in another module.
_FUNCTIONS = {
    **{f"math.{name}": f"math.{name}" for name in ("trunc", "floor", "ceil", "sqrt")},
    **{
        f"{module}.sym_{name}": f"torch.sym_{name}"
        for module in ("torch", "torch.fx.experimental.symbolic_shapes")
        for name in ("not", "int", "float", "ite", "max", "min", "sum")
    },
    **dict.fromkeys(("torch.sym_sqrt", "torch._sym_sqrt"), "math.sqrt"),
    "_operator.abs": "abs",
    "builtins.round": "round",
}
_CONSTANTS: dict[str, type[object]] = {"as_int": int, "as_bool": bool, "as_string": str}
_ENUMS = {
    "as_scalar_type": (schema.DTYPES, "dtype"),
    "as_layout": (schema.LAYOUTS, "layout"),
    "as_memory_format": (schema.MEMORY_FORMATS, "memory format"),
}
_SYMBOLIC = ("as_sym_int", "as_sym_bool", "as_sym_float")
#: The kind of each list's items.
_LISTS = {
    **{f"{kind}s": kind for kind in (*_CONSTANTS, *_SYMBOLIC, "as_float", "as_tensor")},
    "as_optional_tensors": "as_optional_tensor",
    "as_nested_tensors": "as_tensors",
    "as_int_lists": "as_ints",
    "as_float_lists": "as_floats",
}
_POSITIONAL = 1


def name_in(argument: Json) -> str | None:
    """The name of the value that an input or output stands for. None for a constant."""
    return _name(*choice(argument))


def _name(kind: str, value: Json) -> str | None:
    if kind in (*_SYMBOLIC, "as_optional_tensor"):
        return name_in(value)
    if kind in ("as_tensor", "as_name"):
        return value if isinstance(value, str) else expect(value["name"], str)
    return None


def constant_in(argument: Json) -> object:
    return _constant(*choice(argument))


def _constant(kind: str, value: Json) -> object:
    if kind in _CONSTANTS:
        return expect(value, _CONSTANTS[kind])
    if kind == "as_float":
        return float(value)  # Those that JSON lacks are strings.
    if kind == "as_none":
        return None
    if kind == "as_custom_obj":
        raise Unsupported("an object of a C++ class")
    raise Unsupported(f"an argument of the kind {kind}")


def _operator(target: str) -> ast.expr:
    if not _OPERATOR.fullmatch(target):
        raise Unsupported(f"a call of {target}, which is not an operator of torch.ops")
    found = dotted("torch.ops")
    for name in target.split(".")[2:]:
        if keyword.iskeyword(name):
            found = call("getattr", found, literal(name))
        else:
            found = ast.Attribute(found, name, ast.Load())
    return found


def _of_sizes(target: str, args: list[ast.expr]) -> ast.expr:
    if target in _FUNCTIONS:
        return call(_FUNCTIONS[target], *args)
    match target.removeprefix("_operator."), args:
        case name, [left, right] if name in _BINARY:
            return ast.BinOp(left, _BINARY[name], right)
        case name, [left, right] if name in _COMPARISONS:
            return ast.Compare(left, [_COMPARISONS[name]], [right])
        case name, [operand] if name in _UNARY:
            return ast.UnaryOp(_UNARY[name], operand)
        case "getitem", [container, key]:
            return ast.Subscript(container, key, ast.Load())
    raise Unsupported(f"a call of {target}, which is not an operator of torch.ops")


def _count_by_position(inputs: list[Json]) -> int:
    """Before torch 2.7 a file only names the arguments, and leaves out any that it may."""
    count = 0
    for place, input in enumerate(inputs, 1):
        name, kind = expect(input["name"], str), input.get("kind")
        is_subject = not kind and place == 1 and choice(input["arg"])[0].startswith("as_tensor")
        if kind == _POSITIONAL or is_subject or name == "self" or not is_plain(name):
            count = place
    return count


class Body:
    """The statements of one `forward`."""

    def __init__(self, add_graph: AddGraph, problems: list[str]) -> None:
        self.variables = Variables()
        self.statements: list[ast.stmt] = []
        self._values: dict[str, ast.expr] = {}
        self._add_graph, self._problems = add_graph, problems

    def bind(self, name: str | None, value: ast.expr) -> ast.expr:
        """Evaluate `value` here, for the graph to know it by `name`."""
        if not isinstance(value, ast.Name):
            own = self.variables.new(name or "values")
            self.statements.append(assignment(own, value))
            value = variable(own)
        if name is not None:
            self._values[name] = value
        return value

    def argument(self, argument: Json) -> ast.expr:
        return self._argument(*choice(argument))

    def _argument(self, kind: str, value: Json) -> ast.expr:
        if (name := _name(kind, value)) is not None:
            return self._values[name]
        if kind in (*_SYMBOLIC, "as_optional_tensor"):
            return self.argument(value)
        if kind in _LISTS:
            return ast.List([self._argument(_LISTS[kind], each) for each in value], ast.Load())
        if kind in _ENUMS:
            table, what = _ENUMS[kind]
            return dotted(f"torch.{schema.named(table, value, what)}")
        match kind:
            case "as_device":
                return call("torch.device", literal(schema.device_name(value)))
            case "as_complex":
                return call("complex", *(literal(float(value[p])) for p in ("real", "imag")))
            case "as_operator":
                return _operator(expect(value, str))
            case "as_graph":
                return self._add_graph(expect(value["name"], str), value["graph"], False)
            case "as_string_to_argument":
                return ast.Dict(list(map(literal, value)), list(map(self.argument, value.values())))
        return literal(_constant(kind, value))

    def run(self, nodes: list[Json]) -> None:
        for stored in nodes:
            target = _DEFINING_MODULE.sub(_HIGHER_ORDER, expect(stored["target"], str))
            node = stored | {"target": target}
            try:
                value = self._call(node)
            except Unsupported as error:
                # The rest is still read, so that one error names all that is in the way.
                self._problems.append(str(error))
                value = literal(None)
            self._bind_outputs(node, value)

    def _call(self, node: Json) -> ast.expr:
        target, inputs = node["target"], node["inputs"]
        if target == "torch.ops.map_impl":
            # In torch 2.1 it took its tensors one by one, after the count of those to map over.
            stated: Json = constant_in(inputs[1]["arg"])
            count = expect(stated, int)
            body, _, *tensors = (self.argument(input["arg"]) for input in inputs)
            groups = (ast.List(part, ast.Load()) for part in (tensors[:count], tensors[count:]))
            return call(f"{_HIGHER_ORDER}map_impl", body, *groups)
        if target == f"{_HIGHER_ORDER}cond":
            return self._cond(*(input["arg"] for input in inputs))
        if target.startswith(f"{_HIGHER_ORDER}triton_kernel"):
            raise Unsupported("a Triton kernel, whose source is not in the file")
        values = [self.argument(input["arg"]) for input in inputs]
        if target == f"{_HIGHER_ORDER}while_loop" and len(values) == 3:
            # In torch 2.3 it had no inputs besides those that it carries.
            return call(target, *values, ast.List([], ast.Load()))
        if not target.startswith("torch.ops."):
            return _of_sizes(target, values)
        count = _count_by_position(inputs)
        keywords = [ast.keyword(i["name"], value) for i, value in zip(inputs, values, strict=True)]
        return ast.Call(_operator(target), values[:count], keywords[count:])

    def _cond(self, test: Json, if_true: Json, if_false: Json, operands: Json) -> ast.expr:
        """In torch 2.1 a branch could return a bare tensor, which autograd no longer takes."""
        graphs = (choice(branch)[1] for branch in (if_true, if_false))
        branches = [self._add_graph(expect(g["name"], str), g["graph"], True) for g in graphs]
        return call(f"{_HIGHER_ORDER}cond", self.argument(test), *branches, self.argument(operands))

    def _bind_outputs(self, node: Json, value: ast.expr) -> None:
        outputs = list(map(choice, node["outputs"]))
        if all(kind == "as_none" for kind, _ in outputs):
            self.statements.append(ast.Expr(value))
        elif len(outputs) == 1 and (outputs[0][0] in _LISTS or not _gives_a_tuple(node)):
            self._unpack(*outputs[0], value)
        else:
            self._unpack_each(outputs, value)

    def _unpack(self, kind: str, output: Json, value: ast.expr) -> None:
        if kind in _LISTS:
            self._unpack_each([(_LISTS[kind], each) for each in output], value)
        elif (name := _name(kind, output)) is not None:
            self.bind(name, value)

    def _unpack_each(self, outputs: list[tuple[str, Json]], value: ast.expr) -> None:
        whole = self.bind(None, value)
        for place, (kind, output) in enumerate(outputs):
            self._unpack(kind, output, item(whole, place))


def _gives_a_tuple(node: Json) -> bool:
    """Whether a node with one output returns it in a tuple, as operators with a body may."""
    if node["target"] == f"{_HIGHER_ORDER}cond":
        return True
    if (is_bare := node.get("is_hop_single_tensor_return")) is not None:
        return not is_bare
    arguments = (choice(input["arg"]) for input in node["inputs"])
    graphs = [value["graph"] for kind, value in arguments if kind == "as_graph"]
    return bool(graphs) and not graphs[-1].get("is_single_tensor_return")
