"""What installers leave on disk, and which distribution each module is taken to belong to."""

import pytest

from modelarchive.environment.installed import distribution_of, distributions, is_stray
from modelarchive.hooks.registry import Pack, installed_packs
from support.repos import write_files

HEADERS = "Metadata-Version: 2.1\nName: Acme.Tools\nVersion: 1.2\n"
INFO = "acme_tools-1.2.dist-info"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(files, folder="site-packages"):
        monkeypatch.syspath_prepend(write_files(tmp_path / folder, files))
        return tmp_path / folder

    return install


@pytest.mark.parametrize(
    "file",
    [
        f"{INFO}/METADATA",
        "Acme.Tools-1.2.dist-info/METADATA",
        "acme-tools-1.2.dist-info/METADATA",
        "acme_tools-1.2-py3.10.egg-info/PKG-INFO",
        "acme_tools.egg-info/PKG-INFO",
        "acme_tools-1.2.egg-info",
    ],
)
def test_each_layout_gives_the_name_and_the_version(install, file):
    install({file: HEADERS, "acme_tools.py": ""})
    found = distribution_of("acme_tools")
    assert (found.name, found.version) == ("acme-tools", "1.2")
    assert distributions()["acme-tools"] is found


def test_the_record_tells_the_modules(install):
    rows = ["one.py", "two/x.py", "three.abi3.so", "LICENSE", "x.pth", "../bin/x", f"{INFO}/RECORD"]
    install({f"{INFO}/METADATA": HEADERS, f"{INFO}/RECORD": "".join(f"{r},,\n" for r in rows)})
    assert distributions()["acme-tools"].modules == {"one", "two", "three"}


def test_distributions_may_share_a_namespace_package(install):
    files = {}
    for name in ("left", "right"):
        files[f"{name}-1.dist-info/METADATA"] = f"Name: {name}\nVersion: 1\n"
        files[f"{name}-1.dist-info/RECORD"] = f"acme/{name}.py,,\n"
        files[f"acme/{name}.py"] = ""
    install(files)
    assert [distribution_of(f"acme.{name}").name for name in ("left", "right")] == ["left", "right"]


@pytest.mark.parametrize(
    "files",
    [
        {"acme_tools.egg-info/PKG-INFO": HEADERS},
        {
            f"{INFO}/METADATA": HEADERS,
            f"{INFO}/direct_url.json": '{"url": "file:///x", "dir_info": {"editable": true}}',
        },
    ],
)
def test_an_editable_install_is_the_users_code_but_no_stray(install, files):
    install({**files, "acme_tools.py": "", "beside.py": ""}, "checkout")
    assert distribution_of("acme_tools") is None
    assert (is_stray("acme_tools"), is_stray("beside")) == (False, True)


def test_extras_are_not_needed(install):
    needs = ["A_b>=1.*", "c (<2) ; python_version > '3'", "d; extra == 'x'", "e[extra]"]
    install({f"{INFO}/METADATA": HEADERS + "".join(f"Requires-Dist: {n}\n" for n in needs)})
    assert distributions()["acme-tools"].needs == ["a-b", "c", "e"]


def test_damaged_metadata_stops_nothing(install):
    before = installed_packs()
    site = install(
        {
            "acme_tools-1.1.dist-info/RECORD": "",
            f"{INFO}/direct_url.json": "[",
            f"{INFO}/entry_points.txt": "[console_scripts]\nno value",
            "acme_tools.py": "",
        }
    )
    (site / INFO / "METADATA").write_bytes(HEADERS.encode() + b"Author: Andr\xe9\n")
    assert distribution_of("acme_tools").version == "1.2"
    assert installed_packs() == before


def test_a_pack_is_the_module_that_its_entry_point_names(install):
    points = "[modelarchive.migrations]\n# a = b\nacme = acme.hooks:x [y]\n\n[other]\nc = d"
    install({f"{INFO}/METADATA": HEADERS, f"{INFO}/entry_points.txt": points})
    assert [pack for pack in installed_packs() if pack.name != "builtin"] == [
        Pack("acme", "acme.hooks")
    ]
