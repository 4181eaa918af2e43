"""The folder that `from_pretrained` opens, worked out from a graph with none of it run."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from modelarchive.formats.pretrained import TRAINING_STATE, calls
from modelarchive.formats.reading import NODE_ERRORS
from modelarchive.graph.modules import state_dict_of
from modelarchive.graph.nodes import (
    Graph,
    Name,
    Node,
    Object,
    Set,
    Tensor,
    attributes_of,
    mapping_of,
    reductions_in,
)
from modelarchive.graph.places import UniqueNames, places
from modelarchive.graph.walk import walk

_WEIGHTS, _DIFFUSION_WEIGHTS = "model.safetensors", "diffusion_pytorch_model.safetensors"
_ADAPTER_WEIGHTS = "adapter_model.safetensors"
#: The first gets a file of its own. In the second, peft notes how a layer was initialised.
_HARMLESS = ("generation_config", "kwargs")
_PREPARERS = (calls.TOKENIZER, calls.PROCESSOR, calls.LOAD_TOKENIZER, calls.LOAD_PROCESSOR)


@dataclass
class Layout:
    """Each table is by path in the folder."""

    #: Bytes, or an array of them.
    files: dict[str, bytes | Tensor] = field(default_factory=dict)
    weights: dict[str, dict[str, Node]] = field(default_factory=dict)
    #: What torch.save must write.
    states: dict[str, Node] = field(default_factory=dict)
    #: Whether the folder itself is the model's, so that no plain model.safetensors is wanted.
    is_the_models: bool = False
    doubts: list[str] = field(default_factory=list)


def _json(value: Node) -> bytes:
    def plain(node: object) -> Any:
        if type(node) is not Set:
            raise TypeError(f"a setting is {node!r}, which JSON cannot hold")
        return node.items

    return json.dumps(value, indent=2, default=plain).encode() + b"\n"


class _Writer:
    """The graph's shape is taken on trust here. `layout_of` catches what another one raises."""

    def __init__(self, graph: Graph) -> None:
        self.layout = Layout()
        self._reduced: dict[int, Any] = {id(c.args[0]): c.args[1] for c in reductions_in(graph)}
        self._ways: dict[Name | None, Callable[[Any, str], None]] = {
            **dict.fromkeys(_PREPARERS, self._preparer),
            calls.MODEL: self._model,
            calls.PEFT_MODEL: self._peft_model,
            calls.SENTENCE_MODEL: self._sentence_model,
            calls.PIPELINE: self._pipeline,
            calls.PIPELINE_MODEL: self._pipeline_part,
            calls.SCHEDULER: self._pipeline_part,
            calls.LOAD_MODEL: lambda node, at: self._read_model(node, at, _WEIGHTS),
            calls.LOAD_COMPONENT: lambda node, at: self._read_model(node, at, _DIFFUSION_WEIGHTS),
            calls.LOAD_ADAPTER: self._read_adapter,
            calls.LOAD_SENTENCE_MODEL: self._read_whole,
            calls.LOAD_PIPELINE: self._read_whole,
        }

    def call(self, node: Node) -> Any:
        """Where a library is carried, what its reducer made of an object is kept beside it."""
        return self._reduced.get(id(node), node)

    def kind(self, node: Node) -> Name | None:
        return self.call(node).maker_name if type(node) is Object else None

    def knows(self, node: Node) -> bool:
        return self.kind(node) in self._ways or self._is_a_subclass(node)

    def _is_a_subclass(self, node: Node) -> bool:
        state = attributes_of(node)
        is_model = "_modules" in state and "name_or_path" in state
        return is_model and self.kind(state.get("config")) == calls.CONFIG

    def write(self, node: Node, at: str) -> None:
        if not self.knows(node):
            raise TypeError(f"{at or 'the model'} is not stored by its own files")
        self._ways.get(self.kind(node), self._subclass)(self.call(node), at)

    def add_files(self, files: Any, at: str) -> None:
        for name, data in files.items():
            if type(data) not in (bytes, Tensor):
                raise TypeError(f"the file {name} is not bytes")
            self.layout.files[posixpath.join(at, name)] = data

    def add_weights(self, weights: Any, at: str, name: str) -> None:
        table = mapping_of(weights) or {}
        self.layout.weights[posixpath.normpath(posixpath.join(at, name))] = {
            str(key): value for key, value in table.items()
        }

    def _preparer(self, node: Any, at: str) -> None:
        is_read = node.maker_name in (calls.LOAD_TOKENIZER, calls.LOAD_PROCESSOR)
        self.add_files(node.args[1 if is_read else 2], at)
        if node.maker_name == calls.PROCESSOR and self.knows(node.state.get("tokenizer")):
            self.write(node.state["tokenizer"], at)

    def _configured(self, cls: Any, config: Any, generation: Any, weights: Any, at: str) -> None:
        fields = self.call(config).args[1] | {"architectures": [cls.name.qualname]}
        dtypes = (tensor.dtype for tensor in weights.values() if "float" in tensor.dtype)
        fields["dtype" if "dtype" in fields else "torch_dtype"] = next(dtypes, None)
        files = {"config.json": _json(fields)}
        if self.kind(generation) == calls.CONFIG:
            files["generation_config.json"] = _json(self.call(generation).args[1])
        self.add_files(files, at)
        self.add_weights(weights, at, _WEIGHTS)

    def _model(self, node: Any, at: str) -> None:
        cls, config, *_, weights = node.args
        changed = {name: value for path, name, value, _ in node.state["attributes"] if not path}
        self._configured(cls, config, changed.get("generation_config"), weights, at)
        self._doubt_alterations(node.state, cls.name.qualname)

    def _subclass(self, node: Any, at: str) -> None:
        state, weights = node.state, state_dict_of(node)
        self._configured(node.maker, state["config"], state.get("generation_config"), weights, at)

    def _doubt_alterations(self, alterations: Any, model: str) -> None:
        altered = [*alterations["replaced"], *(f"{p}'s hooks" for p, _, _ in alterations["hooks"])]
        altered += [
            f"{path}.{name}".lstrip(".")
            for path, name, _, kind in alterations["attributes"]
            if (kind == "changed" or name == "forward") and name not in _HARMLESS
        ]
        if altered:
            self.layout.doubts.append(
                f"from_pretrained will not give the same {model}, since its config does not "
                f"describe {', '.join(altered[:4])}{' and more' * (len(altered) > 4)}."
            )

    def _peft_model(self, node: Any, at: str) -> None:
        base, configs, *_, weights = node.args
        for name, config in configs.items():
            fields = self.call(config).args[1]
            if fields["peft_type"] not in ("LORA", "IA3") or fields.get("trainable_token_indices"):
                raise TypeError(f"only peft knows the file of this {fields['peft_type']} adapter")
            own = re.compile(rf"(\.modules_to_save)?\.{re.escape(name)}(?=\.|$)")
            folder = at if name == "default" or len(configs) == 1 else posixpath.join(at, name)
            tensors = {
                re.sub(r"(magnitude_vector)\.weight$", r"\1", own.sub("", key)): tensor
                for key, tensor in weights.items()
                if own.search(key)
            }
            # Some ways to initialise an adapter edit the base weights, which has been done.
            plain = {"init_lora_weights": True} if "init_lora_weights" in fields else {}
            self.add_files({"adapter_config.json": _json(fields | plain)}, folder)
            self.add_weights(tensors, folder, _ADAPTER_WEIGHTS)
        self._doubt_alterations(node.state, "PeftModel")
        self.write(base, posixpath.join(at, "base"))

    def _sentence_model(self, node: Any, at: str) -> None:
        self.add_files(node.args[2], at)
        for subfolder, inner in node.args[3].values():
            self.write(inner, at if subfolder == "." else posixpath.join(at, subfolder))

    def _pipeline(self, node: Any, at: str) -> None:
        _, _, index, arguments = node.args
        self.add_files({"model_index.json": _json(index)}, at)
        for name, part in arguments.items():
            if type(part) is Object:
                self.write(part, posixpath.join(at, name))

    def _pipeline_part(self, node: Any, at: str) -> None:
        config = _json({"_class_name": node.args[1]} | node.args[2])
        if node.maker_name == calls.SCHEDULER:
            self.add_files({"scheduler_config.json": config}, at)
            return
        self.add_files({"config.json": config}, at)
        self.add_weights(node.args[-1], at, _DIFFUSION_WEIGHTS)
        self._doubt_alterations(node.state, node.args[1])

    def _read_model(self, node: Any, at: str, name: str) -> None:
        self.add_files(node.args[1], at)
        self.add_weights(node.args[-1], at, name)

    def _read_adapter(self, node: Any, at: str) -> None:
        self.write(node.args[1], at)
        self.add_weights(node.args[-1], at, _ADAPTER_WEIGHTS)

    def _read_whole(self, node: Any, at: str) -> None:
        _, files, keys_by_file, weights = node.args
        self.add_files(files, at)
        for file, keys in keys_by_file.items():
            self.add_weights({name: weights[key] for name, key in keys.items()}, at, file)


def _add_rest_of_folder(writer: _Writer, root: dict[Node, Node]) -> None:
    """What the dictionary of a folder holds beside its model, which may have been saved anew."""
    files = mapping_of(root.get("files")) or {}
    if not any(str(name).endswith(("config.json", "modules.json", "index.json")) for name in files):
        return
    if not all(type(data) in (bytes, Tensor) for data in files.values()):
        return
    writer.add_files(files, "")
    writer.layout.is_the_models = "adapter" in root
    for key, value in root.items():
        if key == "adapter":
            writer.add_weights(value, "", _ADAPTER_WEIGHTS)
        for name in (f"{key!s}.pt", f"{key!s}.pth"):
            if TRAINING_STATE.fullmatch(name):
                writer.layout.states[name] = value


def _fill(writer: _Writer, graph: Graph) -> None:
    root = graph.root
    parts = [node for node in walk(root, writer.knows) if writer.knows(node)]
    table = mapping_of(root) or {}
    near = {*map(id, [root, *table.values(), *(root if isinstance(root, list | tuple) else ())])}
    models = [node for node in parts if writer.kind(node) not in _PREPARERS]
    kinds = [writer.kind(node) for node in parts]
    is_one_model = len(models) <= 1 and near.issuperset(map(id, models))
    # The model.safetensors of a plain checkpoint has always had every tensor by its dotted name.
    is_checkpoint = models == parts and root not in models and "files" not in table
    if is_one_model and len(set(kinds)) == len(kinds) and not is_checkpoint:
        _add_rest_of_folder(writer, table)
        # A model that was saved anew has the last word on its config.
        for node in sorted(parts, key=lambda node: node in models):
            writer.write(node, "")
        is_adapter = any(writer.kind(node) == calls.PEFT_MODEL for node in models)
        writer.layout.is_the_models |= bool(models) and not is_adapter
        return
    found, names = places(graph), UniqueNames()
    for node in parts:
        assert type(node) is Object
        name = re.sub(r"[^\w.-]", "_", found[node])[-200:].strip(".").lower() or "model"
        writer.write(node, f"pretrained/{names.claim(name)}")


def layout_of(graph: Graph) -> Layout:
    """Empty if the graph holds nothing of Hugging Face's."""
    writer = _Writer(graph)
    try:
        _fill(writer, graph)
    except NODE_ERRORS as error:
        return Layout(doubts=[f"No folder for from_pretrained was written: {error}."])
    return writer.layout
