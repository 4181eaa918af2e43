"""`persistent_class`, `is_persistent` and `upgrade`."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn

import modelarchive
from modelarchive import import_hook, is_persistent, persistent_class, upgrade
from modelarchive.testing import scoped_hooks
from support.capture import X, install, save, save_from_repo, with_prelude
from support.repos import repo

FILES = {
    "blocks.py": """
        from modelarchive import persistent_class
        @persistent_class
        class Block(nn.Linear):
            def __init__(self, width):
                super(Block, self).__init__(width, width)
                self.register_buffer("noise", torch.rand(width), persistent=False)
    """,
    "net.py": """
        import modelarchive
        from blocks import Block
        @modelarchive.persistent_class
        class Net(nn.Module):
            def __init__(self, widths, gain=1):
                super().__init__()
                self.block, self.gain = Block(widths[0]), gain
                self.block.owners = [self]
            def forward(self, x):
                assert isinstance(self.block, Block)
                return (self.block(x) + self.block.noise) * self.gain  # old
    """,
}
MAKE = "from net import Net; model = Net([4], gain=2)"


@pytest.fixture(scope="module")
def pickled(tmp_path_factory):
    """Pickles by `pickle` and by `torch.save`, and the outputs, of a model whose repo is gone."""
    with repo(tmp_path_factory.mktemp("persistent") / "repo", with_prelude(FILES)) as load:
        model, stream = load("net").Net([4], gain=2), io.BytesIO()
        torch.save({"model": model, "weight": model.block.weight}, stream)
        assert type(copy.deepcopy(model)) is type(model)
        return pickle.dumps(model), stream.getvalue(), model(X)


def test_plain_pickle_and_torch_save_carry_the_source(pickled):
    plain, by_torch, outputs = pickled
    checkpoint = torch.load(io.BytesIO(by_torch), weights_only=False)
    assert checkpoint["weight"] is checkpoint["model"].block.weight
    for model in (pickle.loads(plain), checkpoint["model"]):
        assert torch.equal(pickle.loads(pickle.dumps(model))(X), outputs)
        assert model.block.owners[0] is model
        assert (model.init_args, model.init_kwargs.gain) == (([4],), 2)
        assert is_persistent(model)


def test_plain_pickles_pass_through_import_hooks(pickled):
    plain, _, outputs = pickled
    with scoped_hooks():

        @import_hook
        def negate(meta):
            if meta.class_name == "Net":
                meta.state["gain"] *= 2
                meta.module_src = meta.module_src.replace("  # old", " * -1")
            return meta

        assert torch.equal(pickle.loads(plain)(X), outputs * -2)


def test_the_carried_source_is_read_without_running_it(pickled):
    *files, outputs = pickled
    for data in files:
        with pytest.raises(modelarchive.UntrustedArchiveError, match=r"net\.Net"):
            modelarchive.load(io.BytesIO(data))
    assert torch.equal(modelarchive.load(io.BytesIO(files[0]), trust=True)(X), outputs)


def test_arguments_are_recorded_as_they_were_given():
    @persistent_class
    class Stack(nn.Module):
        def __init__(self, widths):
            super().__init__()
            widths.pop()

    class Deep(Stack):
        def __init__(self, depth):
            super().__init__([1] * depth)

    @persistent_class
    class Quiet(nn.Identity):
        _record_init_args = False

    assert pickle.loads(pickle.dumps(Stack([1, 2]))).init_args == ([1, 2],)
    assert pickle.loads(pickle.dumps(Deep(depth=3))).init_kwargs == {"depth": 3}
    assert not hasattr(Quiet(1), "init_args")
    assert list(map(is_persistent, [Stack, Deep(1), nn.Identity, 1])) == [True, True, False, False]


def test_an_installed_class_is_marked_just_in_time(tmp_path):
    files = {
        "acme/__init__.py": "from .layers import Gate",
        "acme/layers.py": """
            from .maths import f
            class Gate(nn.Module):
                def forward(self, x): return f(x)
        """,
        "acme/maths.py": "def f(x): return x * 2",
    }
    with install(tmp_path / "site", "acme", files) as load:
        gate = persistent_class(load("acme").Gate)()
        saved, plain = save(gate), pickle.dumps(gate)
    assert is_persistent(saved.assert_comes_back())
    assert torch.equal(pickle.loads(plain)(X), X * 2)
    assert "acme" not in saved.contents.requirements


def test_a_class_of_torch_is_not_changed():
    layer = persistent_class(nn.Linear)(4, 4)
    assert not is_persistent(nn.Linear)
    assert upgrade(save(layer).assert_comes_back()).init_args == (4, 4)


def test_upgrade_uses_the_live_classes(tmp_path):
    saved = save_from_repo(tmp_path, FILES, MAKE)
    old = saved.load().eval()
    checkpoint = {"model": old, "optimizer": torch.optim.SGD(old.parameters(), lr=1)}
    today = FILES | {"net.py": FILES["net.py"].replace("  # old", " + 1")}
    with repo(tmp_path / "today", with_prelude(today)) as load:
        new = upgrade(checkpoint)
        assert type(new["model"]) is load("net").Net
    assert torch.equal(new["model"](X), saved.outputs + 1)
    assert new["optimizer"].param_groups[0]["params"][0] is new["model"].block.weight
    assert not new["model"].block.training
    assert torch.equal(old(X), saved.outputs)


def test_upgrade_lists_what_does_not_fit(tmp_path):
    old = save_from_repo(tmp_path, FILES, MAKE).load()
    blocks = FILES["blocks.py"].replace('"noise"', '"seed"').replace("width, width", "3, width")
    today = repo(tmp_path / "today", with_prelude(FILES | {"blocks.py": blocks}))
    with today, pytest.raises(modelarchive.MigrationError) as caught:
        upgrade(old)
    assert caught.value.problems == [
        "block.weight has the shape [4, 4], and the live class wants [4, 3]",
        "block.noise has no place in the live class",
        "block.seed is new",
    ]


def test_upgrade_keeps_the_state_of_a_class_that_is_not_persistent(tmp_path):
    text = """
        def act(x): return x * {1}
        class Net(nn.Module):
            def forward(self, x): return self.act(x) + {0}
    """
    make = "import net; model = net.Net(); model.act = net.act"
    old = save_from_repo(tmp_path, {"net.py": text.format(1, 2)}, make).load()
    with repo(tmp_path / "today", with_prelude({"net.py": text.format(3, 4)})):
        assert torch.equal(upgrade(old)(X), X * 4 + 3)


def test_upgrade_finds_functions_and_classes_wherever_they_are_held(tmp_path):
    text = """
        def act(x, k=0): return x * {0} + k
        class Gain:
            value = {0}
        class Net(nn.Module):
            def forward(self, x):
                (first, [second]), third = self.nested, self.named["act"]
                return self.partial(third(second(first(x)))) * self.kind.value
    """
    make = """
        import functools, net
        model = net.Net()
        model.nested, model.named = (net.act, [net.act]), {"act": net.act}
        model.partial, model.kind = functools.partial(net.act, k=1), net.Gain
    """
    old = save_from_repo(tmp_path, {"net.py": text.format(2)}, make).load()
    with repo(tmp_path / "today", with_prelude({"net.py": text.format(3)})):
        assert torch.equal(upgrade(old)(X), (X * 81 + 1) * 3)
    assert torch.equal(old(X), (X * 16 + 1) * 2)


LATE = """
    import modelarchive
    @modelarchive.persistent_class
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.act = nn.Linear(4, 4), nn.Linear(4, 4), nn.Identity()
            self.gain, self.shift = 1, torch.zeros(4)
        def forward(self, x): return self.act(self.b(self.a(x))) * self.gain + self.shift
"""


def upgraded_after(folder, change):
    saved = save_from_repo(folder, {"net.py": LATE}, f"import net; model = net.Net(); {change}")
    with repo(folder / "today", with_prelude({"net.py": LATE})):
        return upgrade(saved.load()), saved.outputs


def test_upgrade_keeps_later_ties_and_plain_tensors(tmp_path):
    new, outputs = upgraded_after(tmp_path, "model.b.weight = model.a.weight; model.shift += 2")
    assert new.a.weight is new.b.weight
    assert torch.equal(new(X), outputs)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("model.gain = 2", "gain"),
        ("model.act = nn.Tanh()", "act"),
        ("model.a.register_forward_hook(lambda *args: None)", "a._forward_hooks"),
    ],
)
def test_upgrade_names_what_changed_after_init(tmp_path, change, named):
    with pytest.warns(modelarchive.ArchiveWarning, match=f"^{named} changed after"):
        upgraded_after(tmp_path, change)


def test_recorded_keywords_are_stored_as_a_plain_dictionary():
    @modelarchive.persistent_class
    class Net(torch.nn.Linear):
        pass

    keywords = Net(2, out_features=3).init_kwargs
    assert copy.deepcopy(keywords).out_features == copy.copy(keywords).out_features == 3
    for data in (save(keywords).data, pickle.dumps(keywords)):
        loaded = modelarchive.load(io.BytesIO(data))
        assert (type(loaded), loaded) == (dict, {"out_features": 3})
