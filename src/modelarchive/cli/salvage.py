"""`modelarchive salvage`."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Annotated

import typer

from modelarchive.cli import options, outcome


def salvage(
    copies: Annotated[
        list[str],
        typer.Argument(metavar="COPY...", help="One or more damaged copies of the same archive."),
    ],
    out: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A new file. By default NAME.salvaged.marz."),
    ] = None,
    storage_option: options.StorageOptions = None,
    destination_option: options.DestinationOptions = None,
    limit: options.LimitOptions = None,
    as_json: options.Json = False,
) -> None:
    """Recover what is intact in a damaged archive, and list what is lost.

    The copies are never altered. Exits with 1 if anything is lost.
    """
    from modelarchive.api.arguments import named
    from modelarchive.api.destination import SUFFIX, renamed
    from modelarchive.container import recovery
    from modelarchive.files.inputs import open_input

    with outcome.errors_reported(as_json), ExitStack() as opened:
        access = options.access(storage_option, limit)
        out = out or renamed(
            copies[0],
            lambda name: f"{name.removesuffix(SUFFIX)}.salvaged{SUFFIX}",
            "Say where to write with --out FILE.",
        )
        report = recovery.salvage(
            [opened.enter_context(open_input(copy, **access)) for copy in copies],
            out,
            storage_options=options.for_destination(destination_option, access),
            progress=outcome.shows_progress(),
        )
        report.path = named(out)
        outcome.finish(report, as_json)
