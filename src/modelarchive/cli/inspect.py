"""`modelarchive inspect`."""

from __future__ import annotations

from typing import Annotated

import typer

import modelarchive
from modelarchive.cli import options, outcome
from modelarchive.report.summary import summarise
from modelarchive.util.urls import shown


def inspect(
    file: options.File,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every tensor and module, however many.")
    ] = False,
    storage_option: options.StorageOptions = None,
    limit: options.LimitOptions = None,
    as_json: options.Json = False,
) -> None:
    """Show what a file holds. Runs none of it, and needs no torch.

    With --json, print its manifest.
    """
    with (
        outcome.errors_reported(as_json),
        modelarchive.open(file, **options.access(storage_option, limit)) as archive,
    ):
        if as_json:
            outcome.say_json(archive.manifest)
        else:
            outcome.say(summarise(shown(file), archive._shown(), everything))
