"""`modelarchive audit`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from modelarchive.cli import options, outcome
from modelarchive.util.text import counted, one_line
from modelarchive.util.urls import shown

_CAVEAT = (
    "This lists what a file names. It cannot tell whether that is safe: source can import and run "
    "anything, and only reading it shows what it does."
)


def audit(
    file: options.File,
    source: options.Source = None,
    saved_with: options.SavedWith = None,
    source_for: options.SourceFor = None,
    fetch: options.Fetch = False,
    fetch_only: options.FetchOnly = None,
    build: Annotated[
        str | None, typer.Option(metavar="CALL", help="As it will be given to `migrate`.")
    ] = None,
    hooks: options.HookFiles = None,
    storage_option: options.StorageOptions = None,
    limit: options.LimitOptions = None,
    as_json: options.Json = False,
) -> None:
    """Show what loading a file would run, and the digest to pass as trust. Runs none of it."""
    from modelarchive.api.audit import audit_file
    from modelarchive.api.pipeline import Knowledge

    with outcome.errors_reported(as_json):
        options.load_hooks(hooks)
        allowed = options.fetching(fetch, fetch_only)
        known = Knowledge.parse(source, saved_with, source_for, fetch=allowed)
        found = audit_file(file, known, build, **options.access(storage_option, limit))
        if as_json:
            outcome.say_json(found)
        else:
            outcome.say(_as_text(shown(file), found))


def _as_text(file: str, found: dict[str, Any]) -> str:
    modules = []
    for module in found["modules"]:
        vetted = ", identical to a pack's adapter" * module["vetted"]
        modules.append(f"{_quoted(module['path'])} ({counted(module['lines'], 'line')}){vetted}")
        if module["imports"]:
            modules.append("  imports " + ", ".join(module["imports"]))
        if module["has_original"]:
            modules.append(
                "  hooks changed it, and its original text may run too: read that with --original"
            )
    sections = {
        "Needs trust for": found["needs_trust_for"],
        "Source (read it with `modelarchive show`)": modules,
        "Data files": list(map(_quoted, found["files"])),
        "Classes and functions in the graph": list(map(_quoted, found["callables"])),
        "Its examples call": found["example_calls"],
        "Problems": found["problems"],
        "Warnings": found["warnings"],
    }
    lines = [f"{one_line(file)} {'needs' if found['needs_trust'] else 'loads without'} trust."]
    for title, entries in sections.items():
        if entries:
            lines += ["", f"{title}:", *(f"  {one_line(entry)}" for entry in entries)]
    return "\n".join([*lines, "", f"code_digest: {found['code_digest']}", _CAVEAT])


def _quoted(name: str) -> str:
    """A name with spaces could pass for one of our remarks."""
    return repr(name) if " " in name else name
