"""The two steps of a save: capture, which needs the live object, and then write."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from modelarchive.api import pipeline
from modelarchive.api.arguments import Compression, check_compression, named
from modelarchive.api.bases import footing_on
from modelarchive.api.overwrites import Destination
from modelarchive.contents import Contents
from modelarchive.errors import ArchiveWarning, CaptureError
from modelarchive.files.inputs import File
from modelarchive.graph.nodes import Object, Tensor
from modelarchive.graph.places import places
from modelarchive.graph.walk import tensors_in, with_parts
from modelarchive.graph.writer import ImpossibleCycle
from modelarchive.proof.example import as_examples
from modelarchive.report import Report
from modelarchive.util.signals import handlers_deferred
from modelarchive.util.urls import is_url, shown


class Captured(NamedTuple):
    contents: Contents
    report: Report

    @property
    def carried(self) -> str:
        return ", ".join(name for name, copy in self.report.libraries.items() if copy == "archived")


class _OtherOutputs(CaptureError):
    pass


class Saving:
    """It checks the arguments, which are `save`'s, records the examples and captures the object."""

    def __init__(
        self,
        obj: Any,
        file: File,
        examples: Iterable[Any] | None,
        check: bool | None,
        compression: Compression,
        base: File | None,
        include: Any,
        exclude: Any,
        strip: str | Iterable[str],
        carry: bool | str | Iterable[str],
        metadata: Mapping[str, Any] | None,
        storage_options: Mapping[str, Any] | None,
        progress: bool,
    ) -> None:
        if isinstance(obj, str | os.PathLike) and not _is_destination(file):
            raise TypeError("save takes the object first, and then the file: save(model, path).")
        check_compression(compression)
        self._metadata, wanted = _as_json(metadata or {}), as_examples(examples)
        if check and not wanted:
            raise ValueError("check=True replays examples. Give some: examples=[x].")
        self._file, self._base, self._path = file, base, named(file)
        self._is_checked = bool(wanted) and check is not False
        self._compression, self._progress = compression, progress
        self._storage_options = storage_options and dict(storage_options)
        self.name = shown(str(self._path or "A file object"))

        with handlers_deferred():
            from modelarchive.capture import capture
            from modelarchive.capture.objects.meta_weights import doubts_about_weights
            from modelarchive.capture.watching import Observed, watching
            from modelarchive.proof.replay import record_outputs, to_record

        records, observed = [to_record(example) for example in wanted], Observed()
        if records:
            with watching(observed):
                record_outputs(obj, records)
        self._capture: Callable[..., Contents] | None = partial(
            capture,
            obj,
            examples=records or None,
            observed=observed,
            include=_listed(include),
            exclude=_listed(exclude),
            strip=_listed(strip),
        )
        self._first = self._captured(carry)
        for doubt in doubts_about_weights(self._first.contents.graph):
            # A training loop does not read the report, and these weights would be lost for good.
            warnings.warn(doubt, ArchiveWarning, stacklevel=4)
            self._first.report.warnings.append(doubt)
        #: Whether a failed check is followed by a save that carries no library.
        self._may_fall_back = self._is_checked and carry is True and bool(self._first.carried)
        self._without_libraries: Captured | None = None

    def _captured(self, carry: bool | str | Iterable[str]) -> Captured:
        assert self._capture is not None
        report = Report(path=self._path)
        contents = self._capture(carry=carry, report=report)
        contents.metadata = self._metadata
        return Captured(contents, report)

    def leave_the_object(self) -> list[Tensor]:
        """From here on, the object and the working folder may change, but for these tensors."""
        if self._may_fall_back:
            self._without_libraries = self._captured(False)
        self._capture = None
        self._file, self._base = _anchored(self._file), self._base and _anchored(self._base)
        return [
            tensor
            for captured in filter(None, (self._first, self._without_libraries))
            for graph in captured.contents.graphs()
            for tensor in with_parts(tensors_in(graph))
        ]

    def write(self) -> Report:
        try:
            return self._write(self._first)
        except _OtherOutputs as error:
            if not self._may_fall_back:
                raise CaptureError(*error.args) from None
            doubt = (
                f"The archive needs {self._first.carried} where it is loaded, since a carried copy "
                f"did not pass the check: {error.problems[0]}"
            )
        second = self._without_libraries or self._captured(False)
        second.report.warnings.insert(0, doubt)
        try:
            return self._write(second)
        except _OtherOutputs as error:
            raise CaptureError(*error.args) from None

    def _write(self, captured: Captured) -> Report:
        contents, report = captured

        def approve(path: str) -> None:
            bases = footing.by_seal().values()
            if mismatches := pipeline.replay_file(path, contents, None, report, bases=bases):
                raise _OtherOutputs(
                    "The archive does not give the model's outputs, so it was not written.",
                    mismatches,
                    "The model depends on something that was left out: see include= and strip=. If "
                    "its outputs vary from call to call, widen the Example's tolerances.",
                )

        compression, options = self._compression, self._storage_options
        try:
            with footing_on(self._base, compression, storage_options=options) as footing:
                footing.write(
                    contents,
                    Destination(self._file, options),
                    report,
                    approve if self._is_checked else None,
                    compression=compression,
                    progress=self._progress,
                )
        except ImpossibleCycle as cycle:
            place = places(contents.graph).get(cycle.node) if type(cycle.node) is Object else None
            raise CaptureError(
                f"{place or 'The object'} cannot be stored: {cycle}.",
                remedy="Its __reduce__ returns arguments that refer back to it. Move those to the "
                "state.",
            ) from None
        return report


def _anchored(file: File) -> File:
    """Past any links too, since one such as `latest` may be pointed elsewhere meanwhile."""
    if not isinstance(file, str | os.PathLike) or is_url(file):
        return file
    is_plain = os.path.isfile(file) or (os.path.basename(file) and not os.path.exists(file))
    return os.path.realpath(file) if is_plain else os.path.join(os.getcwd(), file)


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
