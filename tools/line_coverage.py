"""Runs pytest with the given arguments, and lists the lines of the source that never ran.

An adapter never runs in the pack's file: a copy of it runs from the archive. The lines that ran in
a copy are credited to the definition that it was copied from. They are matched by position, so they
can be off in a copy that a later hook has lengthened, or in one of a retired adapter.

Processes that the tests start are measured too, unless they are killed or use another environment.
"""

from __future__ import annotations

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
from collections import defaultdict
from pathlib import Path

import coverage

ROOT = Path(__file__).resolve().parents[1]
OUTPUT = ROOT / "build" / "coverage"
SETTINGS = OUTPUT / "settings.ini"
PACK = ROOT / "migrations" / "modelarchive_migrations"
COPIES = "/_adapters/builtin/"


def pytest_configure() -> None:
    """Measure the process that replays examples, which reads no `.pth` file and few variables."""
    from modelarchive.proof import isolation

    program = OUTPUT / f"child-{os.getpid()}.py"
    program.write_text(
        "import os, runpy, sys\n"
        f"sys.path.append({sysconfig.get_path('purelib')!r})\n"
        "import coverage\n"
        f"os.environ['COVERAGE_PROCESS_START'] = {str(SETTINGS)!r}\n"
        "coverage.process_startup()\n"
        f"runpy.run_path({str(isolation._SCRIPT)!r}, run_name='__main__')\n"
    )
    isolation._SCRIPT = program


def run_tests(arguments: list[str]) -> int:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir(parents=True)
    SETTINGS.write_text(
        "[run]\n"
        f"data_file = {OUTPUT / 'data'}\n"
        f"include = {ROOT / 'src'}/*, {PACK}/*, *{COPIES}*\n"
        "parallel = true\n"
        "patch = _exit\n"
        # Some tests read what a process prints.
        "disable_warnings = no-data-collected, trace-changed\n"
    )
    paths = filter(None, [str(ROOT / "tools"), os.environ.get("PYTHONPATH")])
    variables = {"COVERAGE_PROCESS_START": str(SETTINGS), "PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-m", "pytest", "-p", "line_coverage", *arguments]
    return subprocess.run(command, cwd=ROOT, env=os.environ | variables).returncode


def span_of(name: str, text: str) -> range:
    """The lines of a top-level function or class, without its decorators."""
    for node in reversed(ast.parse(text).body):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            return range(node.lineno, node.end_lineno + 1)
    return range(0)


def credit_adapters(data: coverage.CoverageData) -> None:
    from modelarchive.hooks.adapters.store import _present_text
    from modelarchive.hooks.registry import load_packs

    load_packs()
    ran: dict[str, set[int]] = defaultdict(set)
    for file in data.measured_files():
        if copy := Path(file).as_posix().partition(COPIES)[2]:
            origin = f"{PACK.name}/{copy}".removesuffix(".py").replace("/", ".")
            ran[origin].update(data.lines(file) or ())
    for origin, lines in ran.items():
        if text := _present_text(origin):
            module, _, name = origin.rpartition(".")
            file = Path(sys.modules[module].__file__).resolve()
            pairs = zip(span_of(name, text), span_of(name, file.read_text("utf-8")), strict=False)
            data.add_lines({str(file): [own for copied, own in pairs if copied in lines]})


def report() -> None:
    measured = coverage.Coverage(config_file=str(SETTINGS), data_suffix=False)
    measured.combine()
    credit_adapters(measured.get_data())
    measured.save()
    files = sorted(map(str, [*(ROOT / "src").rglob("*.py"), *PACK.rglob("*.py")]))
    with open(OUTPUT / "report.txt", "w") as page:
        measured.report(files, show_missing=True, skip_covered=True, precision=1, file=page)
    print((OUTPUT / "report.txt").read_text(), f"This is also in {OUTPUT / 'report.txt'}", sep="\n")


if __name__ == "__main__":
    status = run_tests(sys.argv[1:])
    report()
    sys.exit(status)
