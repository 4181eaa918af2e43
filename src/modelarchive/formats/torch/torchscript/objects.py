"""Turns the objects in a TorchScript file into instances of the translated classes."""

from __future__ import annotations

from collections.abc import Callable

from modelarchive.errors import MigrationError
from modelarchive.formats.torch.torchscript.kinds import ANY, ScriptType, kind_of
from modelarchive.formats.torch.torchscript.program import (
    NATIVE_PREFIX,
    ScriptClass,
    ScriptProgram,
    Untranslatable,
)
from modelarchive.formats.torch.torchscript.translation import Translation
from modelarchive.graph.nodes import (
    Global,
    Name,
    Node,
    Object,
    Set,
    Tensor,
    attributes_of,
    installed,
)
from modelarchive.graph.walk import children

#: Adds a source module with this text, and gives its name.
AddModule = Callable[[str], Name]

_VALUE_MAKERS = ("torch.device", "builtins.complex", "collections.OrderedDict")


def eager_module(program: ScriptProgram, root: Node, add_module: AddModule, where: str) -> Node:
    """Translate `program`, and convert `root`, its module, in place."""
    try:
        if type(root) is not Object or not (cls := program.find_class(str(root.maker_name))):
            raise Untranslatable("its root is not of a class that it defines")
        conversion = _Conversion(Translation(program, cls))
        conversion.convert(root, ScriptType(cls.qualname))
        problems = conversion.translation.problems
        text = "" if problems else conversion.translation.text()
    except Untranslatable as error:
        problems = [str(error)]
    except (RecursionError, SyntaxError):
        problems = ["its code or its objects nest more deeply than Python allows"]
    if problems:
        raise MigrationError(
            f"The TorchScript in {where} cannot be translated to Python:",
            problems,
            "If you have the model's Python source, save the eager model instead.",
        )
    module = add_module(text)
    for node in conversion.classes.values():
        node.name = module._replace(qualname=node.name.qualname)
    return root


class _Conversion:
    def __init__(self, translation: Translation) -> None:
        self.translation, self.program = translation, translation.program
        #: One node for each translated class. Its module is set once that has a name.
        self.classes: dict[str, Global] = {}
        self._done: dict[int, tuple[Node, Node]] = {}

    def convert(self, node: Node, kind: ScriptType) -> Node:
        if not children(node) or type(node) is Tensor:
            return node
        if id(node) not in self._done:
            self._done[id(node)] = (node, node)
            self._done[id(node)] = (node, self._converted(node, kind.required))
        return self._done[id(node)][1]

    def _class(self, cls: ScriptClass) -> Global:
        name = self.translation.class_name(cls)
        return self.classes.setdefault(name, installed("", name))

    def _converted(self, node: Node, kind: ScriptType) -> Node:
        if type(node) is list:
            node[:] = [self.convert(item, kind.part(0)) for item in node]
        elif type(node) is dict:
            node.update({key: self.convert(item, kind.part(1)) for key, item in node.items()})
        elif type(node) is tuple:
            # A named tuple is pickled as a plain one; only its declared type tells.
            cls = self.program.find_class(kind.name)
            named = cls is not None and cls.role == "tuple"
            kind = ScriptType("Tuple", tuple(cls.attributes.values())) if cls and named else kind
            items = tuple(self.convert(item, kind.part(i)) for i, item in enumerate(node))
            return Object(self._class(cls), items, new=True) if cls and named else items
        elif type(node) is Object and str(node.maker_name) not in _VALUE_MAKERS:
            return self._instance(node)
        return node

    def _instance(self, node: Object) -> Node:
        qualname = str(node.maker_name)
        if qualname.startswith(NATIVE_PREFIX + "xnnpack."):
            return node.state  # The layer's arguments, which the translated code passes on.
        if qualname.startswith(NATIVE_PREFIX):
            state = (self.convert(node.state, ANY), qualname)
            return Object(installed("torch", "ScriptObject"), new=True, state=state)
        cls = self.program.find_class(qualname)
        if cls is None:
            raise Untranslatable(f"it holds an object of {qualname}, which it does not define")
        node.maker = self._class(cls)
        attributes: dict[Node, Node] = {}
        setter = cls.methods.get("__setstate__")
        if setter is not None:
            declared = kind_of(setter.args.args[-1].annotation) if setter.args.args else ANY
            node.state = self.convert(node.state, declared)
        elif cls.role != "enum":
            if type(node.state) is not dict:
                raise Untranslatable(f"an object of {qualname} has no attributes")
            attributes = node.state = {
                name: self.convert(value, cls.attributes.get(str(name), ANY))
                for name, value in node.state.items()
            }
        if cls.role == "module":
            own: dict[Node, Node] = {} if setter is None else {"_scripted_state": node.state}
            node.state = self._module_state(cls, attributes) | own
        return node

    def _module_state(self, cls: ScriptClass, attributes: dict[Node, Node]) -> dict[Node, Node]:
        """An ordinary module's `__dict__`. `attributes` is empty if the class sets its own."""
        attributes.pop("_is_full_backward_hook", None)
        parameters: dict[Node, Node] = {name: attributes.pop(name, None) for name in cls.parameters}
        for tensor in parameters.values():
            if type(tensor) is Tensor:
                tensor.kind = "parameter"
        buffers: dict[Node, Node] = {name: attributes.pop(name, None) for name in cls.buffers}
        names = [name for name, value in attributes.items() if "_modules" in attributes_of(value)]
        modules = {name: attributes.pop(name) for name in names}
        constants = self.translation.constants[cls]
        if clashes := constants.keys() & cls.attributes.keys():
            raise Untranslatable(f"{cls.qualname} has an attribute named {min(clashes)}")
        # As buffers they follow the module to its device, yet stay out of its state dict.
        tensors: dict[Node, Node] = {n: c for n, c in constants.items() if type(c) is Tensor}
        others: dict[Node, Node] = {
            name: self.convert(c, ANY) for name, c in constants.items() if name not in tensors
        }
        return {
            "training": False,
            **attributes,
            **others,
            "_parameters": parameters,
            "_buffers": buffers | tensors,
            "_non_persistent_buffers_set": Set(list(tensors)),
            "_modules": modules,
        }
