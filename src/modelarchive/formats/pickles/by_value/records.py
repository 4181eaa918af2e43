"""The functions and classes that a graph holds by value, however their tool spelled them."""

from __future__ import annotations

from dataclasses import dataclass, field

from modelarchive.formats.pickles.by_value.code import PickledCode, read_code
from modelarchive.formats.pickles.by_value.helpers import helper_called
from modelarchive.graph.nodes import (
    Global,
    Graph,
    Name,
    Node,
    Object,
    expect,
    expect_dict,
    expect_items,
)
from modelarchive.graph.walk import walk

_FUNCTION_TYPES = (Name("types", "FunctionType"), Name("types", "LambdaType"))
#: Old cloudpickle's names for what a function has, in the order in which it once gave them.
_OLD_KEYS: dict[Node, Node] = {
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
    attributes: dict[Node, Node] = field(default_factory=dict)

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
        kind = "_make_function" if node.maker_name in _FUNCTION_TYPES else helper_called(node)
        match kind, node.args:
            case "_create_function" | "_make_function", (made_of, scope, *rest) if (
                code := read_code(made_of)
            ):
                _, defaults, cells, own, keywords = (*rest, *[None] * 5)[:5]
                function = PickledFunction(code)
                given: dict[Node, Node] = {
                    "__globals__": scope,
                    "__defaults__": defaults,
                    "__closure__": cells,
                }
                self._update(function, given | {"__dict__": own, "__kwdefaults__": keywords})
                own, slots = node.state if type(node.state) is tuple else (node.state, {})
                self._update(function, expect_dict(slots) | {"__dict__": own})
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
                return Class(name, bases, _named(attributes))
            case "_make_skeleton_class", (_, str(name), tuple(bases), dict(attributes), *_):
                later = expect_items(node.state)[0] if node.state else {}
                return Class(name, bases, _named(attributes) | _named(later))
            case "_make_skeleton_enum", (tuple(bases), str(name), _, _, module, *_):
                return Class(name, bases, {"__module__": module})
            case "_create_namedtuple", (str(name), fields, module, *rest):
                values = expect_items((rest and rest[0]) or ())
                defaults = dict(zip(expect_items(fields)[::-1], values[::-1], strict=False))
                attributes = {"__module__": module, "_fields": fields, "_field_defaults": defaults}
                return Class(name, (Global(Name("builtins", "tuple")),), _named(attributes))
            case "_rehydrate_skeleton_class", (Object() as skeleton, dict(attributes)):
                match self.of(skeleton), skeleton.args:
                    case Class() as made, _:
                        made.attributes |= _named(attributes)
                    case _, (str(name), tuple(bases), dict(first)):
                        made = self._found[skeleton] = Class(
                            name, bases, _named(first | attributes)
                        )
                    case _:
                        return None
                return made
        return None

    def _fill(self, function: PickledFunction, parts: list[Node]) -> None:
        if len(parts) > 1:
            keys = [key for key in _OLD_KEYS if key != "module" or len(parts) == 5]
            parts = [dict(zip(keys, parts, strict=False))]
        state = {_OLD_KEYS.get(key, key): value for key, value in expect_dict(parts[0]).items()}
        for value in expect_items(state.pop("__closure__", None) or ()):
            is_empty = type(value) is Global and value.name.qualname == "_empty_cell_value"
            function.cells.append(Cell(() if is_empty else (value,)))
        self._update(function, state)

    def _update(self, function: PickledFunction, parts: dict[Node, Node]) -> None:
        match parts.get("__globals__"):
            case dict(values):
                function.globals |= {k: v for k, v in values.items() if isinstance(k, str)}
            case Global(name=(module, "__dict__", _)) | str(module):
                function.home = module
        # Not `__module__`, which `functools.wraps` copies from another function.
        function.home = expect(function.globals.get("__name__") or function.home, str)
        if closure := parts.get("__closure__"):
            cells = [expect(cell, Object) for cell in expect_items(closure)]
            function.cells = [self._cells.setdefault(cell, Cell(cell.args)) for cell in cells]
        function.attributes |= expect_dict(parts.get("__dict__") or {})
        for name in ("__defaults__", "__kwdefaults__"):
            if parts.get(name):
                function.attributes[name] = parts[name]

    def _finishes(self, call: Node) -> bool:
        match expect(call, Object).args:
            case (Object() as cell, "cell_contents", *value) if cell in self._cells:
                self._cells[cell].contents = tuple(value)
                return True
            case (target, str(name), value) if isinstance(made := self.of(target), Class):
                made.attributes[name] = value
                return True
        return False


def _named(node: Node) -> dict[str, Node]:
    return {expect(name, str): value for name, value in expect_dict(node).items()}


def _fills_dictionary(call: Node) -> bool:
    """dill writes a function's globals after the function, since they may lead back to it."""
    match helper_called(call), expect(call, Object).args:
        case "_setitems", (dict(target), dict(entries)):
            target.update(entries)
            return True
    return False
