"""Hugging Face's libraries read and write only folders, so their files pass through one."""

from __future__ import annotations

import importlib
import json
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import torch

from modelarchive import ArchiveWarning, CorruptArchiveError, MigrationError
from modelarchive.hooks import without_warnings

#: By path in the folder, with forward slashes.
Files = dict[str, bytes]
#: For each file of weights, the key in a state dict of each name that the file holds.
Places = dict[str, dict[str, str]]

_NAMING_CODE = [f"{kind}config.json" for kind in ("", "tokenizer_", "processor_", "preprocessor_")]


def written_by(save: Callable[[str], object]) -> Files:
    with tempfile.TemporaryDirectory() as folder:
        save(folder)
        paths = sorted(filter(Path.is_file, Path(folder).rglob("*")))
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def place_in(folder: Path, name: str) -> Path:
    """Where a file goes. Its own folder is made."""
    spelled = PureWindowsPath(name)
    if spelled.anchor or ".." in spelled.parts:
        raise CorruptArchiveError(f"The file {name!r} would land outside its model's folder.")
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def unpack(files: Files, folder: Path) -> None:
    """Code is left out: a library would import it unasked. What runs is the archived source."""
    for name, data in files.items():
        if isinstance(data, bytes) and not name.endswith(".py"):
            place_in(folder, name).write_bytes(data)


@contextmanager
def unpacked(
    files: Files, places: Places | None = None, state_dict: dict[str, torch.Tensor] | None = None
) -> Iterator[Path]:
    """A folder for a library's loader, which meanwhile neither warns nor moves torch's seed."""
    from safetensors.torch import save_file

    # Windows cannot delete the weights while a model maps them.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        unpack(files, Path(folder))
        tensors = state_dict or {}
        for file, keys in (places or {}).items():
            # safetensors refuses tensors that share memory.
            copies = {name: tensors[key].cpu().contiguous().clone() for name, key in keys.items()}
            save_file(copies, place_in(Path(folder), file), {"format": "pt"})
            del copies
        with torch.random.fork_rng(devices=[]), without_warnings():
            yield Path(folder)


def all_in(file: str, state_dict: dict[str, torch.Tensor]) -> Places:
    return {file: {name: name for name in state_dict}}


def refuse_remote_code(classes: list[str]) -> None:
    """Without the code, a library may quietly take a stock class of the same kind."""
    if classes:
        raise MigrationError(
            "This model has remote code, which only its own library can import.",
            classes,
            "Run `modelarchive export`, and open the folder that it writes with the library and "
            "trust_remote_code=True.",
        )


def device_of(state_dict: dict[str, torch.Tensor]) -> torch.device:
    """Where `map_location` has put the weights."""
    return next((tensor.device for tensor in state_dict.values()), torch.device("cpu"))


def without_remote_code(files: Files) -> Files:
    kept = dict(files)
    for name in kept:
        if name in _NAMING_CODE and "auto_map" in (settings := settings_in(kept, name)):
            kept[name] = as_json({key: settings[key] for key in settings if key != "auto_map"})
    return kept


def read_by(load: Callable[[Path], Any], files: Files) -> Any:
    """The folder lasts as long as the result, since a slow tokenizer's copies read it again."""
    folder = Path(tempfile.mkdtemp(prefix="modelarchive-"))
    try:
        unpack(files, folder)
        loaded = load(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(loaded, shutil.rmtree, folder, ignore_errors=True)
    return loaded


def opened_if_possible(what: str, cls: Any, auto: Any, files: Files) -> Any:
    """A folder's tokenizer or processor. Its model is of use even if this cannot be made."""

    def load(folder: Path) -> Any:
        if cls is not None:
            return cls.from_pretrained(str(folder))
        return auto.from_pretrained(str(folder), trust_remote_code=False)

    try:
        with without_warnings():
            return read_by(load, without_remote_code(files))
    except Exception as error:
        warnings.warn(
            f"The folder's {what} is None, since transformers cannot make it here. Its files are "
            f"kept. {type(error).__name__}: {' '.join(str(error).split())}",
            ArchiveWarning,
            stacklevel=2,
        )
        return None


def settings_in(files: Files, name: str) -> Any:
    return json.loads(files.get(name, b"{}"))


def as_json(settings: object) -> bytes:
    return json.dumps(settings, indent=2).encode() + b"\n"


def is_published_by(library: str, cls: type) -> bool:
    """Such a class is stored by its bare name, which outlasts the module that defines it."""
    is_inside = cls.__module__.partition(".")[0] == library
    return is_inside and getattr(importlib.import_module(library), cls.__name__, None) is cls


def published(library: Any, *names: str) -> Any:
    """The first of these classes that the installed release has."""
    for name in names:
        found = getattr(library, name, None)
        # A stand-in takes the place of a class that needs a library which is not installed.
        if isinstance(found, type) and not type(found).__name__.startswith("Dummy"):
            return found
    raise MigrationError(
        f"{library.__name__} {library.__version__} has no {' or '.join(names)}, or lacks a "
        "library that it needs.",
        remedy="Load it with the release and the libraries that saved it.",
    )


def major(library: Any) -> int:
    return int(library.__version__.partition(".")[0])


def inside(subfolder: str, name: str) -> str:
    return name if subfolder in ("", ".") else f"{subfolder}/{name}"


def files_under(subfolder: str, files: Files) -> Files:
    """Those that lie directly in a subfolder, and its chat templates, by their names in it."""
    prefix = inside(subfolder, "")
    below = {n.removeprefix(prefix): data for n, data in files.items() if n.startswith(prefix)}
    return {n: data for n, data in below.items() if "/" not in n or n.endswith(".jinja")}
