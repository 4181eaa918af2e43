"""Writes one file of each kind that a release can leave in users' hands. All the code is ours."""

import copy
import io
import json
import pickle
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

import modelarchive
from modelarchive.testing import scoped_hooks
from support.layers import DATA
from support.repos import CORPUS, repo

X = torch.linspace(-1, 2, 8).reshape(2, 4)
SOURCES = {
    "lab/__init__.py": "",
    "lab/scale.txt": "1.5\n",
    "lab/net.py": """
        import pathlib

        import torch
        from torch import nn

        import modelarchive

        SHIFT = 0.0


        def scaled(factor):
            def scale(x):
                return x * factor

            return scale


        class Closing(nn.Linear):
            def __init__(self):
                super().__init__(4, 3)
                self.scale, self.squash = scaled(3.0), lambda x: x.tanh() + SHIFT

            def forward(self, x):
                more = float(pathlib.Path(__file__).with_name("scale.txt").read_text())
                return self.squash(self.scale(super().forward(x))) * more


        class Branching(nn.Module):
            def __init__(self):
                super().__init__()
                self.weight = nn.Parameter(torch.randn(4, 4))

            def forward(self, x):
                y = torch.relu(x @ self.weight)
                return y / 2 if bool(y.sum() > 0) else -y


        class Straight(Branching):
            def forward(self, x):
                return torch.softmax(x @ self.weight, -1) + x
    """,
    "lab/kept.py": """
        from torch import nn

        import modelarchive


        @modelarchive.persistent_class
        class Kept(nn.Linear):
            def forward(self, x):
                return super().forward(x).sin()
    """,
}


@dataclass
class Sample:
    file: str
    inputs: list = field(default_factory=list)
    #: The keys that lead to the model. None for a file that holds only tensors.
    entry: list | None = field(default_factory=list)
    #: The libraries that loading needs, beside torch and NumPy.
    needs: list = field(default_factory=list)


def _numbered(arrays, prefix):
    return [arrays[f"{prefix}{n}"] for n in range(sum(key.startswith(prefix) for key in arrays))]


def migrated_layers(folder):
    """The stock layers that get an adapter, which must load without trust."""
    with zipfile.ZipFile(DATA / "stock.zip") as stock:
        for case in [name[:-3] for name in stock.namelist() if name.endswith(".pt")]:
            old, new = io.BytesIO(stock.read(f"{case}.pt")), io.BytesIO()
            modelarchive.migrate(old, new, saved_with=f"torch=={case.split('/')[0]}")
            if any("_adapters" in name for name in zipfile.ZipFile(new).namelist()):
                name = "layer-" + "".join(c if c.isalnum() or c == "." else "-" for c in case)
                (folder / f"{name}.marz").write_bytes(new.getvalue())
                arrays = np.load(io.BytesIO(stock.read(f"{case}.npz")))
                yield Sample(f"{name}.marz", _numbered(arrays, "in"))


def migrated_corpus(folder):
    for path in sorted(CORPUS.glob("*/case.json")):
        old, case = path.parent, json.loads(path.read_text())
        name, source = f"migrated-{old.name}.marz", case["source"] and old / case["source"]
        modelarchive.migrate(
            old / case["file"], folder / name, source=source, saved_with=case["hint"]
        )
        yield Sample(name, _numbered(np.load(old / "io.npz"), "in"), case["entry"])


def _saved(folder, name, model, **options):
    modelarchive.save(model, folder / name, **options)
    return Sample(name, [X.numpy()])


def saved_live(folder):
    with repo(folder / "repo", SOURCES) as load:
        net, kept = load("lab.net"), load("lab.kept").Kept(4, out_features=2)
        net.SHIFT = 0.25
        yield _saved(folder, "closures.marz", net.Closing(), examples=[X])
        yield _saved(folder, "fx.marz", torch.fx.symbolic_trace(net.Straight()), examples=[X])
        yield _saved(folder, "jit-trace.marz", torch.jit.trace(net.Straight(), X), examples=[X])
        yield _saved(folder, "jit-script.marz", torch.jit.script(net.Branching()), examples=[X])
        yield _saved(folder, "persistent.marz", kept, compression=None)
        modelarchive.save({"net": kept, "with": kept.init_kwargs}, folder / "init-kwargs.marz")
        yield Sample("init-kwargs.marz", [X.numpy()], ["net"])
        (folder / "persistent.pkl").write_bytes(pickle.dumps(kept))
        torch.save(kept, folder / "persistent.pt")
    loaded = modelarchive.load(folder / "closures.marz", trust=True)
    old = modelarchive.load(folder / "persistent.marz", trust=True)
    yield _saved(folder, "two-codebases.marz", torch.nn.Sequential(_widen(), loaded, _widen(), old))
    torch.save(modelarchive.load(folder / "fx.marz", trust=True), folder / "loaded-fx.pt")
    yield from (Sample(n, [X.numpy()]) for n in ("persistent.pkl", "persistent.pt", "loaded-fx.pt"))


def _widen():
    return torch.nn.AdaptiveAvgPool1d(4)


def hooked_by_a_user(folder):
    """A history that names a hook which no later process has."""
    text = """
        import modelarchive
        import torch

        @modelarchive.adapter("torch.nn.Softsign", saved_with="torch<2")
        class Softsign(torch.nn.Softsign):
            def forward(self, x):
                return super().forward(x) * 2
    """
    old = io.BytesIO()
    torch.save(torch.nn.Softsign(), old)
    old.seek(0)
    with scoped_hooks(), repo(folder / "repo", {"own_hooks.py": text}) as load:
        load("own_hooks")
        modelarchive.migrate(old, folder / "own-hook.marz", saved_with="torch==1.12.1")
    yield Sample("own-hook.marz", [X.numpy()])


def training_state(folder):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.AdamW(model.parameters())
    model(X).square().sum().backward()
    optimizer.step()
    state = {"model": model, "optimizer": optimizer.state_dict(), "rng": np.arange(3)}
    modelarchive.save(state, folder / "training.marz", metadata={"epoch": 1})
    yield Sample("training.marz", [X.numpy()], ["model"])


def reduced(folder):
    """These are stored as a config and weights, with none of their library's source."""
    import peft
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=16, num_hidden_layers=1, max_position_embeddings=8, **sizes
    )
    bert, tokens = transformers.BertModel(config).eval(), torch.tensor([[1, 5, 9, 2]])
    lora = peft.LoraConfig(r=2, target_modules=["query"], init_lora_weights=False)
    tuned = peft.get_peft_model(copy.deepcopy(bert), lora).eval()
    for name, model in {"transformers": bert, "peft": tuned}.items():
        modelarchive.save(model, folder / f"{name}.marz", examples=[tokens])
        yield Sample(f"{name}.marz", [tokens.numpy()], needs=sorted({"transformers", name}))


def distributed(folder, scratch):
    script = next(Path(__file__).parents[1].glob("*/ranks.py"))
    command = [sys.executable, script, "save", scratch]
    ranks = [subprocess.Popen([*command, str(rank), "2"]) for rank in range(2)]
    if [rank.wait() for rank in ranks] != [0, 0]:
        raise RuntimeError("A rank failed to save its part of the distributed checkpoint.")
    (scratch / "step").rename(folder / "distributed")
    yield Sample("distributed", entry=None)


def users_pickle():
    """The public values that a user's own pickle may hold."""
    change = modelarchive.Change(hook="user:rename:a.b", file="net.py", line=3)
    return {
        "example": modelarchive.Example((1, 2), path="model", rtol=0.5),
        "limits": modelarchive.Limits(nesting=7),
        "report": modelarchive.Report(changes=[change], warnings=["a doubt"], verified=True),
    }


def write_samples(folder, scratch):
    torch.manual_seed(0)
    for write in (
        migrated_layers,
        migrated_corpus,
        saved_live,
        hooked_by_a_user,
        training_state,
        reduced,
    ):
        yield from write(folder)
    yield from distributed(folder, scratch)
    (folder / "values.pickle").write_bytes(pickle.dumps(users_pickle()))
