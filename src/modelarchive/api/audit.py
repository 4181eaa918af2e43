"""What loading a file would run, found without running it."""

from __future__ import annotations

from typing import Any

from modelarchive.api import pipeline
from modelarchive.api.pipeline import Knowledge
from modelarchive.contents import Contents, SourceModule
from modelarchive.errors import MigrationError
from modelarchive.files.inputs import File, open_input
from modelarchive.graph.nodes import expect_items
from modelarchive.graph.walk import globals_in
from modelarchive.hooks.engine import is_pack_adapter
from modelarchive.report import Report
from modelarchive.restore.stock import use_stock_code
from modelarchive.restore.trust import code_digest, untrusted_uses, vetted_codebases
from modelarchive.syntax.imports import imports_of
from modelarchive.syntax.parse import parse, split_lines


def audit_file(file: File, known: Knowledge, build: str | None, **access: Any) -> dict[str, Any]:
    """The findings as JSON values. They describe the file after its hooks, as it would load."""
    problems, report = [], Report()
    with open_input(file, **access) as input:
        contents = pipeline.read(input, known, Report(), build)
        digest = code_digest(contents)
        # A later hook or pin migrates again from the originals, under the same digest.
        with_originals = {module for module in contents.modules() if module.original is not None}
        originals = filter(None, [contents.original_graph])
        callables = {str(node.name) for graph in originals for node in globals_in(graph)}
        unchanged: list[str] = []
        try:
            unchanged = pipeline.update(
                contents, known, report, keep_original=False
            ).libraries.unchanged
        except MigrationError as error:
            problems = error.problems or [error.summary]
    vetted = vetted_codebases(contents, is_pack_adapter)
    callables |= {str(node.name) for graph in contents.graphs() for node in globals_in(graph)}
    codebases = contents.codebases.items()
    findings = {
        "code_digest": digest,
        "modules": [
            {
                "name": name,
                "path": f"{folder}/{module.path}",
                "lines": len(split_lines(module.text)),
                "vetted": name in vetted[folder].modules,
                "imports": _imports(module),
                "has_original": module in with_originals,
            }
            for folder, code in codebases
            for name, module in sorted(code.modules.items())
        ],
        "files": [f"{folder}/{path}" for folder, code in codebases for path in sorted(code.files)],
        "callables": sorted(callables),
        "example_calls": _example_calls(contents),
        "problems": problems,
        "warnings": report.warnings,
    }
    # Last, since it takes out of the contents what runs only with trust.
    use_stock_code(contents, unchanged)
    uses = untrusted_uses([contents.graph], vetted) + [f"build={build!r}"] * (build is not None)
    return {"needs_trust": bool(uses), "needs_trust_for": uses, **findings}


def _imports(module: SourceModule) -> list[str]:
    try:
        tree = parse(module.text)
    except SyntaxError:
        return ["(unknown: it does not parse)"]
    return sorted({found.module for found in imports_of(tree, module.package)})


def _example_calls(contents: Contents) -> list[str]:
    records = expect_items(contents.examples.root) if contents.examples else []
    paths = [expect_items(record.get("path", ())) for record in records if type(record) is dict]
    return sorted({".".join(map(str, path)) or "the saved object" for path in paths})
