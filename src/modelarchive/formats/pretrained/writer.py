"""The files of each model, tokenizer or pipeline, from the call that would rebuild it."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from modelarchive.formats.pretrained import calls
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
from modelarchive.graph.walk import globals_in
from modelarchive.util.text import first_few

MODEL_WEIGHTS, DIFFUSION_WEIGHTS = "model.safetensors", "diffusion_pytorch_model.safetensors"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
#: The first gets a file of its own. In the second, peft notes how a layer was initialised.
_HARMLESS = ("generation_config", "kwargs")
PREPARERS = (calls.TOKENIZER, calls.PROCESSOR, calls.LOAD_TOKENIZER, calls.LOAD_PROCESSOR)
#: What comes before an adapter's name in a key. The group is what peft's file keeps of it.
_ADAPTER_LAYER = r"(?:(\.lora_\w+|\.ia3_l)|\.modules_to_save)\."
#: The ways to initialise a LoRA adapter that leave the base weights as they are.
_SPARING_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")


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
    #: The files of a migrated folder that describe a part as it was before it was saved anew.
    superseded: list[str] = field(default_factory=list)


def _json(value: Node) -> bytes:
    def plain(node: object) -> Any:
        if type(node) is not Set:
            raise TypeError(f"a setting is {node!r}, which JSON cannot hold")
        return node.items

    return json.dumps(value, indent=2, default=plain).encode() + b"\n"


def _is_for_gradients(hook: Node) -> bool:
    """Gradient checkpointing adds this hook, which changes no output."""
    return any(
        "transformers" in found.name.module and "make_inputs_require_grads" in found.name.qualname
        for found in globals_in(hook)
    )


class Writer:
    """The graph's shape is taken on trust here. `layout_of` catches what another one raises."""

    def __init__(self, graph: Graph) -> None:
        self.layout = Layout()
        self._reduced: dict[int, Any] = {id(c.args[0]): c.args[1] for c in reductions_in(graph)}
        self._ways: dict[Name | None, Callable[[Any, str], None]] = {
            **dict.fromkeys(PREPARERS, self._preparer),
            calls.MODEL: self._model,
            calls.PEFT_MODEL: self._peft_model,
            calls.SENTENCE_MODEL: self._sentence_model,
            calls.PIPELINE: self._pipeline,
            calls.PIPELINE_MODEL: self._pipeline_part,
            calls.SCHEDULER: self._pipeline_part,
            calls.LOAD_MODEL: lambda node, at: self._read_model(node, at, MODEL_WEIGHTS),
            calls.LOAD_COMPONENT: lambda node, at: self._read_model(node, at, DIFFUSION_WEIGHTS),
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
        floats = [t for t in weights.values() if type(t) is Tensor and "float" in t.dtype]
        dtypes = [*dict.fromkeys(t.dtype for t in floats if t.kind == "parameter")]
        fields["dtype" if "dtype" in fields else "torch_dtype"] = next(iter(dtypes), None)
        if len(dtypes) > 1:
            self.layout.doubts.append(
                f"The {cls.name.qualname} has weights in {' and '.join(dtypes)}. The folder keeps "
                f"them so, but from_pretrained may convert them all to {dtypes[0]}."
            )
        files = {"config.json": _json(fields)}
        if self.kind(generation) == calls.CONFIG:
            files["generation_config.json"] = _json(self.call(generation).args[1])
        self.add_files(files, at)
        self.add_weights(weights, at, MODEL_WEIGHTS)

    def _model(self, node: Any, at: str) -> None:
        cls, config, *_, weights = node.args
        changed = {name: value for path, name, value, _ in node.state["attributes"] if not path}
        self._configured(cls, config, changed.get("generation_config"), weights, at)
        self._doubt_alterations(node.state, cls.name.qualname)

    def _subclass(self, node: Any, at: str) -> None:
        state, weights = node.state, state_dict_of(node)
        self._configured(node.maker, state["config"], state.get("generation_config"), weights, at)
        name = node.maker.name
        if name.codebase is not None and not self.call(state["config"]).args[1].get("auto_map"):
            self.layout.doubts.append(
                f"The {name.qualname} is your own class, so open its folder with "
                f"{name.qualname}.from_pretrained. AutoModel may take a stock class in its place."
            )

    def _doubt_alterations(self, alterations: Any, model: str) -> None:
        altered = list(alterations["replaced"])
        altered += [
            f"the hooks of {path or 'the model itself'}"
            for path, _, hooks in alterations["hooks"]
            if not all(map(_is_for_gradients, hooks.values()))
        ]
        altered += [
            f"{path}.{name}".lstrip(".")
            for path, name, _, kind in alterations["attributes"]
            if (kind == "changed" or name == "forward") and name not in _HARMLESS
        ]
        self._doubt(altered, model)

    def _doubt(self, altered: list[str], model: str) -> None:
        if altered:
            self.layout.doubts.append(
                f"from_pretrained will not give the same {model}, since its config does not "
                f"describe {first_few(altered)}."
            )

    def _peft_model(self, node: Any, at: str) -> None:
        base, configs, _, _, trainable, _, weights = node.args
        is_base_trained = not all(re.search(_ADAPTER_LAYER, name) for name in trainable)
        for name, config in configs.items():
            fields = self.call(config).args[1]
            if fields["peft_type"] not in ("LORA", "IA3") or fields.get("trainable_token_indices"):
                raise TypeError(f"only peft knows the file of this {fields['peft_type']} adapter")
            own = re.compile(rf"{_ADAPTER_LAYER}{re.escape(name)}(?=\.|$)")
            folder = at if name == "default" or len(configs) == 1 else posixpath.join(at, name)
            tensors = {
                re.sub(r"(magnitude_vector)\.weight$", r"\1", own.sub(r"\1", key)): tensor
                for key, tensor in weights.items()
                if own.search(key)
            }
            # Some ways to initialise an adapter edit the base weights, which has been done.
            plain: dict[str, Node] = {k: True for k in fields if k == "init_lora_weights"}
            is_spared = fields.get("init_lora_weights", True) in _SPARING_THE_BASE
            if is_base_trained or not is_spared or fields.get("bias", "none") != "none":
                # AutoPeftModel would put the adapter on the base model as it was published.
                plain["base_model_name_or_path"] = None
                self.layout.doubts.append(
                    f"The adapter {name} fits only the base model in base/, which differs from the "
                    "one that it began with. Open that, and pass it to PeftModel.from_pretrained."
                )
            self.add_files({"adapter_config.json": _json(fields | plain)}, folder)
            self.add_weights(tensors, folder, ADAPTER_WEIGHTS)
        self._doubt_alterations(node.state, "PeftModel")
        self.write(base, posixpath.join(at, "base"))

    def _sentence_model(self, node: Any, at: str) -> None:
        self.add_files(node.args[2], at)
        for subfolder, inner in node.args[3].values():
            self.write(inner, at if subfolder == "." else posixpath.join(at, subfolder))
        for path, altered in node.state["alterations"].items():
            self._doubt_alterations(altered, node.args[1] + f"'s module {path}" * bool(path))

    def _pipeline(self, node: Any, at: str) -> None:
        _, _, index, arguments = node.args
        self.add_files({"model_index.json": _json(index)}, at)
        for name, part in arguments.items():
            if type(part) is Object:
                self.write(part, posixpath.join(at, name))
        self._doubt([name for name, _, kind in node.state if kind == "changed"], node.args[1])

    def _pipeline_part(self, node: Any, at: str) -> None:
        settings = {name: value for name, value in node.args[2].items() if name[:1] != "_"}
        config = _json({"_class_name": node.args[1]} | settings)
        if node.maker_name == calls.SCHEDULER:
            self.add_files({"scheduler_config.json": config}, at)
            return
        self.add_files({"config.json": config}, at)
        self.add_weights(node.args[-1], at, DIFFUSION_WEIGHTS)
        self._doubt_alterations(node.state, node.args[1])

    def _read_model(self, node: Any, at: str, name: str) -> None:
        self.add_files(node.args[1], at)
        self.add_weights(node.args[-1], at, name)

    def _read_adapter(self, node: Any, at: str) -> None:
        self.write(node.args[1], at)
        self.add_weights(node.args[-1], at, ADAPTER_WEIGHTS)

    def _read_whole(self, node: Any, at: str) -> None:
        _, files, _, keys_by_file, weights = node.args
        self.add_files(files, at)
        for file, keys in keys_by_file.items():
            self.add_weights({name: weights[key] for name, key in keys.items()}, at, file)
