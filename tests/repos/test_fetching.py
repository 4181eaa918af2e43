"""`fetch=`: which release is taken from an index, and what is carried of it."""

import io
import stat

import pytest
import torch

import modelarchive
from support.capture import X, net, save, with_prelude
from support.index import gain, migrated, old_file
from support.libraries import ACME, ACME_2, edited, library, which_runs
from support.repos import repo


def growing(index, count=40, every=2):
    """Releases 1.0, 1.1, ... Every so often one gains an attribute, and gives other outputs."""
    releases = [
        gain(*(f"a{n}" for n in range(minor // every)), forward=f"x + {minor // every}")
        for minor in range(count)
    ]
    for minor, files in enumerate(releases):
        index.publish(files, f"1.{minor}")
    return releases


def carried(saved):
    return {name: each.version for name, each in saved.contents.codebases["src"].libraries.items()}


@pytest.mark.parametrize("minor", [0, 7, 22, 39])
def test_the_release_that_fits_is_found_in_a_few_downloads(index, tmp_path, minor):
    old = old_file(tmp_path, growing(index)[minor])
    new = migrated(old, fetch=["acme"])
    assert which_runs(new) == "archived"
    assert not new.report.warnings
    assert len(index.downloads) <= 10
    first = minor // 2 * 2
    release = new.contents.history.written_for["acme"]
    assert (release.earliest, release.before) == (
        f"1.{first}",
        f"1.{first + 2}" if minor < 38 else None,
    )
    assert any(f"the best fit is 1.{first} to 1.{first + 1}" in note for note in new.report.notes)
    assert "acme" not in new.contents.requirements
    assert new.contents.codebases["src"].files == {"licenses/acme/LICENSE": b"Ours."}


def test_a_class_that_came_and_went_is_found(index, tmp_path):
    for minor in range(30):
        index.publish(gain() if 4 <= minor <= 7 else {"acme/__init__.py": ""}, f"1.{minor}")
    migrated(old_file(tmp_path, gain()), fetch=["acme"]).assert_comes_back()


def test_a_pin_decides(index, tmp_path):
    for version, factor in [("1.0", 2), ("1.1.0", 3), ("1.1.4", 4), ("2.0", 5)]:
        index.publish(gain(forward=f"x * {factor}"), version)
    old = old_file(tmp_path, gain(forward="x * 4"))
    migrated(old, fetch=["acme"], saved_with="acme==1.1.4").assert_comes_back()
    assert index.downloads == ["acme-1.1.4-py3-none-any.whl"]
    with pytest.raises(modelarchive.MigrationError, match=r"nearest are 1\.1\.0, 1\.1\.4, 2\.0"):
        migrated(old, fetch=["acme"], saved_with="acme==1.5")


def test_a_pin_of_a_series_is_searched_within(index, tmp_path):
    releases = {"1.1.1": gain("a"), "1.1.2": gain("b"), "1.2": gain("a", forward="x")}
    for version, files in releases.items():
        index.publish(files, version)
    new = migrated(old_file(tmp_path, gain("a")), fetch=["acme"], saved_with="acme==1.1")
    assert carried(new) == {"acme": "1.1.1"}


def test_a_prerelease_is_taken_only_if_it_fits_better(index, tmp_path):
    for version, files in {"1.0": gain(), "2.0rc1": gain("newer"), "2.1rc1": gain()}.items():
        index.publish(files, version)
    assert carried(migrated(old_file(tmp_path, gain()), fetch=["acme"])) == {"acme": "1.0"}
    assert carried(migrated(old_file(tmp_path, gain("newer")), fetch=["acme"])) == {
        "acme": "2.0rc1"
    }


def test_a_round_version_may_be_the_checkpoint_s_own(index, tmp_path):
    for minor in range(3):
        index.publish(gain(forward=f"x * {minor}"), f"1.{minor}")
    old = old_file(tmp_path, gain(), wrap=lambda model: {"model": model, "version": "1.0"})
    assert "would fit as well" in migrated(old, fetch=["acme"]).report.warnings[0]


@pytest.mark.parametrize(
    ("path", "text"), [("acme/extras.py", "from . import K\nK[0] = {}"), ("acme/k.txt", "{}")]
)
def test_releases_may_differ_in_an_effect_or_a_data_file(index, tmp_path, path, text):
    top = "import pathlib\nK = [int((pathlib.Path(__file__).parent / 'k.txt').read_text())]"
    files = gain(forward="x * K[0]", top=f"{top}\nfrom . import extras")
    files |= {"acme/extras.py": "", "acme/k.txt": "1"}
    for minor in (2, 3):
        index.publish(files | {path: text.format(minor)}, f"1.{minor}")
    assert path in migrated(old_file(tmp_path, files), fetch=["acme"]).report.warnings[0]


def test_one_release_that_cannot_be_read_does_not_end_the_search(index, tmp_path):
    releases = growing(index, 5, every=1)
    del index.files["acme-1.2-py3-none-any.whl"]
    new = migrated(old_file(tmp_path, releases[4]), fetch=["acme"])
    assert carried(new) == {"acme": "1.4"}
    assert "1.2 could not be tried" in new.report.warnings[0]


@pytest.mark.parametrize("key", ["version", "acme_version"])
def test_a_release_that_the_file_states_is_taken(index, tmp_path, key):
    for minor in range(9):
        index.publish(gain(forward=f"x * {minor}"), f"8.0.{minor}")
    old = old_file(tmp_path, gain(forward="x * 2"), wrap=lambda m: {"model": m, key: "8.0.2"})
    assert torch.equal(migrated(old, fetch=["acme"]).load()["model"](X), old.outputs)
    assert len(index.downloads) == 1


def test_a_stated_release_that_does_not_fit_is_passed_over(index, tmp_path):
    old = old_file(tmp_path, growing(index)[30], wrap=lambda m: {"model": m, "acme_version": "1.4"})
    assert torch.equal(migrated(old, fetch=["acme"]).load()["model"](X), old.outputs)


def test_releases_that_fit_alike_are_told_apart_by_date_and_warned_of(index, tmp_path):
    for year in range(2019, 2024):
        index.publish(gain(forward=f"x * {year}"), f"1.{year}", day=f"{year}-01-10")
    wrap = lambda model: {"model": model, "date": "2021-06-01T10:00:00"}  # noqa: E731
    old = old_file(tmp_path, gain(forward="x * 2021"), wrap=wrap)
    new = migrated(old, fetch=["acme"])
    [warning] = new.report.warnings
    assert "runs on acme 1.2021" in warning
    assert "1.2023" in warning
    assert "acme.Gain" in warning
    with pytest.warns(modelarchive.ArchiveWarning, match="would fit as well"):
        assert torch.equal(new.load()["model"](X), old.outputs)


def test_a_difference_off_the_forward_path_is_no_warning(index, tmp_path):
    index.publish(ACME, "1.0")
    index.publish(edited(ACME, "acme/zoo.py", "'zoo'", "'farm'"), "1.1")
    assert not migrated(old_file(tmp_path, ACME), fetch=["acme"]).report.warnings


@pytest.mark.slow
def test_examples_decide_among_releases_that_fit(index, tmp_path):
    for factor in (2, 3, 4):
        index.publish(gain(forward=f"x * {factor}"), f"1.{factor}")
    old = old_file(tmp_path, gain(forward="x * 4"))
    example = modelarchive.Example((X,), outputs=old.outputs)
    new = migrated(old, fetch=["acme"], examples=[example], trust=True)
    assert new.report.verified
    assert not new.report.warnings
    assert carried(new) == {"acme": "1.4"}


def test_quoted_text_picks_the_release(index, tmp_path):
    for factor in range(2, 8):
        index.publish(gain(forward=f"x * {factor}"), f"1.{factor}")
    old = old_file(tmp_path, gain(forward="x * 7"), _use_new_zipfile_serialization=False)
    assert carried(migrated(old, fetch=["acme"])) == {"acme": "1.7"}


def test_the_torch_that_a_release_needs_is_evidence(index, tmp_path):
    for minor in range(5, 10):
        index.publish(
            gain(forward=f"x * {minor}"), f"0.{minor}", requires=[f"torch (==1.{minor}.1)"]
        )
    old = old_file(tmp_path, gain(forward="x * 8"))
    assert carried(migrated(old, fetch=["acme"], saved_with="torch==1.8")) == {"acme": "0.8"}


def test_what_the_user_s_code_calls_picks_the_release(index, tmp_path):
    texts = ["", "def scale(x): return x", "def scale(x, by=1): return x * by", "gone = 1"]
    for minor, text in enumerate(texts):
        index.publish({"acme/__init__.py": text}, f"1.{minor}")
    files = with_prelude({"net.py": net("return acme.scale(x, by=3)", "import acme")})
    with repo(tmp_path / "repo", files) as imported:
        old = old_file(tmp_path, {"acme/__init__.py": texts[2]}, lambda acme: imported("net").Net())
        new = migrated(old, fetch=["acme"], source=tmp_path / "repo")
    new.assert_comes_back()
    assert carried(new) == {"acme": "1.2"}


def test_no_release_fits(index, tmp_path):
    index.publish({"acme/__init__.py": ""}, "1.0")
    with pytest.raises(modelarchive.MigrationError, match=r"(?s)No release.*acme.Gain is not def"):
        migrated(old_file(tmp_path, gain()), fetch=["acme"])


class TestWhatMayBeFetched:
    @pytest.mark.parametrize("fetch", [False, True, []])
    def test_a_name_in_a_file_is_no_reason_to_download(self, index, tmp_path, fetch):
        index.publish(gain(), "1.0")
        with pytest.raises(modelarchive.MigrationError, match="fetch="):
            migrated(old_file(tmp_path, gain()), fetch=fetch)
        assert not index.requests

    def test_true_allows_an_installed_library(self, index, tmp_path):
        index.publish(ACME, "1.0")
        old = old_file(tmp_path, ACME)
        with library(tmp_path, ACME_2, "2.0"):
            new = migrated(old, fetch=True)
            assert which_runs(new) == "archived"

    def test_true_does_not_allow_the_namesake_of_a_private_one(self, index, tmp_path):
        index.publish(ACME_2, "1.0")
        old = old_file(tmp_path, ACME)
        with library(tmp_path, info={"direct_url.json": {"url": "file:///a", "dir_info": {}}}):
            migrated(old, fetch=True)
        assert not index.requests

    def test_true_allows_a_well_known_library(self, index, tmp_path):
        files = {"geffnet/__init__.py": gain()["acme/__init__.py"]}
        index.publish(files, "1.0", name="geffnet")
        with library(tmp_path, files, name="geffnet") as imported:
            torch.save(imported().Gain(), tmp_path / "old.pt")
        model = modelarchive.load(tmp_path / "old.pt", fetch=True, trust=True)
        assert torch.equal(model(X), X * 2)

    def test_a_distribution_need_not_be_called_after_its_module(self, index, tmp_path):
        index.publish(gain(), "1.0", name="best-layers")
        migrated(old_file(tmp_path, gain()), fetch="Best_Layers").assert_comes_back()

    def test_only_the_dependencies_that_the_model_reaches_come_too(self, index, tmp_path):
        maths = {"maths/__init__.py": "def triple(x): return x * 3"}
        files = gain(forward="maths.triple(x)", top="import maths, plots")
        index.publish(files, "1.0", requires=["maths<2", "plots"])
        index.publish(maths, "1.0", name="maths")
        index.publish({"maths/__init__.py": "def triple(x): return x"}, "2.0", name="maths")
        index.publish({"plots.py": ""}, "1.0", name="plots")
        new = migrated(old_file(tmp_path, files | maths | {"plots.py": ""}), fetch=["acme"])
        new.assert_comes_back()
        assert carried(new) == {"acme": "1.0", "maths": "1.0"}
        assert not any("plots" in request.target for request in index.requests)

    @pytest.mark.parametrize(
        ("top", "requirement"),
        [
            ("try: from maths import triple\nexcept ImportError: triple = abs", "maths"),
            ("from maths import triple", "acme-maths"),
            (
                "import importlib\n"
                "def optional_import(name): return importlib.import_module(name)\n"
                "maths = optional_import('maths')\ntriple = lambda x: maths.triple(x)",
                "maths; extra == 'all'",
            ),
        ],
    )
    def test_a_dependency_comes_however_it_is_imported(self, index, tmp_path, top, requirement):
        maths = {"maths/__init__.py": "def triple(x): return x * 3"}
        files = gain(forward="triple(x)", top=top)
        index.publish(files, "1.0", requires=[requirement])
        index.publish(maths, "1.0", name=requirement.partition(";")[0])
        migrated(old_file(tmp_path, files | maths), fetch=["acme"]).assert_comes_back()

    def test_a_library_that_a_release_does_not_declare_is_not_fetched(self, index, tmp_path):
        maths = {"maths/__init__.py": "def triple(x): return x * 3"}
        files = gain(forward="maths.triple(x)", top="import maths")
        index.publish(files, "1.0")
        index.publish(maths, "1.0", name="maths")
        new = migrated(old_file(tmp_path, files | maths), fetch=["acme"])
        assert not any("maths" in request.target for request in index.requests)
        assert any("maths" in warning for warning in new.report.warnings)

    @pytest.mark.parametrize("fetch", ["acme==1.0", "../acme", [3], "https://example.test/a.whl"])
    def test_anything_but_names_is_refused(self, tmp_path, fetch):
        with pytest.raises(ValueError, match="names of distributions"):
            migrated(old_file(tmp_path, gain()), fetch=fetch)


class TestDownloads:
    @pytest.mark.parametrize("tag", ["cp36-cp36m-win_amd64", None])
    def test_any_platform_s_wheel_and_an_sdist_will_do(self, index, tmp_path, tag):
        index.publish(ACME, "1.0", tag=tag)
        migrated(old_file(tmp_path, ACME), fetch=["acme"]).assert_comes_back()

    def test_an_index_of_plain_pages_will_do(self, index, tmp_path):
        filename = index.publish(ACME, "1.0")
        index.files["simple/acme/"] = f'<a href="/{filename}">{filename}</a>'.encode()
        new = migrated(old_file(tmp_path, ACME), fetch=["acme"])
        new.assert_comes_back()
        assert any("no SHA-256" in note for note in new.report.notes)

    def test_pip_s_file_of_settings_is_followed(self, index, tmp_path, monkeypatch):
        (links := tmp_path / "links").mkdir()
        filename = index.publish(ACME, "1.0")
        (links / filename).write_bytes(index.files[filename])
        (tmp_path / "pip.conf").write_text(
            f"[global]\nquiet = 1\nno-index = yes\nfind-links = {links}\n"
        )
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        migrated(old_file(tmp_path, ACME), fetch=["acme"]).assert_comes_back()
        assert not index.requests

    def test_a_file_with_another_hash_is_neither_used_nor_kept(self, index, tmp_path):
        filename = index.publish(ACME, "1.0")
        index.files[filename] += b"more"
        with pytest.raises(modelarchive.MigrationError, match="another hash"):
            migrated(old_file(tmp_path, ACME), fetch=["acme"])
        assert not list((tmp_path / "cache").rglob("*.whl"))

    def test_the_cache_is_private_and_is_checked(self, index, tmp_path):
        index.publish(ACME, "1.0")
        old = old_file(tmp_path, ACME)
        migrated(old, fetch=["acme"])
        migrated(old, fetch=["acme"])
        assert len(index.downloads) == 1
        [cached] = (tmp_path / "cache").rglob("*.whl")
        assert stat.S_IMODE(cached.parents[1].stat().st_mode) == 0o700
        cached.write_bytes(b"spoiled")
        migrated(old, fetch=["acme"]).assert_comes_back()
        assert len(index.downloads) == 2

    def test_offline_only_the_cache_serves(self, index, tmp_path):
        index.publish(ACME, "1.0")
        index.publish(ACME, "1.1")
        old = old_file(tmp_path, ACME)
        migrated(old, fetch=["acme"], saved_with="acme==1.0")
        index.__exit__()
        migrated(old, fetch=["acme"], saved_with="acme==1.0").assert_comes_back()
        with pytest.raises(
            modelarchive.MigrationError, match=r"(?s)1.1.*cannot be fetched.*network"
        ):
            migrated(old, fetch=["acme"], saved_with="acme==1.1")

    def test_a_refusal_is_reported_without_the_password(self, index, tmp_path, monkeypatch):
        monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//me:sesame@") + "/simple")
        index.alter = lambda request, reply: setattr(reply, "status", 503)
        with pytest.raises(
            modelarchive.MigrationError, match=r"(?s)cannot be listed.*503"
        ) as raised:
            migrated(old_file(tmp_path, ACME), fetch=["acme"])
        assert "sesame" not in str(raised.value)

    def test_a_name_that_no_index_has(self, index, tmp_path):
        with pytest.raises(modelarchive.MigrationError, match=r"No index .* has acme"):
            migrated(old_file(tmp_path, ACME), fetch=["acme"])


class TestOtherVerbs:
    def test_an_archive_is_made_to_carry_the_release_that_it_records(self, index, tmp_path):
        index.publish(ACME, "1.0")
        index.publish(ACME_2, "2.0")
        with library(tmp_path) as imported:
            saved = save(imported().Gain(), carry=False)
        new = migrated(saved, fetch=["acme"])
        assert which_runs(new) == "archived"
        assert index.downloads == ["acme-1.0-py3-none-any.whl"]
        assert "acme" not in new.contents.requirements

    def test_true_leaves_an_archive_beside_its_own_release_alone(self, index, tmp_path):
        with library(tmp_path) as imported:
            migrated(save(imported().Gain(), carry=False), fetch=True).assert_comes_back()
        assert not index.requests

    def test_the_remedy_of_an_unknown_release_works_on_the_archive(self, index, tmp_path):
        index.publish(ACME, "1.0")
        old = old_file(tmp_path, ACME)
        with library(tmp_path, ACME_2, "2.0"):
            doubtful = migrated(old)
            assert 'fetch=["acme"]' in doubtful.report.warnings[0]
            assert which_runs(migrated(doubtful, fetch=["acme"])) == "archived"

    def test_the_digest_that_open_gives_is_the_one_to_trust(self, index, tmp_path):
        index.publish(ACME, "1.0")
        old = old_file(tmp_path, ACME)
        with modelarchive.open(io.BytesIO(old.data), fetch=["acme"]) as archive:
            digest = archive.code_digest
        with pytest.raises(modelarchive.UntrustedArchiveError, match=digest):
            modelarchive.load(io.BytesIO(old.data), fetch=["acme"])
        model = modelarchive.load(io.BytesIO(old.data), fetch=["acme"], trust=digest)
        assert torch.equal(model(X), old.outputs)

    def test_a_state_dict_is_built_on_a_fetched_library(self, index, tmp_path):
        index.publish(ACME, "1.0")
        old = old_file(tmp_path, ACME, wrap=lambda model: model.state_dict())
        migrated(old, build="acme:Gain()", fetch=["acme"], trust=True).assert_comes_back()

    def test_the_commands(self, index, tmp_path, run):
        index.publish(ACME, "1.0")
        (tmp_path / "old.pt").write_bytes(old_file(tmp_path, ACME).data)
        assert "--fetch-only" in run("migrate", "old.pt", status=1).stderr
        assert run("verify", "old.pt", "--fetch-only", "acme", "--json")["ok"]
        assert run("audit", "old.pt", "--fetch-only", "acme", "--json")["modules"]
        assert run("migrate", "old.pt", "--fetch-only", "acme", "--json")["libraries"] == {
            "acme": "archived"
        }
        run("migrate", "old.pt", "--fetch", "--fetch-only", "acme", status=2)

    @pytest.mark.slow
    def test_a_folder(self, index, tmp_path, run):
        releases = growing(index, 6)
        (tmp_path / "old").mkdir()
        for minor in (0, 5):
            (tmp_path / f"old/{minor}.pt").write_bytes(old_file(tmp_path, releases[minor]).data)
        run("migrate", "old", "--out", "new", "--fetch-only", "acme", "-j", "2")
        outputs = [modelarchive.load(f"new/{minor}.marz", trust=True)(X) for minor in (0, 5)]
        assert torch.equal(torch.stack(outputs), torch.stack([X, X + 2]))


def test_a_release_that_may_replace_the_class_fits_less_well(index, tmp_path):
    replacing = {"acme/__init__.py": gain()["acme/__init__.py"] + "if nn.Mish: Gain = nn.Mish"}
    for version, files in {"1.0": replacing, "1.1": replacing, "1.2": gain()}.items():
        index.publish(files, version)
    migrated(old_file(tmp_path, gain()), fetch=["acme"]).assert_comes_back()
