"""Saving a model from a repo or a script that is gone by the time it is loaded."""

import io
import runpy
import textwrap
from dataclasses import dataclass
from typing import Any

import torch

import modelarchive
from modelarchive.container import write_archive
from support.repos import repo, write_files

X = torch.linspace(-1, 2, 4)
PRELUDE = "import torch\nfrom torch import nn\n"


def net(forward, top="", init="pass"):
    return (
        f"{top}\nclass Net(nn.Module):\n"
        f"    def __init__(self):\n        super().__init__()\n        {init}\n"
        f"    def forward(self, x):\n        {forward}\n"
    )


def with_prelude(files):
    """Every module may use `torch` and `nn`."""
    return {
        name: PRELUDE * (name.endswith(".py") and "__future__" not in text) + textwrap.dedent(text)
        for name, text in files.items()
    }


@dataclass
class Saved:
    data: bytes
    report: modelarchive.Report
    outputs: Any

    def load(self, **options):
        return modelarchive.load(io.BytesIO(self.data), trust=True, **options)

    @property
    def sources(self):
        with modelarchive.open(io.BytesIO(self.data)) as archive:
            return dict(archive.sources)

    @property
    def contents(self):
        from modelarchive.container import read_contents
        from modelarchive.files.inputs import Input

        return read_contents(Input(io.BytesIO(self.data), "saved"))

    def assert_comes_back(self):
        model = self.load()
        assert torch.equal(model(X), self.outputs)
        return model


def save(model, **options):
    stream = io.BytesIO()
    report = modelarchive.save(model, stream, compression=None, **options)
    return Saved(stream.getvalue(), report, model(X) if callable(model) else None)


def save_from_repo(folder, files, make="from net import Net; model = Net()", **options):
    """`make` runs with the repo importable, and leaves the object to save in `model`."""
    with repo(folder / "repo", with_prelude(files)):
        maker = write_files(folder / "repo", {"_maker.py": PRELUDE + textwrap.dedent(make)})
        made = runpy.run_path(str(maker / "_maker.py"), {"folder": folder / "repo"})
        return save(made["model"], **options)


def pickled_and_migrated(model, source, **options):
    """What `save` gives, by way of `torch.save` and `migrate`."""
    torch.save(model, old := io.BytesIO())
    old.seek(0)
    report = modelarchive.migrate(old, new := io.BytesIO(), source=source, **options)
    return Saved(new.getvalue(), report, model(X))


def migrate_from_repo(folder, files):
    with repo(folder / "repo", with_prelude(files)) as imported:
        model = imported("net").Net()
        return pickled_and_migrated(model, folder / "repo", saved_with=torch.__version__)


def save_from_script(folder, text, files=(), **options):
    """Run `text` as `__main__`. It calls `save(model)`."""
    saved = []
    with repo(folder / "repo", with_prelude({"train.py": text, **dict(files)})):
        given = {"save": lambda model: saved.append(save(model, **options))}
        runpy.run_path(str(folder / "repo" / "train.py"), given, run_name="__main__")
    return saved[0]


def install(folder, name, files, version="1.0", editable=False):
    """Files for a distribution, as an installer would leave them in `folder`."""
    info = f"{name}-{version}.dist-info"
    listed = {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/RECORD": "".join(f"{path},,\n" for path in files),
    }
    if editable:
        listed[f"{info}/direct_url.json"] = '{"url": "file:///x", "dir_info": {"editable": true}}'
    return repo(folder, with_prelude(files) | listed)


def as_if_saved_with(saved, release, **options):
    """Migrate an archive of today's as if that release of torch had written it."""
    contents = saved.contents
    for history in [contents.history, *(module.history for module in contents.modules())]:
        history.written_for = history.written_for | {"torch": release}
    write_archive(contents, old := io.BytesIO(), compression=None)
    report = modelarchive.migrate(io.BytesIO(old.getvalue()), new := io.BytesIO(), **options)
    return Saved(new.getvalue(), report, saved.outputs)
