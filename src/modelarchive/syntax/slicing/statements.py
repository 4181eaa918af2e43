"""What each top-level statement of a module binds, reads and changes."""

from __future__ import annotations

import ast
import enum
from dataclasses import dataclass, field
from functools import cached_property

from modelarchive.syntax.imports import (
    Import,
)
from modelarchive.syntax.nodes import FunctionNode

#: A global name and what is taken from it: `cfg.sizes["in"]` is ("cfg", "sizes", "[in]").
AccessPath = tuple[str, ...]

#: Suffix for a name that only has to be importable. If it is a module, its contents are not kept.
EXISTS = "__name__"


class Use(enum.Flag):
    """What code does with a name. For a class, that decides which of its methods can run."""

    #: It only has to exist, as for `isinstance`.
    NAMED = 0
    #: It, or an instance of it, may be called.
    RUNS = enum.auto()
    #: Instances of it may be made.
    CONSTRUCTS = enum.auto()
    #: The saved object holds an instance, whose public methods anyone may call.
    HELD = enum.auto()
    #: It is a base of the class whose statement names it, and is used as that class is.
    INHERITED = enum.auto()
    VALUE = RUNS | CONSTRUCTS


Uses = dict[tuple[AccessPath, Import | None], Use]


@dataclass(eq=False)
class CodeUses:
    """What some code needs when it runs."""

    #: Each with the import in its own function that binds it, or None if it is a global.
    uses: Uses = field(default_factory=dict)
    #: For a function, what its defaults and decorators use when it is defined.
    header: Uses = field(default_factory=dict)
    #: The dotted names that it assigns into, or calls for their effect.
    changes: set[str] = field(default_factory=set)
    #: Those that bind no global.
    imports: list[Import] = field(default_factory=list)
    #: Calls of `import_module` whose name is computed.
    computed_imports: list[ast.Call] = field(default_factory=list)
    attributes: set[str] = field(default_factory=set)
    #: Those of them that are not taken straight from a global or an import.
    attributes_of_values: set[str] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    #: The dotted names whose values it hands on: to a function, a variable or its caller.
    passed: set[str] = field(default_factory=set)
    #: The uses, imports and attributes under a flag that is off by default, as `if visualize:`,
    #: and those that are elsewhere.
    switched: set[object] = field(default_factory=set)
    unswitched: set[object] = field(default_factory=set)
    #: Its own such flags, and those of other functions that it may turn on. Each is its function's
    #: name with its keyword or its position.
    flags: set[object] = field(default_factory=set)
    turns_on: set[object] = field(default_factory=set)
    #: Whether it defines a function of its own, which may outlive the call.
    defines_functions: bool = False
    #: Whether it is `__init_subclass__`, which Python calls as a class is defined.
    is_defining: bool = False
    #: Whether it can reach any global by a computed name.
    is_reflective: bool = False
    #: Whether it is a class method, which makes a new model sooner than it uses a saved one.
    is_class_method: bool = False
    #: Whether it can reach any method of its class by a computed name.
    picks_methods: bool = False
    #: Whether it makes another instance of its own class, or initialises this one again.
    constructs_own_class: bool = False

    def on_request(self) -> set[object]:
        """What it needs only if its caller turns a flag on."""
        return self.switched - self.unswitched


@dataclass(eq=False)
class Statement:
    """One top-level statement. An import of several names counts as one statement for each."""

    node: ast.stmt
    #: The node that stands in the text, of which `node` may be a part.
    written: ast.stmt
    binds: set[str] = field(default_factory=set)
    #: The imports that bind globals.
    imports: list[Import] = field(default_factory=list)
    #: What runs when the module is imported.
    eager: CodeUses = field(default_factory=CodeUses)
    #: The uses of `eager` that are neither annotations nor in a function's header.
    frame: Uses = field(default_factory=dict)
    #: What runs when a function is called, by the name of the method; else under "".
    bodies: dict[str, CodeUses] = field(default_factory=dict)

    @property
    def changes(self) -> set[str]:
        return self.eager.changes

    @cached_property
    def strings(self) -> set[str]:
        constants = (getattr(node, "value", None) for node in ast.walk(self.node))
        return {value for value in constants if type(value) is str}

    def code(self) -> list[CodeUses]:
        return [self.eager, *self.bodies.values()]


def path_of(node: ast.AST) -> AccessPath | None:
    parts = []
    while not isinstance(node, ast.Name):
        match node:
            case ast.Attribute():
                parts.append(node.attr)
            case ast.Subscript(slice=ast.Constant(value=str() as key)):
                parts.append(f"[{key}]")
            case _:
                return None
        node = node.value
    return (node.id, *reversed(parts))


def definitions_of(statement: Statement, method: str) -> list[FunctionNode]:
    """The `def`s that one of its bodies stands for. Empty if it stands for anything else too."""
    node = statement.node
    if isinstance(node, FunctionNode):
        return [node] if not method and not _has_lambda(node.args, *node.decorator_list) else []
    members = node.body if isinstance(node, ast.ClassDef) and method else []
    return [each for each in members if isinstance(each, FunctionNode) and each.name == method]


def _has_lambda(*nodes: ast.AST) -> bool:
    return any(isinstance(part, ast.Lambda) for node in nodes for part in ast.walk(node))
