"""The classes and functions in a TorchScript file's code, parsed and not yet translated."""

from __future__ import annotations

import ast
import keyword
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from modelarchive.formats.torch.torchscript.kinds import ScriptType, kind_of
from modelarchive.graph.nodes import Node
from modelarchive.syntax.nodes import dotted_name

#: Classes that torch defines in C++.
NATIVE_PREFIX = "__torch__.torch.classes."

_KEYWORDS = "|".join(keyword.kwlist)
#: TorchScript lets a Python keyword name an attribute. The first branch steps over strings.
_KEYWORD_ATTRIBUTE = re.compile(
    rf'"(?:[^"\\\n]|\\.)*"|((?<=\.)(?:{_KEYWORDS})\b|^  (?:{_KEYWORDS})(?= : ))', re.MULTILINE
)
#: Ends such a name while Python parses it. Code is decoded as Latin-1, so no file can hold it.
_MARK = "\N{GREEK SMALL LETTER KAPPA}"

#: A function's parameters, which are printed one a line.
_SIGNATURE = re.compile(r"^ *def \w+\((?:.*,\n)+.*(?=\) -> )", re.MULTILINE)

Role = Literal["module", "class", "tuple", "enum", "interface"]
_ROLES: dict[str | None, Role] = {
    "Module": "module",
    "NamedTuple": "tuple",
    "Enum": "enum",
    "Interface": "interface",
    "ModuleInterface": "interface",
}


class Untranslatable(Exception):
    """Something in the code has no known meaning. The message is a clause that names it."""


@dataclass(eq=False)
class ScriptClass:
    qualname: str
    role: Role
    attributes: dict[str, ScriptType] = field(default_factory=dict)
    #: Final attributes, a named tuple's defaults, an enum's members.
    values: dict[str, ast.expr] = field(default_factory=dict)
    #: `__parameters__`, `__buffers__`, `__forward_hooks__` and `__forward_pre_hooks__`.
    lists: dict[str, list[str]] = field(default_factory=dict)
    methods: dict[str, ast.FunctionDef] = field(default_factory=dict)

    @property
    def parameters(self) -> list[str]:
        return self.lists.get("__parameters__", [])

    @property
    def buffers(self) -> list[str]:
        """Before torch 1.6, every tensor attribute that is no parameter counted as one."""
        if "__setstate__" in self.methods:  # A quantized layer's packed weights passed for tensors.
            return self.lists.get("__buffers__", [])
        tensors = [name for name, kind in self.attributes.items() if kind.name == "Tensor"]
        return self.lists.get("__buffers__", [t for t in tensors if t not in self.parameters])

    @property
    def hooks(self) -> tuple[list[str], list[str]]:
        """The methods that run before and after `forward`."""
        return self.lists.get("__forward_pre_hooks__", []), self.lists.get("__forward_hooks__", [])


@dataclass(eq=False)
class ScriptProgram:
    #: The code of a module by its qualified name; None if the file has none.
    code_of: Callable[[str], bytes | None]
    #: The release that wrote the code. A few built-ins changed their meaning.
    release: tuple[int, ...]
    #: What `CONSTANTS.c0`, `CONSTANTS.c1`... stand for.
    constants: list[Node] = field(default_factory=list)
    definitions: dict[str, ScriptClass | ast.FunctionDef] = field(default_factory=dict)
    _parsed: set[str] = field(default_factory=set)

    def find(self, qualname: str) -> ScriptClass | ast.FunctionDef | None:
        module = qualname.rpartition(".")[0]
        is_script = module.partition(".")[0] == "__torch__" and not qualname.startswith(
            NATIVE_PREFIX
        )
        if is_script and module not in self._parsed:
            for statement in parse(self.code_of(module) or b"", module):
                name = f"{module}.{getattr(statement, 'name', '')}"
                if isinstance(statement, ast.ClassDef):
                    self.definitions[name] = _class(name, statement)
                elif isinstance(statement, ast.FunctionDef):
                    self.definitions[name] = statement
            self._parsed.add(module)
        return self.definitions.get(qualname)

    def find_class(self, qualname: str) -> ScriptClass | None:
        found = self.find(qualname)
        return found if isinstance(found, ScriptClass) else None


def parse(code: bytes, where: str) -> list[ast.stmt]:
    text = _KEYWORD_ATTRIBUTE.sub(lambda m: m[0] + _MARK if m[1] else m[0], code.decode("latin-1"))
    try:
        tree = ast.parse(_SIGNATURE.sub(_with_defaults, text).replace("Tuple[]", "Tuple[()]"))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Untranslatable(f"the code of {where} does not parse: {error}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            node.attr = node.attr.removesuffix(_MARK)
        elif isinstance(node, ast.Name):
            node.id = node.id.removesuffix(_MARK)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            # A string is printed byte by byte.
            node.value = node.value.encode("latin-1", "replace").decode("utf-8", "replace")
    return tree.body


def _with_defaults(signature: re.Match[str]) -> str:
    """Older compilers printed no default for a list, even after a parameter that has one."""
    parameters = signature[0].split(",\n")
    first = next((i for i, text in enumerate(parameters) if "=" in text), len(parameters))
    rest = [text if "=" in text else text + "=None" for text in parameters[first:]]
    return ",\n".join(parameters[:first] + rest)


def _class(qualname: str, definition: ast.ClassDef) -> ScriptClass:
    base = dotted_name(definition.bases[0]) if definition.bases else None
    cls = ScriptClass(qualname, _ROLES.get(base, "class"))
    for statement in definition.body:
        match statement:
            case ast.FunctionDef(name):
                cls.methods[name] = statement
            case ast.AnnAssign(ast.Name(name), annotation, value):
                cls.attributes[name] = kind_of(annotation)
                if value is not None:
                    cls.values[name] = value
            case ast.Assign([ast.Subscript(_, ast.Constant(str() as name))], annotation):
                cls.attributes[name] = kind_of(annotation)
            case ast.Assign([ast.Name(name)], value) if cls.role == "enum":
                cls.values[name] = value
            case ast.Assign([ast.Name(name)], ast.List(items)):
                cls.lists[name] = [str(i.value) for i in items if isinstance(i, ast.Constant)]
            case ast.Pass():
                pass
            case _:
                raise Untranslatable(f"{qualname} holds `{ast.unparse(statement)[:80]}`")
    return cls
