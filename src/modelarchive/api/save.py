"""`save` and `async_save`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Any

from modelarchive.api.arguments import Compression
from modelarchive.api.saving import Saving
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.files.inputs import File
from modelarchive.report import Report
from modelarchive.util.signals import handlers_deferred

if TYPE_CHECKING:
    from concurrent.futures import Future


@imports_are_incidental()
def save(
    obj: Any,
    file: File,
    *,
    examples: Iterable[Any] | None = None,
    check: bool | None = None,
    compression: Compression = "zstd",
    base: File | None = None,
    include: Any = (),
    exclude: Any = (),
    strip: str | Iterable[str] = (),
    carry: bool | str | Iterable[str] = True,
    metadata: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Report:
    """Write `obj`, with the source of the classes and functions that it needs, to an archive.

    Args:
        obj: A model, a checkpoint, or any other object that pickle could store.
        file: A path, a URL or a binary file object. A path gets a whole archive or is untouched.
        examples: Inputs to record the outputs of: tensors, tuples of arguments or `Example`s.
        check: Replay the examples from the new file, in a clean process. On by default.
        compression: "zstd", or None for an archive that can be mapped and that NumPy reads.
        base: An earlier archive to store only the difference from. The new one then needs it.
        include: Modules and data files to archive although no import leads to them.
        exclude: Modules to leave out, which must then be installed wherever the model is loaded.
        strip: Attributes to leave out, by name or by dotted path. `obj` itself keeps them.
        carry: Store what the model needs of installed libraries: all, none, or those named.
        metadata: JSON values to keep in the manifest.
        storage_options: Passed to fsspec, for a URL.
        progress: Show a progress bar.

    Raises:
        CaptureError: Part of `obj` cannot be stored, or the archive gives other outputs.
    """
    saving = Saving(
        obj,
        file,
        examples,
        check,
        compression,
        base,
        include,
        exclude,
        strip,
        carry,
        metadata,
        storage_options,
        progress,
    )
    return saving.write()


@imports_are_incidental()
def async_save(
    obj: Any,
    file: File,
    *,
    examples: Iterable[Any] | None = None,
    check: bool | None = None,
    compression: Compression = "zstd",
    base: File | None = None,
    include: Any = (),
    exclude: Any = (),
    strip: str | Iterable[str] = (),
    carry: bool | str | Iterable[str] = True,
    metadata: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Future[Report]:
    """Take a snapshot of `obj`, and write it as `save` does while the caller goes on.

    Saves land in the order of the calls, and those that are pending finish when Python exits.
    The call waits first if their snapshots and its own would pass 1 GiB together.

    Returns:
        A future of the report. A failure that is not taken from it is printed.

    Raises:
        CaptureError: Part of `obj` cannot be stored. Later failures are the future's.
    """
    with handlers_deferred():
        import torch

        from modelarchive.api import background
        from modelarchive.tensors.snapshot import Snapshot

    saving = Saving(
        obj,
        file,
        examples,
        check,
        compression,
        base,
        include,
        exclude,
        strip,
        carry,
        metadata,
        storage_options,
        progress,
    )
    snapshot = Snapshot(saving.leave_the_object())
    # Each thread has its own current GPU, and the check of the examples asks for it.
    gpu = torch.cuda.current_device() if torch.cuda.is_initialized() else -1

    def work() -> Report:
        with closing(snapshot), torch.cuda.device(gpu) if gpu >= 0 else nullcontext():
            return saving.write()

    background.make_room(snapshot.nbytes)
    with handlers_deferred():
        snapshot.take()
        return background.submit(saving.name, file, base is not None, snapshot.nbytes, work)
