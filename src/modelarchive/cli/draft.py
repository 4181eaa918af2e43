"""`modelarchive draft`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from modelarchive.cli import options, outcome
from modelarchive.util.text import counted

_RELEASE = "A folder, wheel, sdist, pin as timm==0.6.13, or an installed library's name."


def draft(
    old: Annotated[str, typer.Argument(metavar="OLD", help=_RELEASE)],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The later release, in any such form.")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            parser=options.local_path,
            help="Where to write. By default it is printed.",
        ),
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--for", metavar="FILE", help="Only what this model reaches. Repeatable."),
    ] = None,
    source: options.Source = None,
    hooks: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Only what this pack lacks; exit with 1 if anything. Repeatable."
        ),
    ] = None,
    saved_with: Annotated[
        str | None,
        typer.Option(metavar="BOUNDARY", help="As 'acme<2', if NEW does not say its version."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace --out if it exists.")] = False,
    storage_option: options.StorageOptions = None,
    limit: options.LimitOptions = None,
    as_json: options.Json = False,
) -> None:
    """Draft the hooks from one release of a library to another. Runs neither."""
    with outcome.errors_reported(as_json):
        from modelarchive.api import draft as drafting
        from modelarchive.api.pipeline import Knowledge
        from modelarchive.files.outputs import to_path

        if out is not None and out.exists():
            if any(each.exists() and out.samefile(each) for each in hooks or ()):
                raise ValueError(f"{out} is the pack itself. Give --out another name.")
            if not force:
                raise ValueError(
                    f"{out} exists, and may hold your edits. Pass --force to replace it."
                )
        options.load_hooks(hooks)
        found = drafting.draft(
            old,
            new,
            saved_with=saved_with,
            models=models or (),
            known=Knowledge.parse(source, None, None, progress=outcome.shows_progress()),
            only_lacking=bool(hooks),
            **options.access(storage_option, limit),
        )
        if out is not None:
            with to_path(str(out), overwrite=force) as write:
                write(found.text.encode())
        if as_json:
            outcome.say_json(vars(found))
        else:
            if out is None:
                outcome.say(found.text.removesuffix("\n"))
            summary = (
                f"{'The pack lacks' if hooks else 'Drafted'} "
                f"renames for {counted(len(found.moved), 'module')} "
                f"and hooks for {counted(len(found.mended), 'definition')}. "
                f"Left to check: {counted(len(found.open), 'change')}."
            )
            outcome.say("\n".join([*found.notes, summary]), error=out is None)
        if hooks and found:
            raise typer.Exit(outcome.FAILED)
