"""Writes the one Python module that stands for a TorchScript program."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import keyword
import re
import textwrap

from modelarchive.formats.generated import operator_imports, unused_name
from modelarchive.formats.torch.torchscript import runtime
from modelarchive.formats.torch.torchscript.expressions import (
    ExpressionTranslator,
    is_plain_name,
    method_name,
)
from modelarchive.formats.torch.torchscript.functions import FunctionTranslator
from modelarchive.formats.torch.torchscript.kinds import ANY, DEVICE, TENSOR, ScriptType, join
from modelarchive.formats.torch.torchscript.program import (
    ScriptClass,
    ScriptProgram,
    Untranslatable,
)
from modelarchive.graph.nodes import Node, Object, Tensor, installed

_IMPORTS = {
    "enum": "import enum",
    "math": "import math",
    "operator": "import operator",
    "typing": "import typing",
    "warnings": "import warnings",
    "torch": "import torch",
    "F": "import torch.nn.functional as F",
}
_BASES = {"module": "(ScriptedModule)", "tuple": "(typing.NamedTuple)", "enum": "(enum.Enum)"}


class Translation:
    """Translates each class and function when it is first needed. Equal ones are written once."""

    def __init__(self, program: ScriptProgram, root: ScriptClass) -> None:
        self.program, self.root = program, root
        #: Every method or function that could not be translated, and why.
        self.problems: list[str] = []
        #: The constants that the methods of each module class read from their instance.
        self.constants: dict[ScriptClass, dict[str, Node]] = {}
        self._class_names: dict[ScriptClass, str] = {}
        self._functions: dict[str, tuple[str, dict[str, Node]]] = {}
        self._devices: dict[str, Node] = {}
        self._names_by_text: dict[tuple[str, str], str] = {}
        self._texts: dict[str, str] = {}
        self._taken = {*_IMPORTS, *_runtime(), *vars(builtins), *keyword.kwlist}

    def class_name(self, cls: ScriptClass) -> str:
        if cls not in self._class_names:
            # A module's methods never name its class, so its name can wait for its text.
            if cls.role == "module":
                self._class_names[cls] = "ScriptedModule"
                text = _BASES["module"] + self._class_body(cls)
                self._class_names[cls] = self._written_once("class", cls.qualname, text)
            else:
                name = self._class_names[cls] = self._new_name(cls.qualname)
                self._texts[name] = f"class {name}{_BASES.get(cls.role, '')}{self._class_body(cls)}"
        return self._class_names[cls]

    def function(self, qualname: str) -> tuple[str, dict[str, Node]]:
        if qualname not in self._functions:
            self._functions[qualname] = ("recursion_is_not_TorchScript", {})
            source = self.program.find(qualname)
            assert isinstance(source, ast.FunctionDef)
            translator = FunctionTranslator(self, None)
            text = self._translated(translator, source, "_", qualname).removeprefix("def _")
            self._functions[qualname] = (
                self._written_once("def", qualname, text),
                translator.constants,
            )
        return self._functions[qualname]

    def constant(self, index: int) -> tuple[Node, ScriptType]:
        if index >= len(self.program.constants):
            raise Untranslatable(f"it reads constant {index}, which the file does not have")
        return self.program.constants[index], _kind_of_node(self.program.constants[index])

    def device(self, name: str) -> tuple[str, Node]:
        node = self._devices.setdefault(name, Object(installed("torch", "device"), (name,)))
        return "_device_" + re.sub(r"[^0-9a-z]", "_", name), node

    def text(self) -> str:
        definitions = list(self._texts.values())
        tree = ast.parse("\n".join(definitions))
        used = _names_in(tree)
        helpers: list[str] = []
        # A helper uses only those defined before it.
        for name, (text, needs) in reversed(_runtime().items()):
            if name in used:
                helpers.insert(0, text)
                used |= needs
        imports = [line for name, line in _IMPORTS.items() if name in used]
        imports += sorted(operator_imports(tree))
        header = '"""Translated from TorchScript."""\n\n' + "\n".join(imports)
        return "\n\n\n".join([header, *helpers, *definitions]) + "\n"

    def _new_name(self, qualname: str) -> str:
        stem = re.sub(r"^_+", "_", qualname.rpartition(".")[2])
        name = unused_name(stem, self._taken)
        self._taken.add(name)
        return name

    def _written_once(self, statement: str, qualname: str, text: str) -> str:
        key = (qualname.rpartition(".")[2], text)
        if key not in self._names_by_text:
            name = self._names_by_text[key] = self._new_name(qualname)
            self._texts[name] = f"{statement} {name}{text}"
        return self._names_by_text[key]

    def _translated(
        self, translator: FunctionTranslator, source: ast.FunctionDef, name: str, where: str
    ) -> str:
        try:
            entry = translator.owner is self.root and name != "_set_scripted_state"
            function = translator.translate(source, name, entry=entry)
            return ast.unparse(ast.fix_missing_locations(function))
        except Untranslatable as error:
            self.problems.append(f"{where.removeprefix('__torch__.')}: {error}")
            return ""

    def _class_body(self, cls: ScriptClass) -> str:
        members = ["\n".join(self._fields(cls))]
        constants = self.constants[cls] = {}
        for name, source in cls.methods.items():
            if cls.role == "interface" or (cls.role == "module" and name == "__getstate__"):
                continue
            is_setter = cls.role == "module" and name == "__setstate__"
            python_name = "_set_scripted_state" if is_setter else method_name(name)
            translator = FunctionTranslator(self, cls)
            members.append(
                self._translated(translator, source, python_name, f"{cls.qualname}.{name}")
            )
            constants |= translator.constants
        if any(cls.hooks):
            members.append(_call_method(cls))
        return ":\n" + textwrap.indent("\n\n".join(filter(None, members)) or "pass", "    ")

    def _fields(self, cls: ScriptClass) -> list[str]:
        """The fields of a named tuple, or the members of an enum."""
        lines = []
        for name in {"tuple": [*cls.attributes], "enum": [*cls.values]}.get(cls.role, []):
            if not is_plain_name(name):
                raise Untranslatable(f"{cls.qualname} has a field named {name!r}")
            line = f"{name}: object" if cls.role == "tuple" else name
            if name in cls.values:
                line += " = " + ast.unparse(ExpressionTranslator(self).default(cls.values[name]))
            lines.append(line)
        return lines


def _call_method(cls: ScriptClass) -> str:
    if not all(name in cls.methods for names in cls.hooks for name in names):
        raise Untranslatable(f"{cls.qualname} names a forward hook that it does not define")
    before, after = (", ".join(f"self.{method_name(n)}" for n in names) for names in cls.hooks)
    return (
        "def __call__(self, *inputs):\n"
        f"    return call_with_hooks(super().__call__, inputs, [{before}], [{after}])"
    )


def _kind_of_node(node: Node) -> ScriptType:
    if type(node) is Tensor:
        return TENSOR
    if type(node) is Object:
        return (
            DEVICE if str(node.maker_name) == "torch.device" else ScriptType(str(node.maker_name))
        )
    if type(node) is tuple:
        return ScriptType("Tuple", tuple(map(_kind_of_node, node)))
    if type(node) is list:
        return ScriptType(
            "List", (functools.reduce(join, list(map(_kind_of_node, node)) or [ANY]),)
        )
    return ScriptType("Dict", (ANY, ANY)) if type(node) is dict else ScriptType(type(node).__name__)


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


@functools.cache
def _runtime() -> dict[str, tuple[str, set[str]]]:
    """The text of each definition in `runtime`, without annotations, and the names that it uses."""
    found = {}
    for statement in ast.parse(inspect.getsource(runtime)).body:
        for node in ast.walk(statement):
            if isinstance(node, ast.arg):
                node.annotation = None
            elif isinstance(node, ast.FunctionDef):
                node.returns = None
        match statement:
            case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]):
                found[name] = (ast.unparse(statement), _names_in(statement))
    return found
