"""The package as users get it: built, installed far from the checkout, and taken through the
tutorial as it is written."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
#: A `sh` block needs an old stack, and is left to tests/stacks.
BLOCK = re.compile(r"^```(python|console|text)\n(.*?)^```", re.M | re.S)


def run(*command, cwd=None):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def follow_tutorial(folder):
    """Save each script under the name on its first line, run each command, and compare outputs."""
    printed, compared = "", 0
    for language, text in BLOCK.findall((CHECKOUT / "docs/tutorial.md").read_text("utf-8")):
        if language == "python":
            (folder / text.partition("\n")[0].removeprefix("# ")).write_text(text, "utf-8")
        elif language == "console":
            printed = run("sh", "-ec", f"{text}pwd", cwd=folder)
            folder = Path(printed.splitlines()[-1])
        else:
            for line in text.splitlines():
                assert line.removesuffix("...").strip() in printed
            compared += 1
    assert compared


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_tutorial_runs(tmp_path, monkeypatch, origin):
    """The wheel is built with no compiler."""
    env = tmp_path / "env"
    run(sys.executable, "-m", "venv", "--without-pip", env)
    pip, package = (sys.executable, "-m", "pip"), f"git+{CHECKOUT.as_uri()}"
    if origin == "wheel":
        monkeypatch.setenv("CC", "no-compiler")
        run(*pip, "wheel", "-q", "--no-deps", "-w", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("modelarchive-*-py3-none-any.whl")
    run(*pip, "--python", env / "bin/python", "install", "-q", "--no-deps", package)
    # The dependencies are borrowed. A folder that a .pth file adds has its own .pth files unread.
    (library,) = env.glob("lib/python*/site-packages")
    assert len([*library.glob("modelarchive/tensors/*.so")]) == (origin == "git")
    (library / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    monkeypatch.setenv("PATH", str(env / "bin"), prepend=os.pathsep)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    where = run("python", "-c", "import modelarchive; print(modelarchive.__file__)", cwd=env)
    assert where.startswith(str(library))

    (tmp_path / "work").mkdir()
    follow_tutorial(tmp_path / "work")
    assert (tmp_path / "work/inherited/docs/tutorial.md").exists()
    inspect = ("python", "-m", "modelarchive", "inspect", "classifier.marz")
    assert "stn.py" in run(*inspect, cwd=tmp_path / "work/inherited")
