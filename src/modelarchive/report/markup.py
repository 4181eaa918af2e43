"""HTML for reports and archives, in notebooks and in a collection's page."""

from __future__ import annotations

import html
from collections.abc import Iterable
from typing import Any

from modelarchive.report.summary import change_line, facts, tensor_tree
from modelarchive.util.text import printable

# Colours are translucent or mid-toned, so that they suit light and dark themes alike.
STYLE = """
.marz code, .marz pre { font: 13px/1.45 ui-monospace, monospace; overflow-wrap: anywhere; }
.marz pre { background: #8881; padding: .6rem; overflow-x: auto; white-space: pre; }
.marz ul { margin: .2rem 0 .6rem; } .marz li { white-space: pre-wrap; overflow-wrap: anywhere; }
.marz th, .marz td { text-align: left; vertical-align: top; padding: .1rem .8rem .1rem 0; }
.marz ins, .marz del { text-decoration: none; }
.marz ins { background: #2a43; } .marz del { background: #d443; }
.marz .good { color: #2a8a48; } .marz .doubt { color: #b57400; } .marz .bad { color: #d44; }
"""


def escape(text: object) -> str:
    return html.escape(printable(str(text)))


def bullet_list(entries: Iterable[object]) -> str:
    return "<ul>" + "".join(f"<li>{escape(entry)}</li>" for entry in entries) + "</ul>"


def _diff(text: str) -> str:
    def marked(line: str) -> str:
        tag = "b" if line[:3] in ("+++", "---") else {"+": "ins", "-": "del"}.get(line[:1])
        return f"<{tag}>{escape(line)}</{tag}>" if tag else escape(line)

    return "<pre>" + "\n".join(map(marked, text.splitlines())) + "</pre>"


def report_body(report: dict[str, Any]) -> str:
    """The sections of a report, as `Report.to_dict` gives it."""
    sections = {
        "Problems": report.get("problems"),
        "Warnings": report.get("warnings"),
        "Changes": [change_line(**change) for change in report.get("changes", ())],
        "Notes": report.get("notes"),
    }
    parts = [f"<b>{title}</b>{bullet_list(found)}" for title, found in sections.items() if found]
    if report.get("diff"):
        parts.append(f"<b>Source</b>{_diff(report['diff'])}")
    if report.get("suggestions"):
        hooks = "\n\n".join(report["suggestions"])
        parts.append(f"<b>Hooks to fill in</b><pre>{escape(hooks)}</pre>")
    return "".join(parts)


def _styled(body: str) -> str:
    return f'<style>{STYLE}</style><div class="marz">{body}</div>'


def report_html(report: dict[str, Any]) -> str:
    outcome = '<b class="good">ok</b>' if report["ok"] else '<b class="bad">failed</b>'
    name = f"<code>{escape(report['path'])}</code>: " if report["path"] else ""
    outputs = "outputs verified" if report["verified"] else "outputs not verified"
    return _styled(f"<p>{name}{outcome}, {outputs}</p>{report_body(report)}")


def archive_html(name: str, manifest: dict[str, Any]) -> str:
    rows = "".join(f"<tr><th>{k}</th><td>{escape(text)}</td></tr>" for k, text in facts(manifest))
    tree = f"<pre>{escape(tensor_tree(manifest['tensors']))}</pre>" if manifest["tensors"] else ""
    return _styled(f"<p><code>{escape(name)}</code></p><table>{rows}</table>{tree}")
