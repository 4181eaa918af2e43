"""No name, argument, flag, hook id or adapter of a release is gone."""

import hashlib
import zipfile

import pytest

import modelarchive_migrations
from released.surface import RELEASES, SURFACES, broken, signature_facts

REMEDY = 'Users depend on these. See "Compatibility" in docs/architecture.md.'


def test_the_first_release_is_recorded():
    assert {path.name for path in (RELEASES / "06b6198").iterdir()} >= {*SURFACES, "files.json"}


@pytest.mark.parametrize("name", SURFACES)
def test_what_was_released_still_holds(name):
    released = {f for path in RELEASES.glob(f"*/{name}") for f in path.read_text().splitlines()}
    assert released
    assert broken(sorted(released), SURFACES[name]()) == [], REMEDY


def test_every_adapter_in_a_recorded_file_is_pinned():
    for folder in RELEASES.iterdir():
        pinned = {line[:64] for line in (folder / "adapters.sha256").read_text().splitlines()}
        copied = set()
        for path in folder.glob("files/*.marz"):
            with zipfile.ZipFile(path) as archive:
                names = [n for n in archive.namelist() if n.startswith("src/_adapters/builtin/")]
                copied |= {hashlib.sha256(archive.read(name)).hexdigest() for name in names}
        assert copied
        assert copied <= pinned


@pytest.mark.parametrize(
    ("today", "is_compatible"),
    [
        (lambda file, depth=1, *, trust=False: None, True),
        (lambda file=None, depth=1, more=0, *, trust=False, force=False: None, True),
        (lambda file, depth=1, trust=False: None, True),
        (lambda file, depth=1: None, False),
        (lambda path, depth=1, *, trust=False: None, False),
        (lambda file, /, depth=1, *, trust=False: None, False),
        (lambda file, *, depth=1, trust=False: None, False),
        (lambda file, more=0, depth=1, *, trust=False: None, False),
        (lambda file, depth=1, *, trust=True: None, False),
        (lambda file, depth=1, *, trust=False, force: None, False),
    ],
)
def test_a_signature_may_only_grow(today, is_compatible):
    released = list(signature_facts("f", lambda file, depth=1, *, trust=False: None))
    assert (not broken(released, signature_facts("f", today))) is is_compatible


def test_an_edited_adapter_must_be_retired(monkeypatch):
    released, today = [f"{'a' * 64}  pack.Gate"], [f"{'b' * 64}  pack.Gate"]
    assert broken(released, today) == released
    monkeypatch.setattr(modelarchive_migrations, "RETIRED_ADAPTERS", ["a" * 64], raising=False)
    assert broken(released, today) == []
