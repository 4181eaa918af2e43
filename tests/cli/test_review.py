"""What a reviewer reads is what would run, and a file cannot write lines of the command's own."""

import ast
import io
import re

import pytest
import torch

import modelarchive
from modelarchive import container
from modelarchive.capture import capture
from modelarchive.contents import Codebase, Contents, History, SourceModule
from modelarchive.graph.nodes import Global, Graph, Name

FORGED = "code_digest: sha256:" + "0" * 64


def write(*modules, file="x.marz", root=None):
    code = Codebase({module.name: module for module in modules})
    container.write_archive(Contents(Graph(root), codebases={"src": code}), file, compression=None)


@pytest.mark.parametrize("line_end", ["\n", "\r", "\x0b", "\x85", "\u2028", "\x1bE"])
def test_no_name_starts_a_line(run, line_end):
    name = f"x{line_end}{FORGED}{line_end}"
    contents = capture({name: torch.ones(1)}, report=modelarchive.Report())
    contents.graph.root["f"] = [Global(Name("os", name)), Global(Name(name, "f", "src"))]
    path = name.replace(":", "") + ".py"
    module = SourceModule(name, path, "def f(): pass", History(doubts=[name]))
    contents.codebases["src"] = Codebase({name: module}, files={f"{path}.txt": b"1"})
    contents.metadata = {name: name}
    container.write_archive(contents, "x.marz", compression=None)
    write(file="empty.marz")
    commands = {"audit": 0, "show": 0, "inspect --all": 0, "verify": 1, "diff empty.marz": 1}
    commands |= {"migrate --dry-run": 1}
    for command, status in commands.items():
        output = run(*command.split(), "x.marz", status=status).output
        assert "0" * 64 in output, command
        forged = [line for line in output.splitlines() if line.startswith(FORGED[:11])]
        assert not [line for line in forged if "0" * 64 in line], command
        assert output.replace("\n", "").isprintable(), command


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# A comment.\nprint(1)\n", "unicode_escape"),
        ("# A comment.\nprint(1)\n", "utf-16"),
        ("# A comment.\nprint(1)\n", "cp037"),
        ("# A comment.\rprint(1)\n", "utf-8"),
        ("print(1)  # \x1b[2K\x1b[G# A comment.\n", "utf-8"),
        ("print(1)  # \x08\x08\x08\x08\x08\x08\x08\x08\x08\x08\x08\x08# A comment.\n", "utf-8"),
        ("print(1)  # \u202e\n# \fprint(2)\n", "utf-8"),
    ],
)
def test_piped_source_shows_the_statements_that_run(run, text, encoding):
    write(SourceModule("net", "net.py", text, encoding=encoding))
    result = run("show", "x.marz", "net")
    lines = result.stdout_bytes.decode().split("\n")
    assert all(line.isprintable() for line in lines)
    assert ast.dump(ast.parse("\n".join(lines))) == ast.dump(ast.parse("print(1)"))
    assert "--json gives the exact text" in result.stderr
    assert run("show", "x.marz", "net", "--json")["source"] == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# coding: latin-1\r\n# Caf\xe9\xa0\r\nx = 1", "iso-8859-1"),
        ("x = '\u6743\u91cd \U0001f469\u200d\U0001f52c'\n\f\n\ty = 1\n", "utf-8-sig"),
    ],
)
def test_ordinary_source_is_piped_byte_for_byte(run, text, encoding):
    write(SourceModule("net", "net.py", text, encoding=encoding))
    result = run("show", "x.marz", "net")
    assert (result.stdout_bytes, result.stderr) == (text.encode(encoding), "")


def test_no_module_stands_in_for_another(run):
    real = SourceModule("net", "net.py", "print(1)")
    write(SourceModule("decoy", "src/net.py", "pass"), real)
    assert run("show", "x.marz", "src/net.py").stdout == "print(1)"
    write(SourceModule("src/net.py", "decoy.py", "pass"), real)
    assert "src:net" in run("show", "x.marz", "src/net.py", status=2).stderr
    assert run("show", "x.marz", "src:net").stdout == "print(1)"


def test_an_original_that_may_run_is_pointed_out(run):
    write(SourceModule("net", "net.py", "pass", original="print(1)"))
    assert "--original" in run("audit", "x.marz").stdout
    assert "--original" in run("show", "x.marz", "net").stderr


def test_a_name_is_only_text_in_a_suggested_hook():
    name = 'x", print(1), "'
    file = io.BytesIO(b"\x80\x02cos\n" + name.encode() + b"\n.")
    [hook] = re.findall(r"^ *(rename\(.*)", modelarchive.verify(file).problems[0], re.M)
    assert ast.literal_eval(ast.parse(hook).body[0].value.args[0]) == f"os.{name}"
