"""The functions and classes that a graph holds by value, however their tool spelled them."""

from __future__ import annotations

from dataclasses import dataclass, field

from modelarchive.formats.pickles.by_value.code import PickledCode, read_code
from modelarchive.formats.pickles.by_value.helpers import helper_called
from modelarchive.graph.nodes import Global, Graph, Name, Node, Object
from modelarchive.graph.walk import walk

_FUNCTION_TYPES = (Name("types", "FunctionType"), Name("types", "LambdaType"))
#: Old cloudpickle's names for what a function has, in the order in which it once gave them.
_OLD_KEYS = {
    "globals": "__globals__",
    "defaults": "__defaults__",
    "dict": "__dict__",
    "module": "__module__",
    "closure_values": "__closure__",
    "kwdefaults": "__kwdefaults__",
}


@dataclass(eq=False)
class Cell:
    #: One node, or none for a variable that was never assigned.
    contents: tuple[Node, ...] = ()


@dataclass(eq=False)
class PickledFunction:
    code: PickledCode
    #: The module whose globals it used.
    home: str = "__main__"
    #: The globals that were saved with it.
    globals: dict[str, Node] = field(default_factory=dict)
    cells: list[Cell] = field(default_factory=list)
    #: Its defaults and whatever was set on it.
    attributes: dict[str, Node] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"The function {self.name} at {self.code.filename}:{self.code.line}"

    @property
    def name(self) -> str:
        return self.code.name

    @property
    def closure(self) -> dict[str, Cell]:
        return dict(zip(self.code.free, self.cells, strict=True))


@dataclass(eq=False)
class Class:
    name: str
    bases: tuple[Node, ...]
    attributes: dict[str, Node]

    def __str__(self) -> str:
        return f"The class {self.home}.{self.name}"

    @property
    def home(self) -> str:
        return str(self.attributes.get("__module__", "__main__"))


class Records:
    """Reads the graph, and takes from its setup the calls that finish what it finds."""

    def __init__(self, graph: Graph) -> None:
        self._found: dict[Object, PickledFunction | Class | None] = {}
        self._cells: dict[Object, Cell] = {}
        graph.setup = [call for call in graph.setup if not _fills_dictionary(call)]
        for node in walk(graph):
            self.of(node)
        graph.setup = [call for call in graph.setup if not self._finishes(call)]

    def of(self, node: Node) -> PickledFunction | Class | None:
        if type(node) is not Object:
            return None
        if node not in self._found:
            self._found[node] = self._read(node)
        return self._found[node]

    def _read(self, node: Object) -> PickledFunction | Class | None:
        kind = helper_called(node) or ("_make_function" * (node.maker_name in _FUNCTION_TYPES))
        match kind, node.args:
            case "_create_function" | "_make_function", (made_of, scope, *rest) if (
                code := read_code(made_of)
            ):
                _, defaults, cells, own, keywords = (*rest, *[None] * 5)[:5]
                function = PickledFunction(code)
                given = {"__globals__": scope, "__defaults__": defaults, "__closure__": cells}
                self._update(function, given | {"__dict__": own, "__kwdefaults__": keywords})
                own, slots = node.state if type(node.state) is tuple else (node.state, {})
                self._update(function, slots | {"__dict__": own})
                return function
            case "_make_skel_func", (made_of, *rest) if code := read_code(made_of):
                function = PickledFunction(code)
                self._update(function, {"__globals__": rest[-1]})
                return function
            case "_fill_function", (skeleton, *parts) if isinstance(
                filled := self.of(skeleton), PickledFunction
            ):
                self._fill(filled, parts)
                return filled
            case "_create_type", (_, str(name), tuple(bases), dict(attributes)):
                return Class(name, bases, dict(attributes))
            case "_make_skeleton_class", (_, str(name), tuple(bases), dict(attributes), *_):
                return Class(name, bases, attributes | (node.state[0] if node.state else {}))
            case "_make_skeleton_enum", (tuple(bases), str(name), _, _, module, *_):
                return Class(name, bases, {"__module__": module})
            case "_create_namedtuple", (str(name), fields, module, *rest):
                defaults = dict(zip(fields[::-1], ((rest and rest[0]) or ())[::-1], strict=False))
                attributes = {"__module__": module, "_fields": fields, "_field_defaults": defaults}
                return Class(name, (Global(Name("builtins", "tuple")),), attributes)
            case "_rehydrate_skeleton_class", (Object() as skeleton, dict(attributes)):
                match self.of(skeleton), skeleton.args:
                    case Class() as made, _:
                        made.attributes |= attributes
                    case _, (str(name), tuple(bases), dict(first)):
                        made = self._found[skeleton] = Class(name, bases, first | attributes)
                    case _:
                        return None
                return made
        return None

    def _fill(self, function: PickledFunction, parts: list[Node]) -> None:
        if len(parts) > 1:
            keys = [key for key in _OLD_KEYS if key != "module" or len(parts) == 5]
            parts = [dict(zip(keys, parts, strict=False))]
        state = {_OLD_KEYS.get(key, key): value for key, value in parts[0].items()}
        for value in state.pop("__closure__", None) or ():
            is_empty = type(value) is Global and value.name.qualname == "_empty_cell_value"
            function.cells.append(Cell(() if is_empty else (value,)))
        self._update(function, state)

    def _update(self, function: PickledFunction, parts: dict[str, Node]) -> None:
        match parts.get("__globals__"):
            case dict(values):
                function.globals |= values
            case Global(name=(module, "__dict__", _)) | str(module):
                function.home = module
        # Not `__module__`, which `functools.wraps` copies from another function.
        function.home = function.globals.get("__name__") or function.home
        if parts.get("__closure__"):
            function.cells = [self._cell(node) for node in parts["__closure__"]]
        function.attributes |= parts.get("__dict__") or {}
        for name in ("__defaults__", "__kwdefaults__"):
            if parts.get(name):
                function.attributes[name] = parts[name]

    def _cell(self, node: Object) -> Cell:
        return self._cells.setdefault(node, Cell(node.args))

    def _finishes(self, call: Object) -> bool:
        match call.args:
            case (Object() as cell, "cell_contents", *value) if cell in self._cells:
                self._cells[cell].contents = tuple(value)
                return True
            case (target, str(name), value) if isinstance(made := self.of(target), Class):
                made.attributes[name] = value
                return True
        return False


def _fills_dictionary(call: Object) -> bool:
    """dill writes a function's globals after the function, since they may lead back to it."""
    match helper_called(call), call.args:
        case "_setitems", (dict(target), dict(entries)):
            target.update(entries)
            return True
    return False
