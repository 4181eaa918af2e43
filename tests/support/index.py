"""A package index on loopback, with releases of small libraries of our own."""

import hashlib
import io
import json
import os
import tarfile
import zipfile

import pytest
import torch

import modelarchive
from support.capture import Saved, X, with_prelude
from support.libraries import library
from support.site import Site


def _metadata(name, version, requires):
    lines = [f"Name: {name}", f"Version: {version}", "License-Expression: MIT"]
    return "".join(f"{line}\n" for line in lines + [f"Requires-Dist: {r}" for r in requires])


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as bundle:
        for path, text in files.items():
            bundle.writestr(zipfile.ZipInfo(path), text)
    return data.getvalue()


def wheel(files, version="1.0", name="acme", requires=()):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    listed = {f"{info}/METADATA": _metadata(name, version, requires), f"{info}/LICENSE": "Ours."}
    return zipped(with_prelude(files) | listed)


def sdist(files, version="1.0", name="acme", requires=(), under=""):
    files = {under + path: text for path, text in with_prelude(files).items()}
    files |= {"PKG-INFO": _metadata(name, version, requires), "LICENSE": "Ours."}
    files["setup.py"] = "raise SystemExit('setup.py was run')"
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as bundle:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text.encode())
            bundle.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


class Index(Site):
    def __init__(self):
        super().__init__()
        self.listed = {}
        self.alter = self._with_type

    @staticmethod
    def _with_type(request, reply):
        if request.target.startswith("/simple/"):
            is_page = reply.body.startswith(b"<")
            kind = "text/html" if is_page else "application/vnd.pypi.simple.v1+json"
            reply.headers["Content-Type"] = kind

    def publish(self, files, version, name="acme", requires=(), day=None, tag="py3-none-any"):
        """With no `tag`, as an sdist."""
        stem = f"{name.replace('-', '_')}-{version}"
        filename = f"{stem}-{tag}.whl" if tag else f"{stem}.tar.gz"
        data = self.files[filename] = (wheel if tag else sdist)(files, version, name, requires)
        entry = {"filename": filename, "url": f"/{filename}"}
        entry["hashes"] = {"sha256": hashlib.sha256(data).hexdigest()}
        entry |= {"upload-time": f"{day}T00:00:00Z"} if day else {}
        self.listed.setdefault(name, []).append(entry)
        self.files[f"simple/{name}/"] = json.dumps({"files": self.listed[name]}).encode()
        return filename

    @property
    def downloads(self):
        return [r.target[1:] for r in self.requests if not r.target.startswith("/simple/")]


def _pip_variables():
    return {name: value for name, value in os.environ.items() if name.startswith("PIP_")}


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The only index that pip is set up for, with an empty cache."""
    from modelarchive.repos.fetching import index as fetching

    for name in _pip_variables():
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # It speaks plain HTTP, and each request would load the machine's certificates.
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
    with Index() as index:
        monkeypatch.setenv("PIP_INDEX_URL", url := f"{index.url}/simple")
        usual, ask_pip = _pip_variables(), fetching.pip_settings

        def settings():
            """pip is slow to start, so it is asked only if the test has set it up otherwise."""
            return {"index-url": url} if _pip_variables() == usual else ask_pip()

        monkeypatch.setattr(fetching, "pip_settings", settings)
        yield index


def gain(*attributes, forward="x * 2", top=""):
    """A library whose one class sets these attributes."""
    init = "".join(f"        self.{name} = 1\n" for name in attributes)
    text = (
        f"{top}\nclass Gain(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        f"{init}    def forward(self, x):\n        return {forward}\n"
    )
    return {"acme/__init__.py": text}


def old_file(folder, files, make=lambda acme: acme.Gain(), wrap=lambda model: model, **options):
    """What `torch.save` wrote beside a release that is gone by now, with the model's outputs."""
    with library(folder / "then", files) as imported:
        model = make(imported())
        torch.save(wrap(model), data := io.BytesIO(), **options)
        return Saved(data.getvalue(), None, model(X))


def migrated(old, **options):
    report = modelarchive.migrate(io.BytesIO(old.data), new := io.BytesIO(), **options)
    return Saved(new.getvalue(), report, old.outputs)
