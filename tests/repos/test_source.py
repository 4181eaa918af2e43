"""Where a class's source comes from, and what is taken of it."""

import json
import sys

import pytest
import torch

import modelarchive
from modelarchive.graph.nodes import Name
from modelarchive.report import Report
from support.formats import contents_of, quoting, value_of
from support.repos import CORPUS, write_files

NET = "class Net(nn.Module):\n    def forward(self, x):\n        return x * 2\n"
MODULE = "from torch import nn\n\n\n" + NET


def modules_of(data, **hints):
    contents, report = contents_of(data, **hints)
    return {module.name: module for module in contents.modules()}, report


def run(data, report=None, **hints):
    return value_of(data, report, **hints).forward(torch.tensor(3.0)).item()


@pytest.mark.parametrize("given", ["", "models", "models/net.py", ".."])
def test_any_path_that_leads_to_the_module(tmp_path, given):
    root = write_files(tmp_path / "repo", {"models/net.py": MODULE, "other/net.py": "1 / 0"})
    assert run(quoting("models.net"), source=root / given) == 6


def test_a_file_that_was_renamed(tmp_path):
    write_files(tmp_path, {"final.py": MODULE})
    assert run(quoting("net"), source=tmp_path / "final.py") == 6
    assert contents_of(quoting("net"), source=tmp_path)[0].graph.root.maker_name.codebase is None


def test_namesakes_are_told_apart_by_the_quote_or_refused(tmp_path):
    write_files(tmp_path, {"a/net.py": MODULE.replace("2", "5"), "b/net.py": MODULE})
    report = Report()
    assert run(quoting("net", NET), report, source=tmp_path) == 6
    assert not report.warnings
    with pytest.raises(modelarchive.MigrationError, match=r"(?s)a.net\.py.*b.net\.py"):
        contents_of(quoting("net"), source=tmp_path)
    assert run(quoting("net"), source=[tmp_path, tmp_path / "a/net.py"]) == 15


def test_a_folder_that_the_code_put_on_sys_path(tmp_path):
    net = "import sys\nsys.path.append('lib')\nfrom gains import GAIN\n" + MODULE.replace(
        "2", "GAIN"
    )
    write_files(tmp_path, {"net.py": net, "lib/gains.py": "GAIN = 4"})
    assert run(quoting("net"), source=tmp_path) == 12


def test_folders_and_files_that_share_a_name_with_a_library(tmp_path):
    net = "import json, rich\n" + MODULE.replace("2", "json.loads('2') * len([rich.print])")
    write_files(
        tmp_path, {"pkg/__init__.py": "", "pkg/net.py": net, "pkg/json.py": "", "rich/a": ""}
    )
    contents, _ = contents_of(quoting("pkg.net"), source=[tmp_path, tmp_path / "pkg"])
    assert {module.name for module in contents.modules()} == {"pkg", "pkg.net"}
    assert contents.requirements["rich"] == ("rich",)


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + (MODULE + "# é\n").encode(),
        MODULE.replace("\n", "\r\n").encode(),
        MODULE.replace("\n", "\r").encode(),
        MODULE.replace("    ", "\t").rstrip().encode(),
        ("# coding: latin-1\n" + MODULE + "NAME = 'é'\n").encode("latin-1"),
        (MODULE + "# 模型\n").encode("gbk"),
    ],
    ids=["bom", "crlf", "cr", "tabs", "latin-1", "undeclared-gbk"],
)
def test_source_keeps_its_bytes(tmp_path, data):
    (tmp_path / "net.py").write_bytes(data)
    modules, report = modules_of(quoting("net", NET), source=tmp_path)
    assert modules["net"].encode(modules["net"].text) == data
    assert not report.warnings
    assert run(quoting("net"), source=tmp_path) == 6


def test_what_only_training_imports_is_not_needed(tmp_path):
    net = f"""\
import visdom
import absent_plots as plots
from data import load
{MODULE}
    def show(self):
        plots.show(self)

def train():
    visdom.Visdom(load())
"""
    write_files(tmp_path, {"net.py": net, "data.py": "import lmdb\nDB = lmdb.open('x')\nload = 1"})
    contents, _ = contents_of(quoting("net"), source=tmp_path)
    assert contents.codebases["src"].optional == {"absent_plots"}
    assert run(quoting("net"), source=tmp_path) == 6


def test_what_fills_a_registry_is_kept(tmp_path):
    files = {
        "table.py": "ACTS = {}\ndef register(f):\n    ACTS[f.__name__] = f\n    return f\n",
        "acts.py": "from table import register\n@register\ndef triple(x):\n    return 3 * x\n",
        "net.py": "import acts, table\n" + MODULE.replace("x * 2", "table.ACTS['triple'](x)"),
    }
    assert run(quoting("net"), source=write_files(tmp_path, files)) == 9


def test_data_files_and_bases(tmp_path):
    base = """
    import os
    import torch.nn as layers
    HERE = os.path.dirname(__file__)
    with open(os.path.join(HERE, "..", "tables", "gain_%d.txt" % 1)) as file:
        GAIN = int(file.read())
    class Base(layers.Module): pass
    """
    files = {
        "pkg/__init__.py": "from .base import Base, GAIN",
        "pkg/base.py": base,
        "net.py": "from pkg import *\n" + NET.replace("nn.Module", "Base").replace("2", "GAIN"),
        "tables/gain_1.txt": "7",
        "tables/log.txt": "",
    }
    contents, _ = contents_of(quoting("net"), source=write_files(tmp_path, files))
    assert contents.codebases["src"].files == {"tables/gain_1.txt": b"7"}
    assert contents.classes == {
        Name("net", "Net", "src"): (Name("pkg.base", "Base", "src"),),
        Name("pkg.base", "Base", "src"): (Name("torch.nn", "Module"),),
    }
    assert run(quoting("net"), source=tmp_path) == 21


PYTHON_2 = """\
import helper, visdom
from torch import nn
class Net(nn.Module):
\tdef forward(self, x, (a, b)=(1, 2)):
                print "x is", `x`, 0777, 10L, ur"a"
\t\ttry:
\t\t\tprint >>x, 1
\t\texcept ValueError, error:
\t\t\traise TypeError, "no"
\t\treturn helper.f(x.cuda(async=True)) <> [y for y in 1, 2]
"""


def test_python_2_source_is_followed_and_kept_as_it_is(tmp_path):
    files = {"p/__init__.py": "", "p/helper.py": "def f(x): return x / 2\n", "helper.py": ""}
    write_files(tmp_path, files).joinpath("p/net.py").write_text(PYTHON_2)
    modules, _ = modules_of(quoting("p.net"), source=tmp_path)
    assert set(modules) == {"p", "p.net", "p.helper"}
    assert modules["p.net"].text == PYTHON_2.replace(", visdom", "")
    assert modules["p.net"].history.written_for["python"].version == "2.7"


def test_source_that_only_python_3_accepts_was_ported(tmp_path):
    (tmp_path / "pooling.py").write_text(
        (CORPUS / "torch1.0-py2-division/src/pooling.py").read_text() + "\nNAME = f'{1}'\n"
    )
    modules, report = modules_of(CORPUS / "torch1.0-py2-division/model.pt", source=tmp_path)
    assert not modules["pooling"].history.written_for["python"].precedes("3")
    assert any("only Python 3 accepts" in note for note in report.notes)


def test_source_that_differs_from_the_quote_may_have_been_ported(tmp_path):
    write_files(tmp_path, {"net.py": MODULE.replace("x * 2", "x + x")})
    assert "source_for=" in contents_of(quoting("net", NET), source=tmp_path)[1].warnings[0]
    modules, report = modules_of(quoting("net", NET), source=tmp_path, source_for="torch==2.0")
    assert modules["net"].history.written_for["torch"].version == "2.0"
    assert not report.warnings


def test_sys_path_is_searched_without_importing(tmp_path, monkeypatch):
    write_files(tmp_path, {"nearby/__init__.py": "print(1 / 0)", "nearby/net.py": MODULE})
    monkeypatch.syspath_prepend(tmp_path)
    modules, report = modules_of(quoting("nearby.net"))
    assert modules["nearby.net"].text == MODULE
    assert "found on sys.path" in report.warnings[0]
    assert "nearby" not in sys.modules
    assert not contents_of(quoting("nearby.net", NET))[1].warnings
    assert "x * 4" in modules_of(quoting("nearby.net", NET.replace("2", "4")))[0]["nearby.net"].text


def test_a_quoted_class_gets_its_imports():
    text = """\
    class Net(nn.Module):
        def __init__(self):
            self.size = sqrt(4)
        def forward(self, x):
            return func.relu(Variable(x).to(device)) * math.floor(np.pi)
"""
    report = Report()
    assert run(quoting("gone.net", text), report) == 9
    assert not report.warnings
    assert "import torch.nn.functional as func" in " ".join(report.notes)


def test_what_a_quote_lacks_is_named():
    _, report = contents_of(quoting("net", NET.replace("x * 2", "swish(x)")))
    assert "forward pass in net reads swish" in report.warnings[0]
    with pytest.raises(modelarchive.MigrationError, match=r"(?s)need Base.*source="):
        contents_of(quoting("net", NET.replace("nn.Module", "Base")))


SCRIPT = f"""\
import argparse, torch, visdom
from torch import nn
parser = argparse.ArgumentParser()
parser.add_argument("data")
parser.add_argument("--gain", type=int, default="2")
args = parser.parse_args()
SIZE = len(open("train.txt").read())
{NET}
    def __init__(self):
        self.size = SIZE
model = Net()
for epoch in range(10):
    model(1).backward()
torch.save(model, "model.pt")
"""


def test_a_script_is_found_and_its_training_left_out(tmp_path):
    write_files(tmp_path, {"train.py": SCRIPT, "plot.py": "1 / 0"})
    modules, report = modules_of(quoting("__main__"), source=tmp_path)
    assert modules["__main__"].text.startswith("from torch import nn\n\n\nclass Net")
    assert modules["__main__"].text.endswith("SIZE\n")
    assert not report.warnings


def test_a_script_does_not_parse_the_loaders_command_line(tmp_path):
    report = Report()
    write_files(tmp_path, {"train.py": SCRIPT.replace("x * 2", "x * args.gain")})
    assert run(quoting("__main__"), report, source=tmp_path) == 6
    assert "command line" in report.warnings[0]
    write_files(tmp_path, {"train.py": SCRIPT.replace("x * 2", "x * len(args.data)")})
    with pytest.raises(modelarchive.MigrationError, match="option data"):
        contents_of(quoting("__main__"), source=tmp_path)


@pytest.mark.parametrize(
    ("variable", "doubt"), [("epoch", "sets while training"), ("noise", "draws random numbers")]
)
def test_a_variable_whose_value_is_lost_is_reported(tmp_path, variable, doubt):
    script = SCRIPT.replace("x * 2", f"x * {variable}") + "noise = torch.randn(1)\n"
    modules, report = modules_of(
        quoting("__main__"), source=write_files(tmp_path, {"t.py": script})
    )
    assert doubt in report.warnings[0]
    assert "backward" not in modules["__main__"].text


def test_a_notebook(tmp_path):
    cells = [
        "%matplotlib inline\n!pip install torch\nfrom torch import nn",
        "%%bash\nclass Net: pass",
        "not Python at all?!",
        NET.replace("2", "5"),
        "%%time\n" + NET + "model = Net()\nmodel.fit()",
    ]
    document = {"cells": [{"cell_type": "code", "source": c.splitlines(True)} for c in cells]}
    (tmp_path / "run.ipynb").write_text(json.dumps(document))
    report = Report()
    assert run(quoting("__main__"), report, source=tmp_path) == 6
    assert "defines Net more than once" in report.warnings[0]


def test_of_several_scripts_the_one_that_saves_the_file(tmp_path):
    scripts = {
        "a.py": MODULE + "torch.save(Net(), 'a.pt')",
        "b.py": MODULE.replace("2", "5") + "torch.save(Net(), 'b.pt')",
        "b_copy.py": "# A copy.\n" + MODULE.replace("2", "5") + "torch.save(Net(1), 'b.pt')",
    }
    write_files(tmp_path, scripts).joinpath("b.pt").write_bytes(quoting("__main__"))
    assert run(tmp_path / "b.pt", source=tmp_path) == 15
    with pytest.raises(modelarchive.MigrationError, match="Several files"):
        contents_of(quoting("__main__"), source=tmp_path)


def test_an_installed_namesake_hides_neither_source_nor_quote(tmp_path):
    write_files(tmp_path, {"lib/rich/table.py": MODULE})
    assert run(quoting("rich.table"), source=tmp_path) == 6
    assert run(quoting("rich.table", NET)) == 6
