"""Code that imports `pkg_resources` runs where that is gone, and is left alone where it is not."""

import importlib.util
import json
import shutil
from pathlib import Path

import pytest
import torch

import modelarchive
from modelarchive.testing import assert_migrates, migrate_source
from support.libraries import library
from support.repos import repo, write_files

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("pkg_resources") is not None, reason="pkg_resources is installed"
)

RANKS = json.loads((Path(__file__).parents[2] / "data/setuptools/ranks.json").read_text())
NAMES = "DistributionNotFound, VersionConflict, get_distribution, parse_requirements, require"
VERSIONS = "import pkg_resources as pkg\ndef f(text): return pkg.parse_version(text)\n"


@pytest.fixture(scope="module")
def old():
    return migrate_source(f"from pkg_resources import {NAMES}").load()


@pytest.fixture
def _distributions(tmp_path, monkeypatch):
    needs = {
        "acme_top": ["acme-base>=1.7", 'acme-gpu; extra == "gpu"', 'gone; python_version < "3"'],
        "acme_base": ["acme-top"],
        "acme_stale": ["acme-base<1"],
    }
    for name, required in needs.items():
        lines = [
            f"Name: {name}",
            "Version: 1.8.0a0+git",
            *(f"Requires-Dist: {r}" for r in required),
        ]
        write_files(tmp_path, {f"{name}-1.8.dist-info/METADATA": "\n".join(lines)})
    monkeypatch.syspath_prepend(tmp_path)


def test_versions_are_ordered_as_they_were():
    migrated = assert_migrates(VERSIONS)
    assert migrated.report.warnings == []
    parse = migrated.load().f
    for first, rank in RANKS.items():
        for second, other in RANKS.items():
            a, b = parse(first), parse(second)
            assert (a < b, a == b, a >= b) == (rank < other, rank == other, rank >= other), (a, b)


@pytest.mark.usefixtures("_distributions")
def test_get_distribution(old):
    found = old.get_distribution("acme-stale>1")
    assert (found.key, found.version) == ("acme-stale", "1.8.0a0+git")
    with pytest.raises(old.DistributionNotFound, match="'acme-gpu' distribution was not found"):
        old.get_distribution("acme-gpu")
    with pytest.raises(old.VersionConflict):
        old.get_distribution("acme-top>=1.8")


@pytest.mark.usefixtures("_distributions")
def test_require_follows_dependencies_markers_and_extras(old):
    found = old.require("acme-top", 'gone; python_version < "3"')
    assert [each.key for each in found] == ["acme-top", "acme-base"]
    with pytest.raises(old.DistributionNotFound, match="acme-gpu"):
        old.require("acme-top[gpu]")
    with pytest.raises(old.VersionConflict, match="acme-base"):
        old.require(["acme-stale"])


def test_parse_requirements(old):
    lines = ["# Base\n", "Py_YAML>=5.3  # why\n", "\n", "torch \\\n  ==1.7"]
    found = [(each.name, each.key, each.specs) for each in old.parse_requirements(lines)]
    assert found == [("Py_YAML", "py-yaml", [(">=", "5.3")]), ("torch", "torch", [("==", "1.7")])]


def test_a_model_finds_its_data_file(tmp_path):
    net = """
        import torch
        from pkg_resources import resource_filename

        class Net(torch.nn.Module):
            def forward(self, x):
                with open(resource_filename("gains", "data/gain.txt")) as file:
                    return x * float(file.read())
    """
    files = {"gains/__init__.py": net, "gains/data/gain.txt": "3"}
    with repo(tmp_path / "then", files | {"pkg_resources.py": "resource_filename = 0"}) as imported:
        torch.save(imported("gains").Net(), tmp_path / "old.pt")
    source, pin = write_files(tmp_path / "repo", files), f"torch=={torch.__version__}"
    modelarchive.migrate(tmp_path / "old.pt", tmp_path / "new.marz", source=source, saved_with=pin)
    assert modelarchive.load(tmp_path / "new.marz", trust=True)(torch.ones(())) == 3


def test_a_part_of_packaging_in_the_archive_is_not_relied_on():
    assert migrate_source({"model": VERSIONS, "packaging": ""}).load().f("1.10").release == (1, 10)


def test_an_archived_one_is_left_alone():
    texts = {"model": VERSIONS, "pkg_resources": "parse_version = len\n"}
    assert migrate_source(texts).sources == texts


def test_an_installed_one_is_left_alone(tmp_path):
    with repo(tmp_path / "site", {"pkg_resources.py": "parse_version = len"}):
        assert migrate_source(VERSIONS).sources == {"model": VERSIONS}


@pytest.mark.parametrize("use", ["pkg_resources.working_set", "pkg_resources"])
def test_code_that_is_ready_for_its_absence_still_finds_it_absent(use):
    text = f"""
        try:
            import pkg_resources
        except ImportError:
            pkg_resources = None
        def f(): return 0 if pkg_resources is None else {use}
        def g():
            try:
                import pkg_resources
                return {use}
            except ImportError:
                return 0
    """
    module = migrate_source(text).load()
    assert (module.f(), module.g()) == (0, 0)


def test_a_carried_library_is_a_distribution(tmp_path):
    text = """
        import torch

        class Gain(torch.nn.Module):
            def forward(self, x):
                import pkg_resources
                return pkg_resources.require("acme>1")[0].version
    """
    with library(tmp_path, {"acme/__init__.py": text}, "1.5") as imported:
        torch.save(imported().Gain(), tmp_path / "old.pt")
        source = shutil.copytree(next(tmp_path.glob("*/site-packages")), tmp_path / "release")
    pin = f"torch=={torch.__version__}"
    modelarchive.migrate(tmp_path / "old.pt", tmp_path / "new.marz", source=source, saved_with=pin)
    assert modelarchive.load(tmp_path / "new.marz", trust=True)(None) == "1.5"
