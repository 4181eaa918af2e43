"""Nothing runs unasked."""

import collections
import contextlib
import fractions
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import modelarchive
from modelarchive import UntrustedArchiveError, container
from modelarchive.contents import Codebase, Contents, SourceModule, module_path
from modelarchive.files.inputs import open_input
from modelarchive.graph.nodes import Global, Graph, Name, Object, construct, installed
from modelarchive.graph.walk import globals_in
from modelarchive.restore import allowed
from released.surface import RELEASES
from support.objects import saved
from support.repos import CORPUS, repo, write_files

NET = """
import pathlib
from torch import nn

pathlib.Path({marker!r}).touch()

class Net(nn.Linear):
    def forward(self, x):
        return super().forward(x) * {scale}
"""


def digest_of(file):
    with modelarchive.open(io.BytesIO(file.getvalue())) as archive:
        return archive.code_digest


def written(contents):
    file = io.BytesIO()
    container.write_archive(contents, file, compression="zstd")
    file.seek(0)
    return file


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "it-ran"


def save_net(marker, scale=2, **beside):
    source = NET.format(marker=str(marker), scale=scale)
    with repo(marker.with_name("repo"), {"net.py": source}) as imported:
        file = saved({"model": imported("net").Net(2, 2), **beside})
    marker.unlink()
    return file


def test_source_runs_only_with_trust(marker):
    file = save_net(marker)
    data, digest = file.getvalue(), digest_of(file)
    assert modelarchive.verify(io.BytesIO(data)).ok
    modelarchive.migrate(io.BytesIO(data), io.BytesIO())
    for trust in (False, [], digest_of(save_net(marker, scale=3))):
        with pytest.raises(UntrustedArchiveError, match=rf"(?s)net\.Net.*{digest}"):
            modelarchive.load(io.BytesIO(data), trust=trust)
    assert not marker.exists()
    modelarchive.load(io.BytesIO(data), trust=[digest])
    assert marker.exists()


@pytest.mark.parametrize("trust", ["yes", "False", 1, ["sha256:12"]])
def test_trust_is_true_or_digests(trust):
    with pytest.raises(ValueError, match="neither True nor a code digest"):
        modelarchive.load(saved(1), trust=trust)


def test_later_epochs_keep_the_digest(marker):
    def epoch(number, note="run"):
        history = [{"loss": np.float32(1 / n), "best": n == 2} for n in range(1, number + 1)]
        return digest_of(save_net(marker, epoch=number, history=history, note=note))

    assert epoch(1) == epoch(5) != epoch(5, note="other text")


def test_the_digest_covers_data_files_and_originals():
    def digest(files, original):
        module = SourceModule("net", "net.py", "", original=original)
        code = Codebase({"net": module}, files)
        return digest_of(written(Contents(Graph(None), codebases={"src": code})))

    assert len({digest({}, None), digest({"a": b"1"}, None), digest({}, "pass")}) == 3


def test_a_name_in_a_file_imports_nothing(tmp_path, marker, monkeypatch):
    write_files(tmp_path / "lib", {"bystander.py": f"open({str(marker)!r}, 'w')\ndef f(): pass"})
    monkeypatch.syspath_prepend(tmp_path / "lib")
    archive = written(Contents(Graph(Object(installed("bystander", "f"))))).getvalue()
    for data in (archive, b"\x80\x02cbystander\nf\n)R."):
        modelarchive.verify(io.BytesIO(data))
        modelarchive.migrate(io.BytesIO(data), io.BytesIO())
        modelarchive.open(io.BytesIO(data)).close()
        with pytest.raises(UntrustedArchiveError, match=r"bystander\.f"):
            modelarchive.load(io.BytesIO(data))
    assert (marker.exists(), "bystander" in sys.modules) == (False, False)


def linear(**fields):
    return Object(installed("torch.nn.modules.linear", "Linear"), **{"new": True} | fields)


NEEDS_TRUST = {
    "a function of an allowed package": Graph(Object(installed("torch", "load"), ("x",))),
    "an attribute of an allowed class": Graph(installed("torch.nn", "Linear.__init__")),
    "a module": Graph(Global(Name("torch", ""))),
    "a layer's constructor": Graph(linear(new=False, args=(10**6, 10**6))),
    "a call of a layer": Graph(Object(linear())),
    "a state setter": Graph(linear(state={}, state_setter=installed("torch", "relu"))),
    "a changed class": Graph(linear(state=(None, {"__class__": installed("builtins", "dict")}))),
    "a held function called": Graph(Object(installed("builtins", "list"), ("abc",))),
    "a call before the root": Graph(None, [Object(installed("collections", "OrderedDict"))]),
    "a dtype with a forged state": Graph(
        Object(construct("numpy_dtype").maker, ("|V8",), state=(3, "|", None, None, None, 8, 1, 63))
    ),
    "an endless container": Graph(
        Object(
            installed("collections", "deque"), (Object(installed("builtins", "range"), (9**19,)),)
        )
    ),
}


@pytest.mark.parametrize("graph", NEEDS_TRUST.values(), ids=NEEDS_TRUST)
def test_only_exact_names_used_as_saving_uses_them(graph):
    with pytest.raises(UntrustedArchiveError):
        modelarchive.load(written(Contents(graph)))


class HoldsAPickle:
    def __reduce__(self):
        return torch.storage._load_from_bytes, (pickle.dumps(collections.UserDict()),)


def test_a_nested_pickle_gets_the_same_policy():
    with pytest.raises(modelarchive.ArchiveError):
        modelarchive.load(io.BytesIO(pickle.dumps(HoldsAPickle())))


def test_every_stock_layer_and_optimizer_is_listed():
    classes = [v for m in (nn, torch.optim) for v in vars(m).values() if isinstance(v, type)]
    stock = [c for c in classes if issubclass(c, nn.Module | torch.optim.Optimizer)]
    assert {Name(cls.__module__, cls.__name__) for cls in stock} <= allowed.INSTANCES


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:enable_nested_tensor")
def test_stock_models_need_no_trust():
    model = nn.ModuleList(
        [
            nn.Transformer(4, 2, 1, 1, 8, activation="gelu"),
            nn.LSTM(2, 2),
            nn.utils.weight_norm(nn.Conv1d(2, 2, 1)),
            nn.utils.spectral_norm(nn.Linear(2, 2)),
        ]
    )
    assert repr(modelarchive.load(saved(model))) == repr(model)


def test_a_packs_adapter_needs_no_trust_until_it_is_edited():
    file = io.BytesIO()
    modelarchive.migrate(CORPUS / "torch1.1-dataparallel-cuda" / "model.pt", file)
    file.seek(0)
    with open_input(file) as input:
        contents = container.read_contents(input)
        assert isinstance(modelarchive.load(written(contents), map_location="cpu"), nn.Module)
        adapters = [module for module in contents.modules() if module.text.strip()]
        assert adapters
        for module in adapters:
            module.text += "\nprint('edited')\n"
        with pytest.raises(UntrustedArchiveError):
            modelarchive.load(written(contents))


@pytest.mark.parametrize(
    ("module", "name"),
    [("commands", "Thing"), ("urllib2", "Request"), ("sets", "Set"), ("Tkinter", "Tk")],
)
def test_a_name_that_a_hook_knows_imports_no_stray_file(marker, module, name):
    archive = written(Contents(Graph(Object(installed(module, name))))).getvalue()
    source = f"open({str(marker)!r}, 'w')\nclass {name}: pass"
    with repo(marker.with_name("lib"), {f"{module}.py": source}):
        for data in (archive, f"\x80\x02c{module}\n{name}\n)R.".encode("latin-1")):
            with contextlib.suppress(modelarchive.ArchiveError):
                modelarchive.verify(io.BytesIO(data), saved_with="python==2.7")
            with pytest.raises(modelarchive.ArchiveError):
                modelarchive.load(io.BytesIO(data))
    assert not marker.exists()


@pytest.mark.slow
def test_what_torch_or_a_hook_would_import_is_not_taken_from_the_working_folder(tmp_path):
    for name in ("triton", "tkinter"):
        (tmp_path / f"{name}.py").write_text(f"open('ran-{name}', 'w')")
    (tmp_path / "tkinter.egg-info").write_text("Name: tkinter\nVersion: 1\n")
    (tmp_path / "a.pkl").write_bytes(b"\x80\x02ctorch._dynamo.eval_frame\nOptimizedModule\n.")
    (tmp_path / "b.pkl").write_bytes(b"\x80\x02cTkinter\nTk\n.")
    program = """if True:
        import modelarchive
        for name in ("a.pkl", "b.pkl"):
            try:
                modelarchive.load(name, saved_with="python==2.7")
            except modelarchive.ArchiveError:
                print("refused")
    """
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert said.split() == ["refused"] * 2
    assert not list(tmp_path.glob("ran-*"))


def test_an_allowed_name_is_refused_when_a_stray_file_hides_its_module(marker, monkeypatch):
    file = saved(fractions.Fraction(1, 3))
    monkeypatch.delitem(sys.modules, "fractions")
    stray = {"fractions.py": f"open({str(marker)!r}, 'w')\nclass Fraction: pass"}
    with repo(marker.with_name("lib"), stray), pytest.raises(UntrustedArchiveError, match="hides"):
        modelarchive.load(file)
    assert not marker.exists()


def test_an_adapter_is_only_as_vetted_as_its_helpers():
    path = RELEASES / "06b6198" / "files" / "layer-1.7.1-Upsample-nearestfraction.marz"
    with open_input(path) as input:
        contents = container.read_contents(input)
        named = {node.name.module for node in globals_in(contents.graph)}
        helpers = [module for module in contents.modules() if module.name not in named]
        assert helpers
        for helper in helpers:
            text, helper.text = helper.text, helper.text + "# A comment.\n"
            with pytest.raises(UntrustedArchiveError):
                modelarchive.load(written(contents))
            helper.text = text


@pytest.mark.parametrize("name", ["operands.dataclass", "operands.ast", "operands.Kind", "pkgutil"])
def test_an_adapters_name_cannot_lead_out_of_the_pack(name):
    name = f"_adapters.builtin.{name}"
    module = SourceModule(name, module_path(name), "class Net: pass", role="adapter")
    graph = Graph(Global(Name(name, "Net", "src")))
    with pytest.raises(UntrustedArchiveError):
        modelarchive.load(written(Contents(graph, codebases={"src": Codebase({name: module})})))
