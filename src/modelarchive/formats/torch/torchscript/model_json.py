"""The TorchScript of torch 1.0 to 1.2: a JSON tree of modules, and methods without classes."""

from __future__ import annotations

import ast
import json
import re
from typing import Any

from modelarchive.files.zips import Zip
from modelarchive.formats.reading import NODE_ERRORS, Reading
from modelarchive.formats.torch.torchscript.kinds import BOOL, TENSOR, ScriptType, parse_kind
from modelarchive.formats.torch.torchscript.pickles import read_values
from modelarchive.formats.torch.torchscript.program import ScriptClass, ScriptProgram, parse
from modelarchive.graph.nodes import Node, Object, Tensor, expect_items, installed

_DTYPES = {
    "FLOAT": "float32",
    "DOUBLE": "float64",
    "FLOAT16": "float16",
    "BOOL": "bool",
    "UINT8": "uint8",
    "INT8": "int8",
    "INT16": "int16",
    "INT32": "int32",
    "INT64": "int64",
}


def read_model_json(reading: Reading, zip: Zip, folder: str) -> tuple[ScriptProgram, Node]:
    try:
        model = json.loads(zip.read(folder + "model.json"))
        return _Model(reading, zip, folder, model).read()
    except NODE_ERRORS as error:
        raise reading.damaged(f"its model.json is not what torch writes ({error!r})") from None


class _Model:
    def __init__(self, reading: Reading, zip: Zip, folder: str, model: dict[str, Any]) -> None:
        self.reading, self.zip, self.folder, self.model = reading, zip, folder, model
        version = int(model["protoVersion"])
        minor = 0 if version < 2 else 1 if version < 5 else 2
        reason = f"its model.json is of version {version}"
        reading.evidence.add("torch", reason, f"1.{minor}", f"1.{minor + 1}")
        self.program = ScriptProgram(self.library, (1, minor))
        self.storages: dict[str, Any] = {}
        self.tensors = list(map(self.tensor, model.get("tensors", ())))
        self.program.constants = list(self.tensors)
        pickled = folder + "attributes.pkl"
        self.attributes = (
            expect_items(read_values(reading, zip.read(pickled), tensors=self.tensors))
            if pickled in zip.members
            else ()
        )

    def read(self) -> tuple[ScriptProgram, Node]:
        return self.program, self.module(self.model["mainModule"], "Model")

    def library(self, module: str) -> bytes | None:
        member = f"{self.folder}libs/{module.replace('.', '/')}.py"
        return self.zip.read(member) if member in self.zip.members else None

    def tensor(self, entry: dict[str, Any]) -> Tensor:
        member = self.folder + entry["data"]["key"]
        if entry.get("isQuantized"):
            raise ValueError("a tensor is quantized, in a form that only torch 1.2 read")
        return Tensor(
            _DTYPES[entry["dataType"]],
            tuple(map(int, entry.get("dims", ()))),
            self.storages.setdefault(member, self.zip.storage(member)),
            tuple(map(int, entry.get("strides", ()))),
            int(entry.get("offset", 0)),
            str(entry.get("device") or "cpu"),
            requires_grad=bool(entry.get("requiresGrad")),
        )

    def module(self, entry: dict[str, Any], name: str) -> Object:
        package = f"__torch__.model_json_{len(self.program.definitions)}"
        cls = ScriptClass(f"{package}.{name}", "module", lists={"__parameters__": []})
        self.program.definitions[cls.qualname] = cls
        state: dict[Node, Node] = {}

        def add(name: str, kind: ScriptType, value: Node) -> None:
            if name == "training" and type(value) is Tensor and value.storage is not None:
                kind, value = BOOL, any(map(any, value.storage.chunks(8)))
            cls.attributes[name], state[name] = kind, value

        for item in entry.get("parameters", ()):
            add(item["name"], TENSOR, self.tensors[int(item["tensorId"])])
            if not item.get("isBuffer"):
                cls.parameters.append(item["name"])
        for item in entry.get("attributes", ()):
            if item["name"] != "__constants__":
                add(item["name"], parse_kind(item["type"]), self.attributes[int(item["id"])])
        for item in entry.get("submodules", ()):
            child = self.module(item, _class_name(item["name"]))
            add(item["name"], ScriptType(str(child.maker_name)), child)
        if "torchscriptArena" in entry:
            member = entry["torchscriptArena"]["key"]
            statements = parse(self.zip.read(self.folder + member), member)
            cls.methods = {s.name: s for s in statements if isinstance(s, ast.FunctionDef)}
        node = Object(installed(package, name), new=True, state=state)
        if "getStateAttributeId" in entry and "__setstate__" in cls.methods:
            node.state = self.attributes[int(entry["getStateAttributeId"])]
        return node


def _class_name(attribute: str) -> str:
    """These files do not name a module's class, so its attribute has to do."""
    return "".join(word.capitalize() for word in re.findall("[A-Za-z]+", attribute)) or "Layer"
