"""Lightning checkpoints as archives: `Trainer(plugins=[ArchiveCheckpointIO()])`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import modelarchive
from modelarchive.api.arguments import Compression, check_compression
from modelarchive.files.inputs import make_folder
from modelarchive.files.remote.filesystems import filesystem_at
from modelarchive.restore.trust import Trust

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


__all__ = ["ArchiveCheckpointIO"]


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
        modelarchive.save(checkpoint, path, compression=self._compression, storage_options=options)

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
