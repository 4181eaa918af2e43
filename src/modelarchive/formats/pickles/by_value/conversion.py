"""Puts source in the place of each function and class that the graph holds by value."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from modelarchive.contents import SourceModule, module_path
from modelarchive.formats.generated import unused_name
from modelarchive.formats.pickles.by_value.code import PickledCode
from modelarchive.formats.pickles.by_value.extracts import Extract, is_literal
from modelarchive.formats.pickles.by_value.matching import (
    Home,
    NotFound,
    SourceMatch,
    find_class,
    find_function,
    methods_of,
)
from modelarchive.formats.pickles.by_value.records import Cell, Class, PickledFunction, Records
from modelarchive.formats.reading import Reading
from modelarchive.graph.nodes import (
    FORMAT_MODULE,
    Global,
    Graph,
    Name,
    Node,
    Object,
    construct,
    expect_dict,
    expect_items,
    installed,
)
from modelarchive.graph.walk import rewrite, walk
from modelarchive.report import add_once
from modelarchive.syntax.nodes import in_scope, names_bound

_WRAPPERS = {Name("builtins", name) for name in ("staticmethod", "classmethod", "property")}


class Conversion:
    def __init__(self, graph: Graph, reading: Reading) -> None:
        self._graph, self._reading, self._records = graph, reading, Records(graph)
        self._made: dict[PickledFunction | Class | Cell, Node] = {}
        self._homes: dict[tuple[str, str], Home] = {}
        self._shared: dict[Home | None, Extract] = {}
        self._extracts: dict[str, Extract] = {}

    def run(self) -> None:
        # Only what stays in the graph is converted: a method comes with its class's statement.
        aliases: dict[Object, Node] = {}
        while True:
            before = len(self._graph.setup)
            for node in walk(self._graph):
                if (
                    type(node) is Object
                    and node not in aliases
                    and (record := self._records.of(node))
                ):
                    aliases[node] = self._node(record)
                    node.maker, node.args = aliases[node], ()
                    node.state = node.state_setter = None
            for extract in list(self._extracts.values()):
                self._write(extract)
            if len(self._graph.setup) == before:
                break
        rewrite(self._graph, lambda node: aliases.get(node, node) if type(node) is Object else node)

    def _node(self, record: PickledFunction | Class) -> Node:
        if record not in self._made:
            try:
                if isinstance(record, PickledFunction):
                    self._made[record] = self._function(record)
                else:
                    self._made[record] = self._class(record)
            except NotFound as reason:
                problem = f"{record} is stored as bytecode, which is never run, and {reason}."
                add_once(self._reading.missing, problem)
                self._made[record] = installed(record.home, record.name)
        return self._made[record]

    def _homes_of(self, module: str, filename: str) -> list[Home]:
        is_package = filename.endswith("__init__.py")
        return [
            self._homes.setdefault((module, text), Home(module, text, is_package))
            for text in self._reading.source_texts(module, filename)
        ]

    def _new_extract(self, home: Home | None) -> Extract:
        stem = "named_tuples"
        if home is not None:
            # It lies beside its home, so that relative imports mean the same.
            stem = "main" if home.name == "__main__" else home.name
            stem += "._extract" if home.is_package else "_extract"
        name = unused_name(stem, self._extracts)
        return self._extracts.setdefault(name, Extract(name, home))

    def _shared_extract(self, home: Home | None) -> Extract:
        if home not in self._shared:
            self._shared[home] = self._new_extract(home)
        return self._shared[home]

    def _note_match(self, what: str, match: SourceMatch) -> None:
        if match.differences:
            add_once(
                self._reading.report.warnings,
                f"The source of {what}, at line {match.node.lineno} of {match.home.name}, is not "
                f"what the file's bytecode was compiled from. They differ in: "
                f"{', '.join(match.differences[:8])}. The source is used, so outputs may differ.",
            )

    def _function(self, function: PickledFunction) -> Node:
        code = function.code
        match = find_function(code, self._homes_of(function.home, code.filename))
        assert not isinstance(match.node, ast.ClassDef)
        self._note_match(code.name, match)
        extract = self._shared_extract(match.home)
        extract.saved |= function.globals
        free = {name: next(iter(cell.contents), None) for name, cell in function.closure.items()}
        factory = installed(extract.name, extract.add_factory(match.node, free))
        cells = {name: self._cell(cell) for name, cell in function.closure.items()}
        # Python 2 had no such cell, and today any mention of `super` asks for it.
        made = construct(
            "function", factory, dict([("__class__", construct("cell")), *cells.items()])
        )
        if function.attributes:
            made.state = function.attributes
            made.state_setter = installed(FORMAT_MODULE, "set_attributes")
        return made

    def _cell(self, cell: Cell) -> Node:
        if cell not in self._made:
            self._made[cell] = construct("cell")
            # Filled apart from the function, since it may lead back to it.
            for value in cell.contents:
                self._set(self._made[cell], {"cell_contents": value})
        return self._made[cell]

    def _functions_in(self, node: Node) -> Iterator[PickledFunction]:
        """The functions that a class attribute is or wraps."""
        pending, seen = [node], set()
        while pending:
            record = self._records.of(node := pending.pop())
            if isinstance(record, PickledFunction) and record not in seen:
                seen.add(record)
                yield record
                pending += [value for cell in record.cells for value in cell.contents]
            elif type(node) is Object and node.maker_name in _WRAPPERS:
                pending += node.args

    def _class(self, cls: Class) -> Global:
        methods = [
            function
            for name, value in cls.attributes.items()
            for function in self._functions_in(value)
            if name in (function.code.name, f"_{cls.name.lstrip('_')}{function.code.name}")
            and function.code.filename != "<string>"  # A dataclass's are made with it.
            and function.home == cls.home
        ]
        is_tuple = [getattr(base, "name", None) for base in cls.bases] == [
            Name("builtins", "tuple")
        ]
        if is_tuple and "_fields" in cls.attributes and not methods:
            return self._named_tuple(cls)
        codes: list[PickledCode] = [method.code for method in methods]
        homes = self._homes_of(cls.home, codes[0].filename if codes else "")
        match = find_class(cls.name, codes, homes)
        statement, home = match.node, match.home
        assert isinstance(statement, ast.ClassDef)
        self._note_match(cls.name, match)
        # Bases come first, since the statement needs them.
        bases = {
            written.id: self._node(record) if (record := self._records.of(base)) else base
            for written, base in zip(statement.bases, cls.bases, strict=False)
            if isinstance(written, ast.Name)
        }
        extract = self._shared_extract(home)
        if any(home.scopes(statement)) or cls.name in (*extract.definitions, *bases):
            extract = self._new_extract(home)
        for method in methods:
            extract.saved |= method.globals
            extract.locals |= {n: v for n, cell in method.closure.items() for v in cell.contents}
        extract.locals |= bases
        extract.definitions[cls.name] = (home.text_of(statement), statement)
        made = installed(extract.name, cls.name)
        self._set(made, _later_attributes(cls, statement))
        return made

    def _named_tuple(self, cls: Class) -> Global:
        extract = self._shared_extract(None)
        fields = expect_items(cls.attributes["_fields"])
        values = tuple(expect_dict(cls.attributes.get("_field_defaults") or {}).values())
        if not (cls.name.isidentifier() and is_literal(tuple(fields)) and is_literal(values)):
            raise NotFound("its defaults cannot be written as source")
        if cls.name in extract.definitions:
            extract = self._new_extract(None)
        text = (
            f"{cls.name} = namedtuple({cls.name!r}, {fields!r}, rename=True, defaults={values!r})"
        )
        extract.locals["namedtuple"] = installed("collections", "namedtuple")
        extract.definitions[cls.name] = (text, ast.parse(text).body[0])
        return installed(extract.name, cls.name)

    def _set(self, target: Node, attributes: dict[str, Node]) -> None:
        if attributes:
            self._graph.setup.append(construct("set_attributes", target, dict(attributes.items())))

    def _write(self, extract: Extract) -> None:
        """Give the module a text, and the graph the values that a text cannot spell."""
        bindings = extract.bindings()
        for name in bindings.unknown:
            add_once(
                self._reading.missing,
                f"Defining {', '.join(extract.definitions)} needs the variable {name}, which the "
                "file does not hold.",
            )
        for name in bindings.split:
            add_once(
                self._reading.report.warnings,
                f"{extract.name} assigns to the global {name}, and now has a copy of its own. "
                "Code that stayed in the original module will not see what it assigns.",
            )
        fresh = {name: v for name, v in bindings.values.items() if name not in extract.supplied}
        self._set(installed(extract.name, ""), fresh)
        extract.supplied.update(fresh)
        self._reading.codebase.modules[extract.name] = SourceModule(
            extract.name, module_path(extract.name), extract.text(bindings)
        )


def _later_attributes(cls: Class, statement: ast.ClassDef) -> dict[str, Node]:
    """The class's saved attributes that its statement may not give the same value."""
    written = {name for node in in_scope(statement.body) for name in names_bound(node)}
    skipped: set[Node] = {method.name for method in methods_of(statement)}
    for listing in ("_fields", "__slots__"):
        if isinstance(listed := cls.attributes.get(listing), tuple | list):
            skipped.update(listed)
    for node in statement.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(value)) if (
                cls.attributes.get(name) == value
            ):
                skipped.add(name)
    # Metaclasses add private attributes, and will again.
    return {
        name: value
        for name, value in cls.attributes.items()
        if name not in skipped and (name in written or not name.startswith("_"))
        if not name.startswith("__")
    }
