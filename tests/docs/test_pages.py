"""The manual's code runs, its commands parse, its links lead somewhere, and it is current."""

import re
import runpy
import shlex
import shutil
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
import typer

import modelarchive
from modelarchive.cli import app
from modelarchive.testing import scoped_hooks
from support.hooks import ACME_1, ACME_2, installed
from support.repos import CORPUS, repo, write_files

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NET = """
    import acme
    import torch

    class Net(torch.nn.Module):
        def __init__(self, depth=0):
            super().__init__()
            self.gate = acme.Gate()

        def forward(self, x):
            return acme.clip(acme.scale(self.gate(x), k=3))
"""
#: What the pages take as given.
PRELUDE = """\
import modelarchive, torch
from torch import nn
model, x = nn.Linear(4, 2), torch.ones(4)
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def old_files(stack):
    case = CORPUS / "torch1.1-grid-sample"
    shutil.copytree(case / "src", "old-repo", copy_function=shutil.copyfile)
    for name in ("old.pt", "model.pt"):
        shutil.copyfile(case / "model.pt", name)
    text = "import torch\ndef Net(depth):\n    return torch.nn.Linear(depth, 1)\n"
    write_files("old-repo", {"models/net.py": text})
    torch.save({"state_dict": torch.nn.Linear(50, 1).state_dict()}, "checkpoint.pth")
    shutil.copyfile(ROOT / "tests/data/formats/mmcv-config.pt", "mmcv.pth")


def archive_of_acme_1(stack):
    here = Path.cwd()
    with installed(here, "1.0", ACME_1), repo(here / "repo", {"net.py": NET}) as load:
        modelarchive.save(load("net").Net(), "old.marz", examples=[torch.ones(2)], check=False)
    stack.enter_context(installed(here, "2.0", ACME_2))


def traced_module(stack):
    with zipfile.ZipFile(ROOT / "tests/data/megengine/1.13.0.zip") as bundle:
        Path("traced.pkl").write_bytes(bundle.read("structure.pkl"))


SETTINGS = {
    "README.md": old_files,
    "migrating.md": old_files,
    "hooks.md": archive_of_acme_1,
    "megengine.md": traced_module,
    "security.md": lambda stack: modelarchive.save({}, "net.marz"),
}


#: These need installs, so tests/integrations/test_recipes.py and tests/installed run them.
RUN_ELSEWHERE = ("recipes.md", "tutorial.md")
WITH_CODE = [page for page in PAGES if blocks(page, "python") and page.name not in RUN_ELSEWHERE]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.filterwarnings("ignore:These could not be found")
def test_the_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"
    script.write_text("\n".join([PRELUDE, *blocks(page, "python")]), "utf-8")
    with ExitStack() as stack, scoped_hooks():
        SETTINGS.get(page.name, id)(stack)
        runpy.run_path(str(script), run_name="__main__")
    if page.name == "hooks.md":
        printed = capsys.readouterr().out
        assert "acme.layers.Gate (at gate) cannot be found: it is not in acme 2.0." in printed
        assert "differs" in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_links_exist(page):
    commands = typer.main.get_command(app).commands
    for line in "".join(blocks(page, "console")).splitlines():
        program, name, *words = shlex.split(line, comments=True)
        if program == "modelarchive":
            flags = {flag for p in commands[name].params for flag in p.opts + p.secondary_opts}
            assert {word for word in words if word.startswith("-")} <= flags, line
        elif program == "make":
            assert f"\n{name}:" in (ROOT / "Makefile").read_text(), line
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_reference_pages_are_current_and_whole():
    tool = runpy.run_path(str(ROOT / "tools" / "reference_pages.py"))
    for name, write in tool["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == write(), "Run python tools/reference_pages.py"
    assert set(modelarchive.__all__) - set(" ".join(tool["API"].values()).split()) == {
        "__version__"
    }
