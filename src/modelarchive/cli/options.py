"""Arguments and options that several commands share."""

from __future__ import annotations

import json
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from modelarchive.limits import Limits
from modelarchive.util.urls import is_url, shown

File = Annotated[str, typer.Argument(metavar="FILE", help="A path or URL, in any known format.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, for a failure too.")]
Trust = Annotated[bool, typer.Option("--trust", help="Allow the file's code to run.")]
TrustDigests = Annotated[
    list[str] | None,
    typer.Option(
        "--trust-digest",
        metavar="DIGEST",
        help="Allow the code with this digest, which `audit` prints. Repeatable.",
    ),
]
Source = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH",
        help="A folder, file, wheel, sdist or zip with an older file's code. Repeatable.",
    ),
]
SavedWith = Annotated[
    list[str] | None,
    typer.Option(metavar="PIN", help="A release that wrote the file, as torch==1.1.0. Repeatable."),
]
SourceFor = Annotated[
    list[str] | None,
    typer.Option(metavar="PIN", help="A release that --source has been ported to. Repeatable."),
]


Fetch = Annotated[
    bool,
    typer.Option(
        "--fetch",
        help="Download and carry the releases of installed or well-known libraries that fit the "
        "file.",
    ),
]
FetchOnly = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Like --fetch, but only for this distribution. Repeatable."),
]


class LibraryChoice(str, Enum):
    auto = "auto"
    installed = "installed"
    archived = "archived"


Libraries = Annotated[
    LibraryChoice,
    typer.Option(
        metavar="auto|installed|archived",
        help="Whether a carried library runs from the archive or as installed.",
    ),
]
Bases = Annotated[
    list[str] | None,
    typer.Option(
        "--base",
        metavar="FILE",
        help="Where the file's base is, if it has moved. Repeat it for a chain.",
    ),
]
HookFiles = Annotated[
    list[Path] | None,
    typer.Option("--hooks", metavar="FILE", help="A Python file of your own hooks. Repeatable."),
]
StorageOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--storage-option",
        metavar="KEY=VALUE",
        help="An fsspec option for URLs, as anon=true. Repeatable.",
    ),
]
DestinationOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--destination-option",
        metavar="KEY=VALUE",
        help="For fsspec, where the output needs other options than the input. Repeatable.",
    ),
]
LimitOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--limit",
        metavar="NAME=N",
        help="Change a limit on input files, as expansion=20. Repeatable.",
    ),
]


def fetching(anything: bool, names: list[str] | None) -> bool | list[str]:
    if anything and names:
        raise ValueError("Give either --fetch or --fetch-only.")
    return names or anything


def load_hooks(files: Iterable[Path] | None) -> None:
    for file in files or ():
        from modelarchive.hooks.registry import load_hook_file

        load_hook_file(file)


def _pairs(texts: Iterable[str] | None, option: str) -> dict[str, Any]:
    pairs = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise ValueError(f"{option} takes KEY=VALUE, not {text!r}.")
        try:
            pairs[key] = json.loads(value)
        except ValueError:
            pairs[key] = value
    return pairs


def for_destination(given: list[str] | None, access: dict[str, Any]) -> dict[str, Any]:
    return _pairs(given, "--destination-option") if given else access["storage_options"]


def local_path(name: str) -> Path:
    """For an option that takes no URL. `Path` would make a folder of its scheme."""
    if is_url(name):
        raise typer.BadParameter(f"{shown(name)} is a URL, and this takes a local path.")
    return Path(name)


def access(storage_options: list[str] | None, limits: list[str] | None) -> dict[str, Any]:
    """The keyword arguments with which every verb reaches its file."""
    bounds, names = _pairs(limits, "--limit"), vars(Limits())
    if any(name not in names or type(bound) is not int for name, bound in bounds.items()):
        raise ValueError(f"--limit takes NAME=NUMBER, where NAME is one of {', '.join(names)}.")
    return {
        "storage_options": _pairs(storage_options, "--storage-option"),
        "limits": Limits(**bounds),
    }
