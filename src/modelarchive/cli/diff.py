"""`modelarchive diff`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from modelarchive.cli import options, outcome
from modelarchive.util.text import one_line


def diff(
    first: Annotated[str, typer.Argument(metavar="A", help="A path or URL.")],
    second: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    base: options.Bases = None,
    storage_option: options.StorageOptions = None,
    limit: options.LimitOptions = None,
    as_json: options.Json = False,
) -> None:
    """Show how two files differ in source, tensors and versions. Exits with 1 if they do."""
    from modelarchive.api.compare import compare_files

    with outcome.errors_reported(as_json):
        found = compare_files(first, second, base=base, **options.access(storage_option, limit))
        outcome.say_json(found) if as_json else outcome.say(_as_text(found))
    if not found["same"]:
        raise typer.Exit(outcome.FAILED)


def _as_text(found: dict[str, Any]) -> str:
    lines = []
    for title in ("versions", "metadata"):
        if found[title]:
            lines.append(f"{title.capitalize()}:")
            lines += [f"  {key}: {old} -> {new}" for key, (old, new) in found[title].items()]
    if found["tensors"]:
        lines += ["Tensors:", *(f"  {name}: {how}" for name, how in found["tensors"].items())]
    if found["other_values_differ"]:
        lines.append("The objects differ in their structure or in values that are not tensors.")
    lines = list(map(one_line, lines))
    if found["source"]:
        lines += ["Source:", found["source"].replace("\r\n", "\n").removesuffix("\n")]
    return "\n".join(lines) or "No differences."
