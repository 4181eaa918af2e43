"""The folder that `from_pretrained` opens, worked out from a graph with none of it run."""

from __future__ import annotations

import json
import posixpath
import re

from modelarchive.files.model_folders import WEIGHTS
from modelarchive.formats.pretrained import TRAINING_STATE, calls
from modelarchive.formats.pretrained.writer import (
    ADAPTER_WEIGHTS,
    DIFFUSION_WEIGHTS,
    MODEL_WEIGHTS,
    PREPARERS,
    Layout,
    Writer,
)
from modelarchive.formats.reading import NODE_ERRORS
from modelarchive.graph.nodes import (
    Graph,
    Node,
    Object,
    Tensor,
    attributes_of,
    mapping_of,
)
from modelarchive.graph.places import UniqueNames, places
from modelarchive.graph.walk import walk

#: By such a file, a dictionary with the key `files` is known to be a folder's.
_TELLING_A_FOLDER = ("config.json", "modules.json", "index.json", "trainer_state.json")
#: The keys of a folder's dictionary that hold weights with no model.
_BARE_WEIGHTS = {"adapter": ADAPTER_WEIGHTS, "state_dict": MODEL_WEIGHTS}
_OF_A_MODEL = rf"(generation_|adapter_)?config\.json|{WEIGHTS.pattern}|.*-\d{{5}}-of-\d{{5}}\.\w+"
_TEMPLATES = r"chat_template\.(jinja|json)|additional_chat_templates/.*"
#: Where one of these is written anew, the older files that `from_pretrained` might take instead.
_SUPERSEDING = {
    **dict.fromkeys((MODEL_WEIGHTS, DIFFUSION_WEIGHTS, ADAPTER_WEIGHTS), _OF_A_MODEL),
    "tokenizer_config.json": rf"(special_tokens_map|added_tokens|tokenizer)\.json|{_TEMPLATES}",
    "processor_config.json": rf"preprocessor_config\.json|{_TEMPLATES}",
}


def _is_superseded(name: str, written: list[str]) -> bool:
    for folder, newer in map(posixpath.split, written):
        prefix = re.escape(posixpath.join(folder, ""))
        if re.fullmatch(f"{prefix}(?:{_SUPERSEDING[newer]})", name):
            return True
    return False


def _add_rest_of_folder(writer: Writer, root: dict[Node, Node]) -> None:
    """What the dictionary of a folder holds beside its parts, which may have been saved anew."""
    files, layout = mapping_of(root.get("files")) or {}, writer.layout
    if not any(str(name).endswith(_TELLING_A_FOLDER) for name in files):
        return
    if not all(type(data) in (bytes, Tensor) for data in files.values()):
        return
    anew = [n for n in [*layout.files, *layout.weights] if posixpath.basename(n) in _SUPERSEDING]
    rest = {str(name): data for name, data in files.items() if name not in layout.files}
    layout.superseded = [name for name in rest if _is_superseded(name, anew)]
    writer.add_files({n: data for n, data in rest.items() if n not in layout.superseded}, "")
    for key, value in root.items():
        if type(key) is str and key in _BARE_WEIGHTS and _BARE_WEIGHTS[key] not in layout.weights:
            writer.add_weights(value, "", _BARE_WEIGHTS[key])
            layout.is_the_models = True
        for name in (f"{key!s}.pt", f"{key!s}.pth"):
            if TRAINING_STATE.fullmatch(name):
                layout.states[name] = value


def _doubt_two_tokenizers(writer: Writer, parts: list[Node]) -> None:
    """A folder that is loaded gives a tokenizer, and a processor that has another."""

    def description(node: Node) -> object:
        files = writer.call(node).args[2]
        config = json.loads(files["tokenizer_config.json"]) | {"processor_class": None}
        return files | {"tokenizer_config.json": config}

    processors = [writer.call(node) for node in parts if writer.kind(node) == calls.PROCESSOR]
    every = [*parts, *(processor.state.get("tokenizer") for processor in processors)]
    found = [description(node) for node in every if writer.kind(node) == calls.TOKENIZER]
    if any(each != found[0] for each in found):
        writer.layout.doubts.append(
            "The tokenizer differs from the processor's own, and a folder holds only one. The "
            "processor's is left out. To keep it, save the processor without the tokenizer."
        )


def _doubt_pickled_tokenizers(writer: Writer, root: Node) -> None:
    for node in walk(root, writer.knows):
        if type(node) is Object and {"init_kwargs", "padding_side"} <= attributes_of(node).keys():
            writer.layout.doubts.append(
                f"The tokenizer {node.maker_name} is not stored by its own files, so the folder "
                "lacks it or your changes to it. Load the archive, and call its save_pretrained."
            )


def _fill(writer: Writer, graph: Graph) -> None:
    root = graph.root
    parts = [node for node in walk(root, writer.knows) if writer.knows(node)]
    table = mapping_of(root) or {}
    near = {*map(id, [root, *table.values(), *(root if isinstance(root, list | tuple) else ())])}
    models = [node for node in parts if writer.kind(node) not in PREPARERS]
    kinds = [writer.kind(node) for node in parts]
    is_one_model = len(models) <= 1 and near.issuperset(map(id, models))
    # The model.safetensors of a plain checkpoint has always had every tensor by its dotted name.
    is_checkpoint = models == parts and root not in models and "files" not in table
    if is_one_model and len(set(kinds)) == len(kinds) and not is_checkpoint:
        for node in sorted(parts, key=lambda n: (n in models, writer.kind(n) == calls.TOKENIZER)):
            writer.write(node, "")
        _doubt_two_tokenizers(writer, parts)
        _add_rest_of_folder(writer, table)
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
    writer = Writer(graph)
    try:
        _fill(writer, graph)
        _doubt_pickled_tokenizers(writer, graph.root)
    except NODE_ERRORS as error:
        return Layout(doubts=[f"No folder for from_pretrained was written: {error}."])
    return writer.layout
