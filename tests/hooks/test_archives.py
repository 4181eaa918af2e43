"""Hooks on whole archives: the object graph, traced graphs, import hooks and history."""

import pytest
import torch

import modelarchive
from modelarchive.testing import scoped_hooks
from support.hooks import ACME_1, ACME_2, installed, register_acme_2
from support.repos import repo

X = torch.tensor([[1.0, -2.0], [0.5, 3.0]])
NET = """
    import functools
    import acme
    import torch

    class Sharp(acme.Gate):
        def forward(self, x):
            return super().forward(x) ** 2

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.gate, self.sharp = acme.Gate(t=0.25), Sharp()
            self.sharp.w = self.gate.w
            self.held, self.bound = acme.scale, functools.partial(acme.scale, k=3)

        def forward(self, x):
            y = self.gate(x) + self.sharp(x)
            return self.held(y) + self.bound(y) + acme.clip(y)
"""


@pytest.fixture
def old(tmp_path):
    """An archive from acme 1, and its outputs. acme 2 is installed."""
    with installed(tmp_path, "1.0", ACME_1), repo(tmp_path / "repo", {"net.py": NET}) as load:
        model = load("net").Net()
        modelarchive.save(model, tmp_path / "old.marz", examples=[X], check=False)
        outputs = model(X)
    with installed(tmp_path, "2.0", ACME_2):
        yield tmp_path / "old.marz", outputs


def migrate(*files, **options):
    return modelarchive.migrate(*files, check=False, **options)


def test_instances_subclasses_held_functions_and_ties_are_migrated(old):
    register_acme_2()
    model = modelarchive.load(old[0], trust=True, check=True)
    assert torch.equal(model(X), old[1])
    assert type(model.gate).__name__ == "Threshold"
    assert model.sharp.weight is model.gate.weight
    assert [name for name, _ in model.named_parameters()] == ["gate.weight"]


def test_without_hooks_the_error_lists_every_name_and_suggests_hooks(old):
    with pytest.raises(modelarchive.MigrationError) as caught:
        modelarchive.load(old[0], trust=True, libraries="installed")
    for part in ("Gate (at gate)", "scale", "@register_module_loader(", 'saved_with="acme<2'):
        assert part in str(caught.value)


def test_a_migrated_archive_needs_no_hooks_and_migrates_to_itself(old):
    with scoped_hooks(packs=False):
        register_acme_2()
        first = migrate(old[0])
        second = migrate(first.path)
    assert not second.changes
    assert second.path.read_bytes() == first.path.read_bytes()
    assert torch.equal(modelarchive.load(first.path, trust=True)(X), old[1])


def test_a_dry_run_lists_the_changes_and_writes_nothing(old):
    register_acme_2()
    before = set(old[0].parent.iterdir())
    report = migrate(old[0], dry_run=True)
    assert set(old[0].parent.iterdir()) == before
    (clip,) = (change for change in report.changes if "acme.clip" in change.hook)
    assert (clip.file, clip.line) == ("net.py", 19)
    assert "+        return self.held(y) + self.bound(y) + acme.clip(y, high=1.0)" in report.diff


def clip_to(high, **options):
    @modelarchive.register_functional_loader("acme.clip", saved_with="acme<2", **options)
    def _(call):
        if high is not None:
            call.kwargs.setdefault("high", high)


def test_a_changed_default_with_no_hook_is_caught_by_replay(old):
    register_acme_2()
    clip_to(None, replace=True)
    with pytest.raises(modelarchive.MigrationError, match="differs"):
        modelarchive.load(old[0], trust=True, check=True)


def test_a_hooks_next_revision_mends_what_it_had_migrated(old):
    register_acme_2()
    clip_to(2.0, replace=True)
    faulty = migrate(old[0]).path
    assert not torch.equal(modelarchive.load(faulty, trust=True)(X), old[1])
    clip_to(1.0, replace=True, revision=2)
    assert torch.equal(modelarchive.load(migrate(faulty).path, trust=True)(X), old[1])


def test_a_hook_that_is_published_later_still_reaches_a_migrated_archive(old):
    with scoped_hooks(packs=False):
        register_acme_2()
        clip_to(None, replace=True, id="nothing")
        early = migrate(old[0]).path
    clip_to(1.0)
    assert torch.equal(modelarchive.load(early, trust=True)(X), old[1])


def test_a_new_saved_with_migrates_again_from_the_original(old):
    register_acme_2()
    new = migrate(old[0]).path
    with pytest.raises(modelarchive.MigrationError, match="Gate"):
        migrate(new, saved_with="acme==2.0")


def test_saving_a_loaded_model_does_not_apply_a_hook_twice(old, tmp_path):
    register_acme_2()

    @modelarchive.register_functional_loader("operator.pow", saved_with="acme<2")
    def _(call):
        call.args[1] += 1

    model = modelarchive.load(old[0], trust=True)
    modelarchive.save(model, tmp_path / "again.marz")
    assert torch.equal(modelarchive.load(tmp_path / "again.marz", trust=True)(X), model(X))


def test_a_library_that_moved_beyond_its_pack_is_a_warning(tmp_path):
    with installed(tmp_path, "2.0", ACME_2) as load:
        modelarchive.save(load("acme").Threshold(), tmp_path / "a.marz", carry=False)
    with (
        installed(tmp_path, "3.0", ACME_2),
        pytest.warns(modelarchive.ArchiveWarning, match="acme"),
    ):
        modelarchive.load(tmp_path / "a.marz", trust=True)


def test_a_module_hook_edits_the_calls_in_a_traced_graph(tmp_path):
    class Pair(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.distance = torch.nn.PairwiseDistance()

        def forward(self, x):
            return self.distance(x, x * 2)

    modelarchive.save(torch.fx.symbolic_trace(Pair()), tmp_path / "a.marz")

    @modelarchive.register_module_loader(torch.nn.PairwiseDistance)
    def _(module):
        for call in module.calls:
            call.args[1] = call.args[0]

    model = modelarchive.load(tmp_path / "a.marz", trust=True)
    assert isinstance(model, torch.fx.GraphModule)
    assert model(X).max() < 1e-5


PAIR = """
    class A:
        value = "a0"

    class B:
        value = "b0"
"""


@pytest.fixture
def pair(tmp_path):
    with repo(tmp_path / "repo", {"pair.py": PAIR}) as load:
        module = load("pair")
        objects = [module.A(), module.A(), module.B()]
        objects[0].size = 1
        modelarchive.save(objects, tmp_path / "pair.marz")
    return tmp_path / "pair.marz"


def test_an_import_hook_sees_each_instance_and_its_edits_are_merged(pair):
    texts = []

    @modelarchive.import_hook
    def _(meta):
        texts.append(meta.module_src)
        letter = meta.class_name.lower()
        meta.module_src = meta.module_src.replace(f"{letter}0", f"{letter}1")
        meta.state["size"] = meta.state.get("size", 0) + 1
        return meta

    loaded = modelarchive.load(pair, trust=True)
    assert [(each.value, each.size) for each in loaded] == [("a1", 2), ("a1", 1), ("b1", 1)]
    assert texts == [texts[0]] * 3


def test_overlapping_edits_of_an_import_hook_are_an_error(pair):
    @modelarchive.import_hook
    def _(meta):
        meta.module_src = meta.module_src.replace("a0", meta.class_name)

    with pytest.raises(modelarchive.MigrationError, match=r"pair.py:3.*overlap"):
        modelarchive.load(pair, trust=True)


def register_transposing(revision, transposes):
    @modelarchive.register_module_loader("acme.Gate", saved_with="acme<2", revision=revision)
    def _(module):
        module.target = "acme.Threshold"
        module.state["level"] = module.state.pop("t")
        weight = module.tensors.pop("w")
        module.tensors["weight"] = weight.t() if transposes else weight


def test_a_revision_cannot_mend_weights_that_were_loaded_and_saved_again(tmp_path):
    files = {"net.py": "import acme\nclass Net(acme.Gate): ..."}
    with installed(tmp_path, "1.0", ACME_1), repo(tmp_path / "repo", files) as load:
        modelarchive.save(load("net").Net(), tmp_path / "old.marz")
    with installed(tmp_path, "2.0", ACME_2):
        with scoped_hooks(packs=False):
            register_transposing(1, transposes=False)
            model = modelarchive.load(tmp_path / "old.marz", trust=True)
            modelarchive.save(model, tmp_path / "again.marz")
        register_transposing(2, transposes=True)
        [warning] = migrate(tmp_path / "again.marz", dry_run=True).warnings
    assert "reaches its source but not its weights" in warning


def test_an_optimizer_whose_weight_a_hook_changed_is_a_warning(tmp_path):
    with installed(tmp_path, "1.0", ACME_1) as load:
        gate = load("acme").Gate()
        optimizer = torch.optim.SGD(gate.parameters(), lr=0.1, momentum=0.9)
        gate(X).sum().backward()
        optimizer.step()
        modelarchive.save([gate, optimizer], tmp_path / "old.marz")
    with installed(tmp_path, "2.0", ACME_2):
        register_transposing(1, transposes=True)
        [warning] = migrate(tmp_path / "old.marz", dry_run=True).warnings
    assert "its optimizer's state was not" in warning
