"""A folder that `save_pretrained` or a `Trainer` wrote, as one dictionary.

Its model and tokenizer are calls of the built-in pack's functions, which are made on loading.
"""

from __future__ import annotations

import posixpath
import re
from typing import Any

from modelarchive.formats.pretrained import calls
from modelarchive.formats.pretrained.code import is_remote, own_class, references, remote_class
from modelarchive.formats.pretrained.folder import Folder
from modelarchive.formats.reading import Format, Reading
from modelarchive.graph.nodes import Global, Name, Node, Object, installed
from modelarchive.releases import release_numbers
from modelarchive.util.text import counted

#: What a `Trainer` writes with torch.save. The group is its key in the dictionary.
TRAINING_STATE = re.compile(r"(optimizer|scheduler|scaler)\.pt|(rng_state(?:_\d+)?)\.pth")
_TOKENIZER_FILES = {
    "tokenizer.json",
    "tokenizer_config.json",
    "merges.txt",
    "spiece.model",
    "vocab.txt",
}
_PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")
#: From a release of transformers on: a torch that it needs, and the range that was then in use.
_CONTEMPORARIES = (
    ("5", "2.1", "2.9", None),
    ("4.48", "1.10", "2.5", None),
    ("4.36", "1.10", "2.1", "2.6"),
    ("4.21", "1.0", "1.12", "2.2"),
    ("0", "1.0", "1.7", "1.12"),
)


def _call(function: Name, library: str, *args: Node) -> Object:
    return Object(Global(function), (installed(library, ""), *args))


def _record(reading: Reading, library: str, version: object) -> None:
    if isinstance(version, str) and re.fullmatch(r"\d{1,4}(\.\w{1,9})+", version, re.ASCII):
        reading.evidence.recorded[library] = version


def _date(folder: Folder, config: dict[str, Any]) -> None:
    reading = folder.reading
    for described in (folder.settings("generation_config.json"), config):
        _record(reading, "transformers", described.get("transformers_version"))
    _record(reading, "peft", folder.settings("adapter_config.json").get("peft_version"))
    for described in (config, folder.settings("model_index.json")):
        _record(reading, "diffusers", described.get("_diffusers_version"))
    stated = folder.settings("config_sentence_transformers.json").get("__version__")
    if isinstance(stated, dict):
        _record(reading, "sentence-transformers", stated.get("sentence_transformers"))
    reading.evidence.add("python", "it is a Hugging Face folder", "3")
    version = reading.evidence.recorded.get("transformers")
    if version is None:
        reading.evidence.add("torch", "it is a Hugging Face folder", "0.4.1")
        return
    _, needed, earliest, before = next(
        row for row in _CONTEMPORARIES if release_numbers(version) >= release_numbers(row[0])
    )
    reading.evidence.add("torch", f"transformers {version} wrote it", needed)
    reading.evidence.suggest("torch", "that was in use at the time", earliest, before)


def _transformer(
    folder: Folder, config: dict[str, Any], files: Node, weights: dict[Node, Node]
) -> Object:
    names = config.get("architectures")
    name = names[0] if isinstance(names, list) and names and type(names[0]) is str else ""
    remote = references(config, lambda key: key.startswith("AutoModel"))
    # The class that was saved, or else one for the same task, such as `ForCausalLM`.
    task = name.partition("For")[2]
    remote.sort(
        key=lambda r: (not r.endswith(f".{name}"), r.rpartition(".")[2].partition("For")[2] != task)
    )
    cls = remote_class(folder, remote)
    if name and not remote:
        cls = own_class(folder, name, str(config.get("model_type")))
    config_class = remote_class(folder, references(config, "AutoConfig".__eq__))
    return _call(calls.LOAD_MODEL, "transformers", files, cls, config_class, weights)


def _of_several_parts(
    folder: Folder, function: Name, library: str, parts: list[tuple[str, str]], files: Node
) -> Object:
    """A model whose library reads it from the whole folder. A part is a subfolder and a class."""
    places: dict[Node, Node] = {}
    state_dict: dict[Node, Node] = {}
    remote: list[Node] = [cls for at, cls in parts if is_remote(folder, at, cls)]
    below = tuple(f"{at}/" for at, _ in parts if at)
    nested = [posixpath.dirname(name) for name in folder.names if name.startswith(below)]
    for subfolder in dict.fromkeys([*(at for at, _ in parts), *nested]):
        config, of_tokenizer = (
            folder.settings(posixpath.join(subfolder, f"{kind}config.json"))
            for kind in ("", "tokenizer_")
        )
        remote += references(config, lambda key: key.startswith("AutoModel"))
        remote += references(of_tokenizer, "AutoTokenizer".__eq__)
        own, adapter = folder.weights(subfolder), folder.weights(subfolder, of_adapter=True)
        if own is None and adapter is not None:
            _warn_of_lone_adapter(folder, subfolder)
        stem = "diffusion_pytorch_model" if "_class_name" in config else "model"
        prefix = subfolder.replace("/", ".") + "." if subfolder else ""
        for file, weights in ((stem, own), ("adapter_model", adapter)):
            if weights is not None:
                keys: dict[Node, Node] = {name: f"{prefix}{name!s}" for name in weights}
                places[posixpath.join(subfolder, f"{file}.safetensors")] = keys
                state_dict |= {keys[name]: tensor for name, tensor in weights.items()}
    if remote:
        folder.reading.report.warnings.append(
            f"The model has remote code ({remote[0]!s}), which only {library} can import. The "
            "archive keeps it, but will not load. To run the model, export the archive."
        )
    return _call(function, library, files, remote, places, state_dict)


def _parts_of_pipeline(index: dict[str, Any]) -> list[tuple[str, str]]:
    """Each entry is a module and a class. So is the pipeline's own, if it has remote code."""
    return [
        ("" if name == "_class_name" else name, f"{entry[0]}.{entry[1]}")
        for name, entry in index.items()
        if isinstance(entry, list) and len(entry) == 2
    ]


def _models(folder: Folder, marker: str, files: Node) -> dict[Node, Node]:
    if marker == "modules.json":
        modules = [each for each in folder.settings(marker, list) if isinstance(each, dict)]
        parts = [(str(each.get("path", "")), str(each.get("type"))) for each in modules]
        library = "sentence_transformers"
        return {
            "model": _of_several_parts(folder, calls.LOAD_SENTENCE_MODEL, library, parts, files)
        }
    if marker == "model_index.json":
        parts = _parts_of_pipeline(folder.settings(marker))
        return {"model": _of_several_parts(folder, calls.LOAD_PIPELINE, "diffusers", parts, files)}
    config = folder.settings("config.json")
    weights = folder.weights()
    adapter = folder.weights(of_adapter=True) if "adapter_config.json" in folder.names else None
    if marker != "config.json" and weights is not None:
        # A `Trainer` writes just this of a model that is not transformers' own.
        if adapter is None:
            return {"state_dict": weights}
        return {"state_dict": weights, "adapter": adapter}
    if weights is None and adapter is not None:
        _warn_of_lone_adapter(folder, "")
        return {"adapter": adapter}
    if weights is None:
        if config:
            folder.reading.report.warnings.append(
                "The folder gives no model: beside config.json it has no model.safetensors, "
                "pytorch_model.bin or index of shards."
            )
        return {}
    if "_class_name" in config:
        return {"model": _call(calls.LOAD_COMPONENT, "diffusers", files, weights)}
    model = _transformer(folder, config, files, weights)
    if adapter is not None:
        model = _call(calls.LOAD_ADAPTER, "peft", model, files, adapter)
    return {"model": model}


def _warn_of_lone_adapter(folder: Folder, subfolder: str) -> None:
    config = folder.settings(posixpath.join(subfolder, "adapter_config.json"))
    base = config.get("base_model_name_or_path")
    folder.reading.report.warnings.append(
        f"The folder holds only an adapter. Archive its base model too: {base or 'it names none'}."
    )


def _preparers(folder: Folder, files: Node) -> dict[Node, Node]:
    """What makes a model's inputs."""
    found: dict[Node, Node] = {}
    if _TOKENIZER_FILES.intersection(folder.names):
        settings = [folder.settings(name) for name in ("tokenizer_config.json", "config.json")]
        remote = [r for each in settings for r in references(each, "AutoTokenizer".__eq__)]
        cls = remote_class(folder, remote)
        found["tokenizer"] = _call(calls.LOAD_TOKENIZER, "transformers", files, cls)
    if any(name in folder.names for name in _PROCESSOR_FILES):
        remote = [
            reference
            for kind in ("AutoProcessor", "AutoImageProcessor", "AutoFeatureExtractor")
            for name in _PROCESSOR_FILES
            for reference in references(folder.settings(name), kind.__eq__)
        ]
        cls = remote_class(folder, remote)
        found["processor"] = _call(calls.LOAD_PROCESSOR, "transformers", files, cls)
    return found


def _read(reading: Reading) -> Node:
    assert reading.input.model_folder is not None
    top, marker = reading.input.model_folder
    folder = Folder(reading, top)
    _date(folder, folder.settings("config.json"))
    files: dict[Node, Node] = {}
    root = _models(folder, marker, files)
    if marker not in ("modules.json", "model_index.json"):
        root |= _preparers(folder, files)
    for match in filter(None, map(TRAINING_STATE.fullmatch, folder.names)):
        if (state := folder.state(match[0])) is not None:
            root[match[1] or match[2]] = state
    files |= folder.rest()
    keys = ", ".join(map(str, [*root, "files"]))
    reading.report.notes.append(
        f"Read the folder as one dictionary, with the keys {keys}. "
        f"The last holds {counted(len(files), 'file')}, byte for byte."
    )
    return root | {"files": files}


FORMAT = Format("pretrained", lambda reading: reading.input.model_folder is not None, _read)
