"""A migrated archive remembers the release that its hooks brought it to."""

import pytest
import torch

import modelarchive
from modelarchive.testing import scoped_hooks
from support.hooks import ACME_1, ACME_2, installed

X = torch.tensor([[1.0, -2.0], [0.5, 3.0]])
HOOKS = """
import modelarchive

COVERS = ["acme==2"]

@modelarchive.register_module_loader("acme.Gate", saved_with="acme<2"{})
def _(module):
    module.target = "acme.Threshold"
    module.state["level"] = module.state.pop("t")
    module.tensors["weight"] = module.tensors.pop("w").t()
"""


def pack(folder, text):
    """A pack's hooks stay registered, so each test has one of its own."""
    return installed(folder, "1", {"gate_hooks.py": text}, folder.name, pack="gate_hooks")


@pytest.fixture(autouse=True)
def _with_packs(only_the_tests_own_hooks):
    with scoped_hooks():
        yield


@pytest.fixture
def old(tmp_path):
    with installed(tmp_path, "1.0", ACME_1) as load:
        modelarchive.save(gate := load("acme").Gate(), tmp_path / "old.marz", carry=False)
        return tmp_path / "old.marz", gate(X)


@pytest.fixture
def new(old, tmp_path):
    """Migrated on acme 2.4 by a pack that is gone, and whose id states no boundary."""
    with installed(tmp_path, "2.4", ACME_2), pack(tmp_path, HOOKS.format(', id="gate"')):
        return modelarchive.migrate(old[0], check=False).path


def test_inspect_and_export_go_by_it(new, run, tmp_path):
    with modelarchive.open(new) as archive:
        assert archive.manifest["history"]["brought_to"] == {"acme": "2.4"}
        assert archive.manifest["version"] == "1.1"
    assert "brought to acme 2.4" in " ".join(run("inspect", new).stdout.split())
    run("export", new, tmp_path / "out")
    assert "acme==2.4" in (tmp_path / "out/requirements.txt").read_text().split()


@pytest.mark.parametrize(
    ("release", "warning"),
    [("2.4", ""), ("2.5", "cover only 2.4"), ("1.5", "brought it to acme 2.4, and the older 1.5")],
)
def test_warnings_go_by_it(new, tmp_path, release, warning):
    with installed(tmp_path, release, ACME_2):
        found = modelarchive.verify(new).warnings
    assert [warning in each for each in found] == [True] * bool(warning)


def test_a_release_beyond_the_hooks_is_not_recorded_as_covered(old, tmp_path):
    with installed(tmp_path, "3.0", ACME_2):
        with pack(tmp_path, HOOKS.format("")):
            report = modelarchive.migrate(old[0], check=False)
        [warning] = modelarchive.verify(report.path).warnings
    assert "cover only 2" in warning


def test_on_the_first_release_it_goes_back_without_its_hooks(old, tmp_path):
    with installed(tmp_path, "2.4", ACME_2), pack(tmp_path, HOOKS.format("")):
        new = modelarchive.migrate(old[0], check=False).path
    with installed(tmp_path, "1.0", ACME_1):
        assert torch.equal(modelarchive.load(new, trust=True)(X), old[1])


def test_hooks_that_become_a_pack_are_not_applied_twice(tmp_path):
    text = HOOKS.partition("    module.target")[0].format("") + '    module.state["t"] += 1'
    with installed(tmp_path, "1.0", ACME_1) as load:
        modelarchive.save(load("acme").Gate(t=1), tmp_path / "old.marz", carry=False)
    with installed(tmp_path, "2.0", ACME_1):
        with scoped_hooks():
            exec(text, {})
            new = modelarchive.migrate(tmp_path / "old.marz", check=False).path
        with pack(tmp_path, text):
            assert modelarchive.load(new, trust=True).t == 2
