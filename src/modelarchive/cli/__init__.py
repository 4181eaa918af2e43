"""The `modelarchive` command. Each subcommand is one module."""

from __future__ import annotations

from typing import Annotated

import typer

from modelarchive.cli import (
    audit,
    diff,
    draft,
    export,
    hooks,
    inspect,
    migrate,
    salvage,
    show,
    verify,
)
from modelarchive.cli.outcome import EXIT_CODES_HELP, say
from modelarchive.cli.process import Commands, owning_the_process
from modelarchive.version import __version__

app = typer.Typer(
    name="modelarchive",
    cls=Commands,
    help="Keep PyTorch models for the long term: the same outputs, years later, without the repo.",
    epilog=EXIT_CODES_HELP,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    inspect.inspect,
    verify.verify,
    migrate.migrate,
    audit.audit,
    show.show,
    diff.diff,
    export.export,
    salvage.salvage,
    hooks.hooks,
    draft.draft,
):
    app.command(epilog=EXIT_CODES_HELP)(command)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"modelarchive {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main() -> None:
    with owning_the_process():
        app(prog_name="modelarchive")
