"""`modelarchive verify`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

import modelarchive
from modelarchive.cli import folders, options, outcome


def verify(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A path, a URL or a folder.")],
    trust: options.Trust = False,
    trust_digest: options.TrustDigests = None,
    source: options.Source = None,
    saved_with: options.SavedWith = None,
    source_for: options.SourceFor = None,
    fetch: options.Fetch = False,
    fetch_only: options.FetchOnly = None,
    libraries: options.Libraries = options.LibraryChoice.auto,
    base: options.Bases = None,
    hooks: options.HookFiles = None,
    jobs: folders.Jobs = 1,
    html: folders.Html = None,
    journal: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="For a folder: record the files that passed, and skip them next time.",
        ),
    ] = None,
    storage_option: options.StorageOptions = None,
    limit: options.LimitOptions = None,
    as_json: options.Json = False,
) -> None:
    """Check every byte of a file and, with trust, its recorded outputs."""
    with outcome.errors_reported(as_json):
        options.load_hooks(hooks)
        arguments: dict[str, Any] = {
            "trust": trust or trust_digest,
            "source": source,
            "saved_with": saved_with,
            "source_for": source_for,
            "libraries": libraries.value,
            "base": base,
            "fetch": options.fetching(fetch, fetch_only),
            **options.access(storage_option, limit),
        }
        if folders.is_collection(file):
            from modelarchive.batch.run import Collection

            if base:
                raise ValueError("--base is for one file. In a folder, each file finds its own.")
            whole = Collection("verify", Path(file), arguments, None, journal, hooks or [], jobs)
            folders.run(whole, html, as_json)
            return
        folders.refuse_for_a_file(html=html, journal=journal)
        report = modelarchive.verify(file, progress=outcome.shows_progress(), **arguments)
        outcome.finish(report, as_json)
