"""Lightning checkpoints as archives: a plug-in for the `Trainer`, and `load_from_checkpoint`."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar, cast

import torch

import modelarchive
from modelarchive.api import pipeline
from modelarchive.api.arguments import Compression, check_compression
from modelarchive.api.load import restore_trusted
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.errors import ArchiveWarning, UnsupportedFormatError
from modelarchive.files.inputs import File, make_folder, open_input
from modelarchive.files.remote.filesystems import filesystem_at
from modelarchive.proof.snapshot import reachable
from modelarchive.report import Report
from modelarchive.restore.configs import OLDER_LIGHTNING_KEYS
from modelarchive.restore.trust import Trust, code_digest, is_trusted
from modelarchive.tensors.devices import MapLocation
from modelarchive.util.text import indented, one_line

if TYPE_CHECKING:
    from lightning.fabric.plugins import CheckpointIO
else:
    # Lightning is published under two names, and each checks plugins against its own class.
    _NAMES = {"lightning": "lightning.fabric", "lightning_fabric": "lightning_fabric"}
    _BASES = tuple(
        __import__(f"{fabric}.plugins", fromlist=["CheckpointIO"]).CheckpointIO
        for package, fabric in _NAMES.items()
        if find_spec(package)
    )
    if not _BASES:
        raise ImportError("modelarchive.lightning needs Lightning. Run: pip install lightning")

    class CheckpointIO(*_BASES):
        pass


__all__ = ["ArchiveCheckpointIO", "load_from_checkpoint"]

_T = TypeVar("_T")
_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
#: Lightning, its CLI and Hydra import and call what a hyperparameter under one of these names.
_KEYS_FOR_CODE = ("_instantiator", "class_path", "_target_")


class ArchiveCheckpointIO(CheckpointIO):
    """Writes checkpoints with `save`, and reads them, or Lightning's own, with `load`.

    Args:
        trust: As for `load`. A checkpoint needs it if its hyperparameters hold your own classes.
        compression: "zstd" or None, as for `save`.
        storage_options: Passed to fsspec, for URLs.
    """

    def __init__(
        self,
        *,
        trust: Trust = False,
        compression: Compression = "zstd",
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        check_compression(compression)
        self._trust, self._compression = trust, compression
        self._storage_options = dict(storage_options or {})

    def save_checkpoint(
        self,
        checkpoint: dict[str, Any],
        path: str | os.PathLike[str],
        storage_options: Any | None = None,
    ) -> None:
        options = self._storage_options | dict(storage_options or {})
        make_folder(os.path.dirname(path) or ".", options)
        modelarchive.save(
            checkpoint,
            path,
            compression=self._compression,
            # The code that resumes has it, and copying its parser takes many seconds.
            exclude=["omegaconf"] * ("omegaconf" in sys.modules),
            storage_options=options,
        )

    def load_checkpoint(
        self,
        path: str | os.PathLike[str],
        map_location: Any | None = "cpu",
        weights_only: bool | None = None,
    ) -> dict[str, Any]:
        return modelarchive.load(
            path,
            map_location=map_location,
            trust=False if weights_only else self._trust,
            storage_options=self._storage_options,
        )

    def remove_checkpoint(self, path: str | os.PathLike[str]) -> None:
        filesystem, name = filesystem_at(os.fspath(path), self._storage_options)
        if filesystem.exists(name):
            filesystem.rm_file(name)


def load_from_checkpoint(
    cls: type[_T],
    file: File,
    /,
    *,
    map_location: MapLocation = None,
    hparams_file: str | os.PathLike[str] | None = None,
    strict: bool | None = None,
    trust: Trust = False,
    storage_options: Mapping[str, Any] | None = None,
    **hyperparameters: Any,
) -> _T:
    """Do what `cls.load_from_checkpoint(file)` does, for an archive or for Lightning's own file.

    Args:
        cls: Your `LightningModule` or `LightningDataModule`.
        file: A path, a URL or a binary file object.
        map_location: As for `load`.
        hparams_file: A YAML or CSV file of hyperparameters, to use in place of the checkpoint's.
        strict: Whether the weights' names must be exactly the module's. By default it decides.
        trust: As for `load`. Hyperparameters that name code, as Hydra's `_target_`, need it too.
        storage_options: Passed to fsspec, for a URL.
        hyperparameters: Arguments for `cls`, which override the saved ones.
    """
    package = _package_of(cls)
    saving = import_module(f"{package}.core.saving")
    migration = import_module(f"{package}.utilities.migration.utils")
    checkpoint, trusted, doubts = _read(
        cls, file, map_location, trust, storage_options, keeps_hyperparameters=hparams_file is None
    )
    for doubt in dict.fromkeys(doubts):
        warnings.warn(indented(doubt), ArchiveWarning, stacklevel=2)
    if trusted:
        # It is for the trainer's own state, and a file could steer it into the hyperparameters.
        checkpoint = migration._pl_migrate_checkpoint(checkpoint)
    key = cast(Any, cls).CHECKPOINT_HYPER_PARAMS_KEY
    if hparams_file is not None:
        is_csv = os.fspath(hparams_file).lower().endswith(".csv")
        read = saving.load_hparams_from_tags_csv if is_csv else saving.load_hparams_from_yaml
        checkpoint[key] = read(hparams_file)
    checkpoint.setdefault(key, {}).update(hyperparameters)
    # Lightning's public method reads only with torch.load. This is its next step.
    module = saving._load_state(cls, checkpoint, strict=strict, **hyperparameters)
    weights = [each for each in checkpoint.get("state_dict", {}).values() if torch.is_tensor(each)]
    return module.to(weights[0].device) if weights and hasattr(module, "to") else module


def _package_of(cls: object) -> str:
    """Which of Lightning's two names `cls` is built on."""
    for base in cls.__mro__ if isinstance(cls, type) else ():
        package, _, module = base.__module__.partition(".core.")
        if package in _PACKAGES and module in ("module", "datamodule"):
            return package
    raise TypeError(
        "load_from_checkpoint takes the class of a LightningModule or a LightningDataModule, and "
        f"then the file: load_from_checkpoint(MyModule, path). It was given {cls!r}."
    )


@imports_are_incidental()
def _read(
    cls: Any,
    file: File,
    map_location: MapLocation,
    trust: Trust,
    storage_options: Mapping[str, Any] | None,
    keeps_hyperparameters: bool,
) -> tuple[dict[str, Any], bool, list[str]]:
    """The checkpoint as `load` gives it, whether it is trusted, and the doubts."""
    known, report = pipeline.Knowledge(), Report()
    with open_input(file, storage_options=storage_options) as input:
        contents = pipeline.read(input, known, report)
        trusted, digest = is_trusted(trust, contents), code_digest(contents)
        contents.examples = None
        (checkpoint,), doubts, _ = restore_trusted(
            contents, input, known, trusted, map_location=map_location
        )
    if not isinstance(checkpoint, dict) or "pytorch-lightning_version" not in checkpoint:
        raise UnsupportedFormatError(
            f"{input.name} is not a checkpoint that a Lightning Trainer wrote.",
            remedy="modelarchive.load() gives what it holds.",
        )
    if not keeps_hyperparameters and cls.CHECKPOINT_HYPER_PARAMS_KEY in checkpoint:
        del checkpoint[cls.CHECKPOINT_HYPER_PARAMS_KEY]
    if not trusted and (uses := _code_named(cls, checkpoint)):
        summary = f"Making a {cls.__name__} from {input.name} would run code that it names:"
        raise pipeline.untrusted(summary, uses, digest)
    return checkpoint, trusted, report.warnings + doubts


def _code_named(cls: Any, checkpoint: dict[str, Any]) -> list[str]:
    """What the hyperparameters would have Lightning, or Hydra in a constructor, call."""
    keys = (cls.CHECKPOINT_HYPER_PARAMS_KEY, *OLDER_LIGHTNING_KEYS)
    tables = [dict.get(checkpoint, key, {}) for key in keys]
    kind = dict.get(checkpoint, cls.CHECKPOINT_HYPER_PARAMS_TYPE)
    inner = [each for each in reachable(tables) if isinstance(each, dict)]
    # Lightning calls the type and the tables' methods, so any of those could make up a key.
    is_as_usual = (
        (issubclass(kind, Mapping) if isinstance(kind, type) else isinstance(kind, str | None))
        and all(isinstance(table, Mapping) for table in tables)
        and not any(map(_hides_a_method, [checkpoint, *inner]))
    )
    if not is_as_usual:
        return ["hyperparameters that are not kept as Lightning keeps them"]
    named = (f"{key}: {table[key]}" for table in inner for key in _KEYS_FOR_CODE if key in table)
    return sorted(set(map(one_line, named)))


def _hides_a_method(table: dict[Any, Any]) -> bool:
    """An `OrderedDict` can have attributes, such as a `keys` of the file's choosing."""
    return any(map(callable, getattr(table, "__dict__", {}).values()))
