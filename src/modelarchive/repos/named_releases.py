"""A release of a library as a user names it: a folder, a wheel, an sdist or a pin."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from modelarchive.environment.installed import distributions, locate
from modelarchive.errors import MigrationError
from modelarchive.releases import library_name, parse_stack, release_numbers
from modelarchive.repos.bundles import ReleaseBundle, is_bundle, open_bundle, source_tree
from modelarchive.repos.folders import code_files
from modelarchive.util.text import closest

_VERSION = re.compile(r"""(?m)^(?:__)?version(?:__)?\s*(?::\s*str\s*)?=\s*["'](\d[\w.+!-]*)["']""")


class NamedRelease(NamedTuple):
    name: str
    #: Empty if it does not say.
    version: str
    #: A function that reads each file, by its path from where imports start.
    files: Mapping[str, Callable[[], bytes]]


def open_release(given: str, shows_progress: bool = False) -> NamedRelease:
    """A bare name is the installed release."""
    path = Path(given).expanduser()
    if path.is_dir():
        found = _of_a_folder(path.resolve())
    elif is_bundle(path):
        bundle = open_bundle(path)
        is_whole = isinstance(bundle, ReleaseBundle)
        found = _of_a_bundle(bundle) if is_whole else _of_a_tree(dict(bundle.files), path.stem)  # type: ignore[arg-type]
    elif "==" in given:
        found = _of_a_bundle(_fetched(given, shows_progress))
    elif release := installed_release(given):
        found = release
    else:
        raise ValueError(
            f"{given!r} is not a folder, a wheel, an sdist, a pin such as timm==0.6.13, or "
            "the name of an installed library."
        )
    if not any(name.endswith(".py") for name in found.files):
        raise ValueError(
            f"{given!r} holds no Python package. Give the folder that has the package."
        )
    return found


def installed_release(name: str) -> NamedRelease | None:
    distribution = distributions().get(library_name(name))
    if distribution is None:
        return None
    files = {}
    for location in filter(None, map(locate, distribution.modules)):
        starts = location.folders or filter(None, [location.file])
        for file in (file for start in starts for file in code_files(start)):
            if location.root and file.is_relative_to(location.root):
                files[file.relative_to(location.root).as_posix()] = file.read_bytes
    return NamedRelease(distribution.name, distribution.version, files)


def _of_a_bundle(bundle: ReleaseBundle) -> NamedRelease:
    return NamedRelease(bundle.name, bundle.version, bundle.files)


def _of_a_folder(folder: Path) -> NamedRelease:
    root = folder.parent if (folder / "__init__.py").is_file() else folder
    listed = [*code_files(folder), *filter(Path.is_file, [folder / "pyproject.toml"])]
    found = _of_a_tree({f.relative_to(root).as_posix(): f.read_bytes for f in listed}, folder.name)
    tops = {path.partition("/")[0].removesuffix(".py") for path in found.files}
    owners = [each for each in distributions([str(root)]).values() if each.modules & tops]
    return (
        found._replace(name=owners[0].name, version=owners[0].version)
        if len(owners) == 1
        else found
    )


def _of_a_tree(files: dict[str, Callable[[], bytes]], label: str) -> NamedRelease:
    """A checkout has no metadata, so its name and version are read where projects keep them."""
    placed = source_tree(files)
    tops = sorted({path.partition("/")[0].removesuffix(".py") for path in placed})
    project = files.get("pyproject.toml", bytes)().decode(errors="replace")
    name = re.search(r"""(?m)^name\s*=\s*["']([\w.-]+)["']""", project)
    homes = [f"{top}/{file}.py" for top in tops for file in ("__init__", "version", "_version")]
    homes += [f"{top}.py" for top in tops]
    texts = [
        project,
        *(placed[home]().decode(errors="replace") for home in homes if home in placed),
    ]
    version = next(filter(None, map(_VERSION.search, texts)), None)
    packages = [top for top in tops if f"{top}/__init__.py" in placed] or tops or [label]
    return NamedRelease(
        library_name(name[1] if name else packages[0]), version[1] if version else "", placed
    )


def _fetched(pin: str, shows_progress: bool) -> ReleaseBundle:
    from modelarchive.repos.fetching.index import Index

    [(name, release), *_] = parse_stack(pin, "A release").items()
    index = Index(shows_progress)
    offers = index.offers(name)
    wanted = [o for o in offers if release_numbers(o.version) == release_numbers(release.version)]
    if not wanted:
        raise MigrationError(
            f"No index that pip is set up for has {name} {release.version}."
            f"{closest(release.version, [offer.version for offer in offers])}",
            remedy="Correct the pin, or give that release's wheel or folder.",
        )
    exact = [offer for offer in wanted if offer.version == release.version] or wanted[-1:]
    bundle = open_bundle(index.file(name, exact[0]))
    return bundle if isinstance(bundle, ReleaseBundle) else ReleaseBundle({}, {})
