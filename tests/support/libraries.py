"""Small installed libraries of our own, in several releases."""

import base64
import hashlib
import importlib
import json
import py_compile
import sys
import warnings
from contextlib import contextmanager

import torch

import modelarchive
from support.capture import X, save, with_prelude
from support.repos import repo

GAIN = """
    from .maths import scale

    class Gain(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.full([4], 1.5))

        def forward(self, x):
            return scale(x) * self.weight

        def encode(self, x):
            return x + 1

        def _idle(self):
            return 1
"""
ACME = {
    "acme/__init__.py": "from .layers import Gain\nfrom .maths import scale\nfrom . import zoo",
    "acme/layers.py": GAIN,
    "acme/maths.py": "def scale(x):\n    return x * 2\n\ndef other(x):\n    return x\n",
    "acme/zoo.py": "def unrelated():\n    return 'zoo'\n",
}


def edited(files, path, old, new):
    assert old in files[path]
    return files | {path: files[path].replace(old, new)}


ACME_2 = edited(ACME, "acme/maths.py", "x * 2", "x * 3")


def layer(forward, top=""):
    """A library that is one module, with one class."""
    text = f"{top}\nclass Gain(nn.Module):\n    def forward(self, x):\n        {forward}\n"
    return {"acme/__init__.py": text}


@contextmanager
def library(folder, files=ACME, version="1.0", name="acme", compiled=(), info=()):
    """Install `files` as pip would. The `compiled` ones lose their source."""
    files, meta = with_prelude(files), f"{name}-{version}.dist-info"
    listed = {
        f"{meta}/METADATA": f"Name: {name}\nVersion: {version}\nLicense-Expression: MIT\n",
        f"{meta}/RECORD": "".join(f"{p},sha256={_hash(text)},\n" for p, text in files.items()),
        f"{meta}/licenses/LICENSE": f"The licence of {name}.",
        **{f"{meta}/{path}": json.dumps(value) for path, value in dict(info).items()},
    }
    site = folder / f"{name}-{version}" / "site-packages"
    with repo(site, files | listed):
        for path in compiled:
            py_compile.compile(site / path, site / f"{path}c")
            (site / path).unlink()
        yield lambda module=name: importlib.import_module(module)


def _hash(text):
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=").decode()


def save_gain(folder, files=ACME, prepare=lambda acme: None, **options):
    with library(folder, files) as imported:
        prepare(imported())
        return save(imported().Gain(), **options)


def which_runs(saved, **options):
    """Load it with no warning, check its outputs, and say whose class it has."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", modelarchive.ArchiveWarning)
        model = saved.load(**options)
    assert torch.equal(model(X), saved.outputs)
    return "installed" if type(model).__module__.split(".")[0] in _plain_names() else "archived"


def _plain_names():
    return {name for name in sys.modules if not name.startswith("archived_")}
