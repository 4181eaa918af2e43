"""`modelarchive migrate`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

import modelarchive
from modelarchive.cli import folders, options, outcome
from modelarchive.files.model_folders import marker_of
from modelarchive.util.urls import shown


class CompressionChoice(str, Enum):
    keep = "keep"
    zstd = "zstd"
    none = "none"


def migrate(
    old: Annotated[
        str, typer.Argument(metavar="OLD", help="A path, URL or folder. Never altered.")
    ],
    new: Annotated[
        str | None, typer.Argument(metavar="[NEW]", help="By default beside OLD, as NAME.marz.")
    ] = None,
    source: options.Source = None,
    saved_with: options.SavedWith = None,
    source_for: options.SourceFor = None,
    fetch: options.Fetch = False,
    fetch_only: options.FetchOnly = None,
    libraries: options.Libraries = options.LibraryChoice.auto,
    build: Annotated[
        str | None,
        typer.Option(
            metavar="CALL",
            help="For a state dict: the call that makes its model, as 'm:Net(depth=50)'.",
        ),
    ] = None,
    examples: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A torch.save file or pickle of a list of {'args': ..., 'outputs': ...}.",
        ),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            metavar="SHAPE",
            help="Make a seeded example: 1,3,224,224, or ids=1,16:int:0..999 for a keyword of "
            "integers. Repeat it for each argument.",
        ),
    ] = None,
    path: Annotated[
        str | None,
        typer.Option(
            metavar="KEYS",
            help="For --input: where the model is in a checkpoint, as model or ema.module.",
        ),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(
            metavar="PYTHON",
            help="Run OLD with this old Python, and check that the archive agrees.",
        ),
    ] = None,
    reference_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long one run of --reference may take.")
    ] = 600,
    check: Annotated[
        bool | None,
        typer.Option(
            help="Check the outputs on the examples. On by default if the file is trusted."
        ),
    ] = None,
    trust: options.Trust = False,
    trust_digest: options.TrustDigests = None,
    hooks: options.HookFiles = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Write nothing.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Print the source's unified diff.")] = False,
    compression: Annotated[
        CompressionChoice,
        typer.Option(metavar="keep|zstd|none", help="'none' allows mmap and numpy.load."),
    ] = CompressionChoice.keep,
    base: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Store only the difference from this archive."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace NEW even if it is not an archive.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", parser=options.local_path, help="For a folder: where its archives go."
        ),
    ] = None,
    jobs: folders.Jobs = 1,
    html: folders.Html = None,
    storage_option: options.StorageOptions = None,
    destination_option: options.DestinationOptions = None,
    limit: options.LimitOptions = None,
    as_json: options.Json = False,
) -> None:
    """Turn an older file into an archive that runs on the installed libraries."""
    with outcome.errors_reported(as_json):
        options.load_hooks(hooks)
        access = options.access(storage_option, limit)
        arguments: dict[str, Any] = {
            "source": source,
            "saved_with": saved_with,
            "source_for": source_for,
            "libraries": libraries.value,
            "fetch": options.fetching(fetch, fetch_only),
            "build": build,
            "examples": _examples(examples, inputs, path, access["storage_options"]),
            "reference": reference,
            "reference_timeout": reference_timeout,
            "check": check,
            "trust": trust or trust_digest,
            "dry_run": dry_run,
            "compression": None if compression is CompressionChoice.none else compression.value,
            "base": base,
            **access,
        }
        if folders.is_collection(old) and (out or html or not marker_of(old)):
            from modelarchive.api.migrate import require_for_reference
            from modelarchive.batch.run import JOURNAL_NAME, Collection

            if new is not None or (out is None and not dry_run):
                raise ValueError(f"{old} is a folder. Say where its archives go with --out DIR.")
            if reference is not None:
                require_for_reference(arguments["examples"], arguments["trust"])
            out = None if dry_run else out
            journal = out and out / JOURNAL_NAME
            whole = Collection("migrate", Path(old), arguments, out, journal, hooks or [], jobs)
            folders.run(whole, html, as_json)
            return
        folders.refuse_for_a_file(out=out, html=html)
        arguments["destination_options"] = options.for_destination(destination_option, access)
        if new is not None and not (force or dry_run):
            from modelarchive.api.overwrites import Destination, require_replaceable

            # First, since no --force would help with this.
            Destination(new, arguments["destination_options"]).refuse(
                old, access["storage_options"]
            )
            require_replaceable(new, arguments["destination_options"])
        progress = outcome.shows_progress()
        # With --build the file's own code runs here, and what it prints is not the result.
        with redirect_stdout(sys.stderr):
            report = modelarchive.migrate(old, new, progress=progress, **arguments)
        outcome.finish(report, as_json, diff=diff)


def _examples(
    file: str | None, inputs: list[str] | None, path: str | None, storage_options: dict[str, Any]
) -> list[modelarchive.Example] | None:
    if path is not None and not inputs:
        raise ValueError("--path says which model --input is for. Give --input too.")
    examples = _read_examples(file, storage_options) if file else []
    if inputs:
        from modelarchive.cli.inputs import example_of

        examples.append(example_of(inputs, path or ""))
    return examples or None


def _read_examples(file: str, storage_options: dict[str, Any]) -> list[modelarchive.Example]:
    held = modelarchive.load(file, map_location="cpu", storage_options=storage_options)
    try:
        return [modelarchive.Example(**one) for one in (held if type(held) is list else [held])]
    except TypeError as error:
        raise ValueError(
            f"{shown(file)} must hold dictionaries of an Example's fields, as "
            f"[{{'args': (x,), 'outputs': y}}]: {error}"
        ) from None
