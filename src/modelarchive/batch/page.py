"""A collection's summary as one HTML page that needs nothing else."""

from __future__ import annotations

import os
from pathlib import Path

from modelarchive.batch.results import Cause, Result, Summary, details
from modelarchive.files.outputs import open_output
from modelarchive.report.markup import STYLE, bullet_list, escape, report_body
from modelarchive.util.text import byte_size, counted

_NOUNS = {"migrate": "Migration", "verify": "Verification"}
_PAGE_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.5rem; overflow-wrap: anywhere; }
h2 { font-size: 1.15rem; margin-top: 2rem; }
h3 { font-size: 1rem; margin: 0; }
.figures { display: flex; flex-wrap: wrap; gap: .75rem; }
.figures div, section { border: 1px solid #8885; border-radius: 6px; padding: .6rem 1rem; }
.figures b { display: block; font-size: 1.5rem; }
section { margin: .75rem 0; border-left: 4px solid #d44; }
.row { display: grid; grid-template-columns: minmax(0, 1fr) 11rem 5.5rem 5.5rem; gap: .5rem;
  padding: .35rem 0; border-top: 1px solid #8883; }
.row > :nth-child(n + 3) { text-align: right; font-variant-numeric: tabular-nums; }
summary.row { cursor: pointer; }
summary.row code::before { content: "\\25B8  "; }
details[open] > summary.row code::before { content: "\\25BE  "; }
details > div { margin: 0 0 1rem 1.2rem; }
@media (max-width: 40rem) { .row { grid-template-columns: 1fr auto auto; }
  .row > :first-child { grid-column: 1 / -1; } }
"""
#: A page is known again by this, so it must stay as every release has written it.
_START = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
    "style-src 'unsafe-inline'\"><title>"
)


def require_replaceable(path: Path) -> None:
    """A page replaces only an earlier page or an empty file."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give --html the name of a file.")
    if path.is_file():
        starts = [f"{_START}{noun} of ".encode() for noun in _NOUNS.values()]
        with path.open("rb") as file:
            head = file.read(max(map(len, starts)))
        if head and not head.startswith(tuple(starts)):
            raise ValueError(
                f"{path} exists, and is not a page that modelarchive wrote. "
                "Give --html another name."
            )


def write_page(summary: Summary, path: Path) -> None:
    require_replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_output(path, overwrite=os.path.lexists(path)) as write:
        # A file's name need not be Unicode.
        write(_as_page(summary).encode("utf-8", "backslashreplace"))


def _as_page(summary: Summary) -> str:
    title = f"{_NOUNS[summary.verb]} of {summary.folder}"
    counts = summary.counts()
    labels = {
        "ok": "ok",
        "verified": "with outputs verified",
        "with_warnings": "with warnings",
        "failed": "failed",
        "skipped": "not models",
    }
    figures = "".join(f"<div><b>{counts[key]:,}</b>{label}</div>" for key, label in labels.items())
    body = [f"<h1>{escape(title)}</h1>", f'<div class="figures">{figures}</div>']
    if sizes := summary.sizes():
        body.append(f"<p>{sizes}.</p>")
    if causes := summary.causes():
        body += ["<h2>Failures, by cause</h2>", *map(_cause, causes)]
    if needed := summary.needed():
        entries = (f"{base}: {', '.join(files)}" for base, files in needed.items())
        body.append(f"<h2>Keep these, since other files need them</h2>{bullet_list(entries)}")
    if done := summary.having("ok"):
        heading = _cells("<b>File</b>", "<b>Outputs</b>", "<b>Size</b>", "<b>Archive</b>")
        body += ["<h2>Files that are ok</h2>", f'<div class="row">{heading}</div>']
        body += map(_file, done)
    if skipped := summary.having("skipped"):
        names = bullet_list(result.file for result in skipped)
        body.append(f"<h2>Not models</h2><details><summary>Show them</summary>{names}</details>")
    if summary.notes:
        body.append(f"<h2>Notes</h2>{bullet_list(summary.notes)}")
    return (
        f"{_START}{escape(title)}</title><style>{STYLE}{_PAGE_STYLE}</style>"
        f'<body class="marz">{"".join(body)}</body></html>\n'
    )


def _cells(*cells: str) -> str:
    return "".join(f"<span>{cell}</span>" for cell in cells)


def _cause(cause: Cause) -> str:
    files = "".join(
        f"<li><code>{escape(result.file)}</code>{bullet_list(details(result))}</li>"
        for result in cause.results
    )
    remedy = f"<p><b>To do:</b> {escape(cause.remedy)}</p>" if cause.remedy else ""
    heading = f"{escape(cause.title)} ({counted(len(cause.results), 'file')})"
    return f"<section><h3>{heading}</h3>{remedy}<ul>{files}</ul></section>"


def _file(result: Result) -> str:
    warnings = len(result.report.get("warnings", ()))
    outputs = '<span class="good">verified</span>' if result.report.get("verified") else ""
    if warnings:
        outputs += f' <span class="doubt">{counted(warnings, "warning")}</span>'
    row = _cells(
        f"<code>{escape(result.file)}</code>",
        outputs or "not verified",
        byte_size(result.size),
        "" if result.archive_size is None else byte_size(result.archive_size),
    )
    written = f"<p>Written as <code>{escape(result.archive)}</code>.</p>" if result.archive else ""
    body = written + report_body(result.report) or "<p>Nothing to report.</p>"
    return f'<details><summary class="row">{row}</summary><div>{body}</div></details>'
