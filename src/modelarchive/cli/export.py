"""`modelarchive export`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from modelarchive.cli import options, outcome


def export(
    file: options.File,
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="A new or empty folder: a path or URL.")
    ],
    source: options.Source = None,
    saved_with: options.SavedWith = None,
    source_for: options.SourceFor = None,
    fetch: options.Fetch = False,
    fetch_only: options.FetchOnly = None,
    base: options.Bases = None,
    trust: options.Trust = False,
    trust_digest: options.TrustDigests = None,
    hooks: options.HookFiles = None,
    storage_option: options.StorageOptions = None,
    destination_option: options.DestinationOptions = None,
    limit: options.LimitOptions = None,
    as_json: options.Json = False,
) -> None:
    """Write the weights, source and requirements.txt, and what from_pretrained needs."""
    with outcome.errors_reported(as_json):
        from modelarchive.api.export import export_file
        from modelarchive.api.pipeline import Knowledge

        options.load_hooks(hooks)
        allowed = options.fetching(fetch, fetch_only)
        known = Knowledge.parse(source, saved_with, source_for, fetch=allowed)
        access = options.access(storage_option, limit) | {"base": base}
        destination = options.for_destination(destination_option, access)
        progress, trusted = outcome.shows_progress(), trust or trust_digest
        # With --trust the file's own code may run here, and what it prints is not the result.
        with redirect_stdout(sys.stderr):
            report = export_file(file, folder, destination, known, progress, trusted, **access)
        outcome.finish(report, as_json)
