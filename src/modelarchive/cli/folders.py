"""What `migrate` and `verify` share when they are given a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modelarchive.cli import outcome
from modelarchive.files.inputs import is_checkpoint

if TYPE_CHECKING:
    from modelarchive.batch.run import Collection

Jobs = Annotated[
    int,
    typer.Option(
        "--jobs", "-j", min=1, metavar="N", help="For a folder: how many files to work on at once."
    ),
]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", help="For a folder: write the summary as a page.")
]


def is_collection(name: str) -> bool:
    return os.path.isdir(name) and not is_checkpoint(name)


def run(collection: Collection, html: Path | None, as_json: bool) -> None:
    from modelarchive.api.pipeline import Knowledge
    from modelarchive.batch import page

    # A mistake in the options would otherwise fail every file in turn.
    keys = ("source", "saved_with", "source_for", "libraries", "fetch")
    Knowledge.parse(*(collection.arguments[key] for key in keys))
    if html is not None:
        page.require_replaceable(html)
    summary = collection.run(outcome.shows_progress(), html)
    if as_json:
        outcome.say_json(summary.to_dict())
    else:
        outcome.say(outcome.with_flags(str(summary)))
    if html is not None:
        try:
            page.write_page(summary, html)
        except outcome.EXPECTED_ERRORS as error:
            raise typer.Exit(outcome.report_error(error, as_json, summary.to_dict())) from None
    if not summary.ok:
        raise typer.Exit(outcome.FAILED)


def refuse_for_a_file(**given: object) -> None:
    for option, value in given.items():
        if value is not None:
            raise ValueError(f"--{option} is for a folder of files.")
