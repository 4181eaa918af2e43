"""`modelarchive hooks`."""

from __future__ import annotations

from typing import Annotated

import typer

from modelarchive.cli import options, outcome
from modelarchive.util.text import counted, table


def hooks(
    text: Annotated[
        str, typer.Argument(metavar="[TEXT]", help="Only hooks with this in their id or target.")
    ] = "",
    hooks: options.HookFiles = None,
    as_json: options.Json = False,
) -> None:
    """List the registered hooks, and the releases that each applies to."""
    from modelarchive.hooks.registry import registered

    with outcome.errors_reported(as_json):
        options.load_hooks(hooks)
        rows = [
            {
                "id": hook.id,
                "revision": hook.revision,
                "pack": hook.pack,
                "kind": hook.kind,
                "target": hook.target,
                "saved_with": hook.boundary and str(hook.boundary),
                "summary": hook.summary,
            }
            for hook in registered()
            if text in hook.id or text in str(hook.target)
        ]
        if as_json:
            outcome.say_json(rows)
            return
        keys = ("target", "kind", "saved_with", "pack", "summary")
        cells = sorted(
            [str(row[key] or ("" if key == "summary" else "any")) for key in keys] for row in rows
        )
        outcome.say(table([[key.replace("_", " ").upper() for key in keys], *cells]))
        outcome.say(counted(len(rows), "hook"))
