"""`missing="keep"`: one stray class does not cost the checkpoint."""

import collections
import copy
import functools
import io
import os
import pickle
import sys

import numpy as np
import pytest
import torch
from torch import nn

import modelarchive
from modelarchive import ArchiveWarning, MigrationError, StandIn, UntrustedArchiveError
from support.formats import DATA, quoting, torch_saved
from support.objects import saved
from support.repos import repo, write_files

STRAY = """
    import enum
    import numpy as np
    import torch

    class Thing:
        def __init__(self, **attributes):
            vars(self).update(attributes)
        def method(self):
            return 7
        class Inner:
            pass
    class Config(dict):
        pass
    class Rows(list):
        pass
    class Mode(str, enum.Enum):
        FAST = "fast"
    class Slotted:
        __slots__ = ("a",)
    class Keywords:
        def __new__(cls, *, size):
            self = super().__new__(cls)
            self.made_with = size
            return self
        def __getnewargs_ex__(self):
            return (), {"size": 3}
    class Reduced:
        def __reduce__(self):
            return rebuild, (1, torch.ones(2))
    class Tagged(torch.Tensor):
        pass
    class Grid(np.ndarray):
        pass
    class Double(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = torch.nn.Linear(2, 2)
        def forward(self, x):
            return 2 * self.inner(x)
    def rebuild(*args):
        return ("rebuilt", *args)
"""


@pytest.fixture
def written(tmp_path):
    """The bytes of what `make` makes of the module `stray`, which is gone afterwards."""

    def written(make, dump=torch_saved):
        with repo(tmp_path / "repo", {"stray.py": STRAY}) as load:
            return dump(make(load("stray")))

    return written


def as_archive(obj):
    return saved(obj, exclude="stray").getvalue()


def kept(data, match="stand-ins", **options):
    with pytest.warns(ArchiveWarning, match=match) as caught:
        found = modelarchive.load(io.BytesIO(data), missing="keep", **options)
    assert len(caught) == 1
    return found


def everything(stray):
    shared, slotted = stray.Thing(weight=torch.arange(3.0)), stray.Slotted()
    shared.me, shared.bound, slotted.a = shared, shared.method, 5
    tagged = torch.ones(2).as_subclass(stray.Tagged)
    tagged.note = "n"
    return {
        "shared": [shared, stray.Thing(other=shared)],
        "keyed": {shared: 1, stray.Mode.FAST: 2, (shared, 0): 3},
        "set": {shared},
        "config": stray.Config(lr=0.1, nested=stray.Config(a=1)),
        "rows": stray.Rows([1, 2]),
        "held": (stray.Thing, stray.rebuild, stray.Thing.Inner, stray.Thing.Inner()),
        "factories": (collections.defaultdict(stray.Thing), functools.partial(stray.rebuild, 1)),
        "slotted": slotted,
        "keywords": stray.Keywords(size=3),
        "reduced": stray.Reduced(),
        "tagged": tagged,
        "layers": nn.Sequential(nn.ReLU(), stray.Double()),
    }


WRITERS = {
    "zip": torch_saved,
    "pickle 4": functools.partial(pickle.dumps, protocol=4),
    "archive": as_archive,
}


@pytest.mark.parametrize("dump", WRITERS.values(), ids=WRITERS)
def test_everything_is_kept_without_trust(written, dump):
    found = kept(written(everything, dump), match=r"stray\.Config \(at config and 1 more\)")
    shared, holder = found["shared"]
    assert type(shared) is StandIn
    assert shared.name == "stray.Thing"
    assert shared.state["me"] is holder.state["other"] is shared
    assert shared.state["bound"].name == "stray.Thing.method"
    assert shared.state["weight"].tolist() == [0, 1, 2]
    assert (found["keyed"][shared], found["keyed"][shared, 0], found["set"]) == (1, 3, {shared})
    assert (found["config"]["lr"], found["config"]["nested"].contents) == (0.1, {"a": 1})
    assert (list(found["rows"]), len(found["rows"]), "lr" in found["config"]) == ([1, 2], 2, True)
    names = ["stray.Thing", "stray.rebuild", "stray.Thing.Inner", "stray.Thing.Inner"]
    assert [each.name for each in found["held"]] == names
    assert found["factories"][0].default_factory is found["held"][0]
    assert found["keywords"].name == "stray.Keywords"
    assert found["reduced"].args[1].tolist() == [1, 1]
    assert (found["tagged"].name, found["tagged"].state) == ("stray.Tagged", {"note": "n"})
    assert type(found["tagged"].args[0]) is torch.Tensor
    assert type(found["layers"][1].state["_modules"]["inner"]) is nn.Linear


@pytest.mark.parametrize("dump", WRITERS.values(), ids=WRITERS)
def test_it_is_saved_as_the_original(written, dump, tmp_path):
    once = saved(kept(written(everything, dump))).getvalue()
    again = saved(kept(once)).getvalue()
    assert once == again
    with repo(tmp_path / "repo", {"stray.py": STRAY}) as load:
        stray, found = load("stray"), modelarchive.load(io.BytesIO(again), trust=True)
        shared = found["shared"][0]
        assert (type(shared), shared.me, shared.bound()) == (stray.Thing, shared, 7)
        assert found["keyed"] == {shared: 1, stray.Mode.FAST: 2, (shared, 0): 3}
        assert (type(found["config"]), found["config"]["nested"]) == (stray.Config, {"a": 1})
        assert (type(found["rows"]), found["rows"]) == (stray.Rows, [1, 2])
        assert found["held"][:3] == (stray.Thing, stray.rebuild, stray.Thing.Inner)
        assert found["factories"][1]() == ("rebuilt", 1)
        assert (found["slotted"].a, found["keywords"].made_with) == (5, 3)
        assert found["reduced"][:2] == ("rebuilt", 1)
        assert (type(found["tagged"]), found["tagged"].note) == (stray.Tagged, "n")
        x = torch.ones(2)
        assert torch.equal(found["layers"](x), 2 * found["layers"][1].inner(x))


def test_a_real_checkpoint():
    found = kept((DATA / "mmcv-config.pt").read_bytes(), r"ConfigDict \(at meta.cfg\)")
    assert found["state_dict"]["0.weight"].shape == (2, 3)
    assert repr(found["meta"]["cfg"]).startswith("<StandIn for mmcv.utils.config.ConfigDict")


@pytest.mark.parametrize("protocol", [0, 1])
def test_the_oldest_protocols(written, protocol):
    dump = functools.partial(pickle.dumps, protocol=protocol)
    config, rows = kept(written(lambda stray: [stray.Config(a=1), stray.Rows([2])], dump))
    assert (config.name, config["a"], list(rows)) == ("stray.Config", 1, [2])


def test_an_array_of_a_missing_subclass(written):
    grid = kept(written(lambda stray: np.arange(2).view(stray.Grid)))
    assert (grid.name, grid.args[0].tolist()) == ("stray.Grid", [0, 1])


def test_its_tensors_go_where_they_are_sent(written):
    found = kept(written(lambda stray: stray.Thing(w=torch.ones(1))), map_location="meta")
    assert found.state["w"].is_meta


def test_it_is_never_a_model(written):
    model = kept(written(lambda stray: nn.Sequential(nn.ReLU(), stray.Double())))
    with pytest.raises(MigrationError, match=r"stray\.Double was not found.*cannot be called"):
        model(torch.ones(2))
    for use in (model.state_dict, model.eval, lambda: list(model.parameters()), model.double):
        with pytest.raises(AttributeError, match=r"stray\.Double was not found"):
            use()
    with pytest.raises(AttributeError, match=r"\.state\['training'\]"):
        _ = model[1].training
    with pytest.raises(AttributeError, match="cannot take the attribute"):
        model[1].training = False
    with pytest.raises(TypeError, match="none were stored"):
        list(model[1])
    assert "<StandIn for stray.Double with state {'training'," in repr(model)


def test_no_branch_is_guessed_for_an_enum_member(written):
    mode, thing = kept(written(lambda stray: [stray.Mode.FAST, stray.Thing()]))
    with pytest.raises(MigrationError, match="compared with 'fast'"):
        _ = mode == "fast"
    with pytest.raises(MigrationError, match="whether it is true"):
        bool(mode)
    assert "fast" in repr(mode).lower()
    assert thing
    assert thing not in ("fast", None, mode)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_the_same_stand_in(written, clone):
    found = kept(written(lambda stray: {k: everything(stray)[k] for k in ("shared", "config")}))
    twin = clone(found)
    assert twin["shared"][0].state["me"] is twin["shared"][0] is not found["shared"][0]
    assert saved(twin).getvalue() == saved(found).getvalue()


def test_an_edit_of_its_state_is_saved(written):
    found = kept(written(lambda stray: stray.Thing(a=1, b=2)))
    found.state["a"] = 3
    assert kept(saved(found, strip="b").getvalue()).state == {"a": 3}


class _Call:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


@pytest.mark.parametrize(
    "make",
    [
        lambda stray: [stray.Thing(), _Call(os.getcwd, ())],
        lambda stray: stray.Thing(held=_Call(os.getcwd, ())),
        lambda stray: stray.Config({os.getcwd: 1}),
        lambda stray: _Call(os.getcwd, (stray.Thing,)),
        lambda stray: _Call(stray.Thing, (), 1, None, None, os.getcwd),
    ],
)
def test_the_rest_still_needs_trust(written, make):
    with pytest.raises(UntrustedArchiveError) as caught:
        modelarchive.load(io.BytesIO(written(make)), missing="keep")
    assert [problem.split(".")[1] for problem in caught.value.problems] == ["getcwd (imported)"]


def test_a_module_that_is_there_is_not_imported_to_look(written, tmp_path):
    data = written(lambda stray: stray.Thing(), as_archive)
    with repo(tmp_path / "other", {"stray.py": "raise SystemExit"}):
        assert kept(data).name == "stray.Thing"
        assert "stray" not in sys.modules


def test_with_trust_a_module_that_cannot_be_imported_is_missing(written, tmp_path):
    data = written(lambda stray: [stray.Thing(a=1), torch.ones(1)], as_archive)
    with repo(tmp_path / "other", {"stray.py": "import not_installed\nclass Thing: pass"}):
        with pytest.raises(UntrustedArchiveError):
            modelarchive.load(io.BytesIO(data), missing="keep")
        assert kept(data, "No module named 'not_installed'", trust=True)[0].state == {"a": 1}


def test_an_object_that_refuses_a_stand_in_gets_one(tmp_path):
    strict = """
        class Plain:
            pass
        class Strict:
            def __setstate__(self, state):
                self.zone = state["zone"].method()
    """
    with repo(tmp_path / "repo", {"stray.py": STRAY, "strict.py": strict}) as load:
        holder = load("strict").Plain()
        holder.strict = load("strict").Strict()
        holder.strict.zone = load("stray").Thing()
        data = torch_saved(holder)
    source = write_files(tmp_path / "source", {"strict.py": strict})
    found = kept(data, "objects that hold them", trust=True, source=source)
    assert type(found).__name__ == "Plain"
    assert (found.strict.name, found.strict.state["zone"].name) == ("strict.Strict", "stray.Thing")


def test_source_that_lacks_one_class(written, tmp_path):
    data = written(lambda stray: [stray.Thing(), stray.Rows([1])])
    source = write_files(tmp_path / "source", {"stray.py": "class Rows(list): pass"})
    thing, rows = kept(data, trust=True, source=source)
    assert (type(thing), type(rows).__name__) == (StandIn, "Rows")


def test_source_that_is_incomplete():
    data = quoting("lost", "class Net(Base):\n    pass\n")
    with pytest.raises(MigrationError, match=r'(?s)incomplete.*missing="keep"'):
        modelarchive.load(io.BytesIO(data))
    assert kept(data, "need Base").name == "lost.Net"


def test_incomplete_source_has_a_digest_for_the_rest():
    data = quoting("lost", "class Net(Base):\n    pass\n") + pickle.dumps(os.getcwd)
    with pytest.raises(UntrustedArchiveError) as caught:
        modelarchive.load(io.BytesIO(data), missing="keep")
    with pytest.warns(ArchiveWarning):
        found = modelarchive.load(
            io.BytesIO(data), missing="keep", trust=caught.value.remedy.split("'")[1]
        )
    assert (found[0].name, found[1]) == ("lost.Net", os.getcwd)


def test_the_release_of_its_library_is_saved_with_it(tmp_path):
    files = {
        "stray.py": STRAY,
        "stray-1.2.dist-info/METADATA": "Name: stray\nVersion: 1.2\n",
        "stray-1.2.dist-info/top_level.txt": "stray\n",
    }
    with repo(tmp_path / "site-packages", files) as load:
        data = saved(load("stray").Thing(), carry=False).getvalue()
    with pytest.raises(MigrationError, match=r"pip install stray==1\.2"):
        modelarchive.load(saved(kept(data)))


@pytest.mark.parametrize("trust", [False, True])
def test_each_error_offers_it(written, trust):
    old = written(lambda stray: stray.Thing())
    for data in (old, saved(kept(old)).getvalue()):
        with pytest.raises(modelarchive.ArchiveError, match='missing="keep"'):
            modelarchive.load(io.BytesIO(data), trust=trust)


def test_it_changes_nothing_when_nothing_is_missing():
    assert modelarchive.load(saved({"a": 1}), missing="keep") == {"a": 1}


@pytest.mark.parametrize("missing", ["skip", True, None])
def test_another_value_is_refused(missing):
    with pytest.raises(ValueError, match='missing is "error" or "keep"'):
        modelarchive.load(saved(1), missing=missing)
