"""`modelarchive show`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from modelarchive.cli import options, outcome, stdout
from modelarchive.cli.listing import faithful_bytes, with_plain_line_ends
from modelarchive.contents import MAIN_CODEBASE, Contents, SourceModule
from modelarchive.util.text import closest, one_line, printable

_ESCAPED = (
    "note: The file's own bytes would not show its lines as Python reads them, so this is UTF-8 "
    "with control characters escaped. --json gives the exact text."
)
_HAS_ORIGINAL = (
    "note: A later migration can go back to this module's original text. Read that too, with "
    "--original, before you trust the file."
)


def show(
    file: options.File,
    module: Annotated[
        str | None,
        typer.Argument(metavar="[MODULE]", help="Its name or path. Without it, all are listed."),
    ] = None,
    original: Annotated[
        bool, typer.Option("--original", help="The text before any hook changed it.")
    ] = False,
    storage_option: options.StorageOptions = None,
    limit: options.LimitOptions = None,
    as_json: options.Json = False,
) -> None:
    """Print an archived module's source."""
    from modelarchive.api import pipeline
    from modelarchive.files.inputs import open_input
    from modelarchive.report import Report

    with outcome.errors_reported(as_json):
        with open_input(file, **options.access(storage_option, limit)) as input:
            contents = pipeline.read(input, pipeline.Knowledge(), Report())
        modules = contents.modules_by_name()
        if module is None and as_json:
            outcome.say_json(list(modules))
        elif module is None:
            outcome.say("\n".join(map(one_line, modules)))
        else:
            _print(_choose(contents, module, input.name), original, as_json)


def _choose(contents: Contents, spelling: str, file: str) -> SourceModule:
    places = [
        (folder, name, module)
        for folder, code in contents.codebases.items()
        for name, module in code.modules.items()
    ]
    meant = [
        module
        for folder, name, module in places
        if spelling in (f"{folder}/{module.path}", f"{folder}:{name}")
        or (folder, name) == (MAIN_CODEBASE, spelling)
    ]
    # A file chooses its names, and could offer a harmless module under another's path.
    if len(meant) > 1:
        names = [f"{folder}:{name}" for folder, name, module in places if module in meant]
        raise ValueError(f"In {file}, {spelling!r} could be any of {names}. Show each of them.")
    meant = meant or [module for _, _, module in places if module.path == spelling]
    if not meant:
        advice = closest(spelling, contents.modules_by_name()) or " Leave out MODULE to list them."
        raise ValueError(f"{file} has no module {spelling!r}.{advice}")
    return meant[0]


def _print(module: SourceModule, original: bool, as_json: bool) -> None:
    text = module.original if original and module.original is not None else module.text
    has_original = module.original is not None
    if as_json:
        named = {"module": module.name, "path": module.path}
        outcome.say_json({**named, "source": text, "has_original": has_original})
        return
    if sys.stdout.isatty():
        outcome.say(with_plain_line_ends(text).removesuffix("\n"))
    elif (data := faithful_bytes(module, text)) is not None:
        stdout.write(sys.stdout.buffer, data)
    else:
        stdout.write(sys.stdout.buffer, printable(with_plain_line_ends(text)).encode())
        outcome.say(_ESCAPED, error=True)
    if has_original and not original:
        outcome.say(_HAS_ORIGINAL, error=True)
