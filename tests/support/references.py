"""Old files that another interpreter writes, and is then the reference for."""

import subprocess
import textwrap

import pytest

from modelarchive.proof.reference.interpreter import Interpreter
from support.repos import write_files

#: It runs on Python 2.7 with torch 1.0, as on today's.
NET = """
    import torch
    from torch import nn

    {top}

    class Block(nn.Module):
        def forward(self, x):
            return {block}

    class Net(nn.Module):
        def __init__(self):
            super(Net, self).__init__()
            self.first, self.block, self.last = nn.Linear(4, 300), Block(), nn.Linear(300, 2)
            {init}

        def forward(self, x{more}):
            y = self.last(self.block(self.first(x)))
            return {returned}
"""


@pytest.fixture(autouse=True, scope="module")
def each_python_described_once():
    """A proof starts by asking its Python for its releases, which costs an import of torch."""
    answers, run = {}, Interpreter.run

    def remembering(interpreter, verb, folder, *args):
        if verb != "describe":
            run(interpreter, verb, folder, *args)
        elif interpreter.name in answers:
            (folder / "answer").write_bytes(answers[interpreter.name])
        else:
            run(interpreter, verb, folder, *args)
            answers[interpreter.name] = (folder / "answer").read_bytes()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Interpreter, "run", remembering)
        yield


def old_repo(folder, top="", block="x * 2", init="pass", more="", returned="y"):
    fields = {"block": block, "init": init, "more": more, "returned": returned}
    text = textwrap.dedent(NET).format(top=top, **fields)
    return write_files(folder / "repo", {"net.py": text})


def saved_by(python, repo, saved="net.Net()"):
    """The file that `python` writes beside `repo`."""
    old = repo.parent / "old.pt"
    script = f"import sys, torch, net; torch.save({saved}, sys.argv[1])"
    subprocess.run([python, "-B", "-c", script, old], cwd=repo, check=True)
    return old


def tagged_for_a_gpu(old):
    """As if a GPU had written it. The file must be in the format from before torch 1.6."""
    data = old.read_bytes()
    tagged = data.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:0").replace(
        b"U\x03cpu", b"U\x06cuda:0"
    )
    assert tagged != data
    old.write_bytes(tagged)
    return old
