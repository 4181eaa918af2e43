"""`save`: capture, then write."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from modelarchive import container
from modelarchive.api import pipeline
from modelarchive.api.arguments import Compression, check_compression, named
from modelarchive.contents import Contents
from modelarchive.environment.incidental import imports_are_incidental
from modelarchive.errors import CaptureError
from modelarchive.files.inputs import File
from modelarchive.graph.nodes import Object
from modelarchive.graph.places import places
from modelarchive.graph.writer import ImpossibleCycle
from modelarchive.proof.example import as_examples
from modelarchive.report import Report
from modelarchive.util.signals import handlers_deferred


@imports_are_incidental()
def save(
    obj: Any,
    file: File,
    *,
    examples: Iterable[Any] | None = None,
    check: bool | None = None,
    compression: Compression = "zstd",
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
    if isinstance(obj, str | os.PathLike) and not _is_destination(file):
        raise TypeError("save takes the object first, and then the file: save(model, path).")
    check_compression(compression)
    kept_metadata = _as_json(metadata or {})
    wanted = as_examples(examples)
    if check and not wanted:
        raise ValueError("check=True replays examples. Give some: examples=[x].")

    with handlers_deferred():
        from modelarchive.capture import capture
        from modelarchive.capture.watching import Observed, watching
        from modelarchive.proof.replay import record_outputs, to_record

    records = [to_record(example) for example in wanted]
    observed = Observed()
    if records:
        with watching(observed):
            record_outputs(obj, records)
    choices: dict[str, Any] = {
        "include": _listed(include),
        "exclude": _listed(exclude),
        "strip": _listed(strip),
    }
    options = {"compression": compression, "storage_options": storage_options, "progress": progress}

    def attempt(carry: bool | str | Iterable[str], report: Report) -> Report:
        contents = capture(
            obj, examples=records or None, carry=carry, observed=observed, report=report, **choices
        )
        contents.metadata = kept_metadata
        _write(contents, file, bool(records) and check is not False, report, options)
        return report

    try:
        return attempt(carry, first := Report(path=named(file)))
    except _OtherOutputs as error:
        carried = ", ".join(name for name, copy in first.libraries.items() if copy == "archived")
        if carry is not True or not carried:
            raise CaptureError(*error.args) from None
        doubt = (
            f"The archive needs {carried} where it is loaded, since a carried copy did not pass "
            f"the check: {error.problems[0]}"
        )
    try:
        return attempt(False, Report(path=named(file), warnings=[doubt]))
    except _OtherOutputs as error:
        raise CaptureError(*error.args) from None


class _OtherOutputs(CaptureError):
    pass


def _write(
    contents: Contents, file: File, is_checked: bool, report: Report, options: dict[str, Any]
) -> None:
    def approve(path: str) -> None:
        if mismatches := pipeline.replay_file(path, contents, None, report):
            raise _OtherOutputs(
                "The archive does not give the model's outputs, so it was not written.",
                mismatches,
                "The model depends on something that was left out: see include= and strip=. If "
                "its outputs vary from call to call, widen the Example's tolerances.",
            )

    try:
        container.write_archive(contents, file, approve=approve if is_checked else None, **options)
    except ImpossibleCycle as cycle:
        place = places(contents.graph).get(cycle.node) if type(cycle.node) is Object else None
        raise CaptureError(
            f"{place or 'The object'} cannot be stored: {cycle}.",
            remedy="In its __reduce__, move what leads back to it from the arguments to the state.",
        ) from None


def _is_destination(file: object) -> bool:
    return isinstance(file, str | os.PathLike) or hasattr(file, "write")


def _listed(names: Any) -> tuple[Any, ...]:
    return tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)


def _as_json(metadata: Mapping[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, Path):
            return str(value)
        if getattr(value, "ndim", None) == 0:
            return value.item()
        raise TypeError(f"it holds a {type(value).__name__}")

    try:
        return json.loads(json.dumps(dict(metadata), allow_nan=False, default=plain))
    except (TypeError, ValueError) as error:
        raise CaptureError(
            f"metadata must be a dictionary of JSON values, but {error}.",
            remedy="Convert it to text, or save it as part of the object.",
        ) from None
