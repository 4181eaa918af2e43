"""The package indexes that the user's pip is set up for."""

from __future__ import annotations

import ast
import logging
import os
import re
import ssl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from logging.handlers import BufferingHandler
from pathlib import Path

import httpx2
from packaging.version import Version
from unearth import Link, PackageFinder
from unearth.auth import MultiDomainBasicAuth
from unearth.errors import HashMismatchError, UnpackError
from unearth.fetchers import PyPIClient
from unearth.preparer import download_link

from modelarchive.errors import MigrationError
from modelarchive.repos.fetching.cache import Cache, Offer
from modelarchive.util.progress import tracking

_OFFLINE = (
    "Check the network and what `pip config list` shows, or download the release elsewhere and "
    "pass its wheel or sdist as source=."
)
#: Only source is taken, so the platform whose wheels are smallest comes first.
_PREFERRED = (r"-none-any\.whl$", r"macosx.*\.whl$", r"win.*\.whl$", r"\.whl$", r"\.(tar|zip|tgz)")
_PIP_SECTIONS = ("global", "install", "download", ":env:")


def pip_settings() -> dict[str, str]:
    # In the working folder, a file named pip.py would be run in its place.
    command = [sys.executable, "-m", "pip", "config", "list"]
    command.append("-vvvvvvvvv")  # With `quiet` among its settings, pip would print none of them.
    done = subprocess.run(command, capture_output=True, text=True, cwd=sys.prefix)
    if done.returncode:
        summary = f"pip's configuration cannot be read: {(done.stderr or done.stdout).strip()}"
        raise MigrationError(summary, remedy="Correct it, so that `pip config list` works.")
    entries = re.findall(r"(?m)^([^.\s]+)\.([\w-]+)=(.*)$", done.stdout)
    return {
        key.removeprefix("default-"): ast.literal_eval(value)
        for wanted in _PIP_SECTIONS
        for section, key, value in entries
        if section == wanted
    }


class Index:
    def __init__(self, shows_progress: bool) -> None:
        self._shows_progress = shows_progress
        self._links: dict[str, Link] = {}
        #: What went wrong with the indexes that did not answer, by distribution.
        self._faults: dict[str, list[str]] = {}

    @cached_property
    def _settings(self) -> dict[str, str]:
        return pip_settings()

    def _listed(self, key: str) -> list[str]:
        return list(map(os.path.expanduser, self._settings.get(key, "").split()))

    @cached_property
    def _index_urls(self) -> list[str]:
        if self._settings.get("no-index", "0").lower() in ("1", "true", "yes", "on", "y", "t"):
            return []
        main = self._listed("index-url") or [each["url"] for each in PackageFinder().sources]
        return main + self._listed("extra-index-url")

    @cached_property
    def _cache(self) -> Cache:
        return Cache([*self._index_urls, *self._listed("find-links")])

    def _session(self) -> PyPIClient:
        settings = self._settings
        cert, proxy = os.path.expanduser(settings.get("cert", "")), settings.get("proxy", "")
        try:
            place = {"capath" if os.path.isdir(cert) else "cafile": cert or None}
            context = ssl.create_default_context(**place)  # type: ignore[arg-type]
            if "client-cert" in settings:
                context.load_cert_chain(os.path.expanduser(settings["client-cert"]))
            return PyPIClient(
                auth=MultiDomainBasicAuth(prompting=False, index_urls=self._index_urls),
                trusted_hosts=self._listed("trusted-host"),
                verify=context,
                proxy=(proxy if "://" in proxy else f"http://{proxy}") if proxy else None,
                timeout=float(settings.get("timeout", 15)),
                follow_redirects=True,
            )
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise MigrationError(
                f"pip's certificate, proxy or timeout cannot be used ({type(error).__name__}).",
                remedy="Check what `pip config list` shows.",
            ) from None

    def offers(self, name: str) -> list[Offer]:
        """One file of each release, oldest first. Offline, those that were listed last time."""
        links, faults = self._list(name)
        self._faults[name] = faults
        if faults and (remembered := self._cache.offers(name)):
            self._links |= {link.filename: link for _, link in links}
            return remembered
        if faults and not links:
            raise MigrationError(f"The releases of {name} cannot be listed:", faults, _OFFLINE)
        by_version: dict[Version, list[Link]] = {}
        for version, link in links:
            by_version.setdefault(Version(Version(version).public), []).append(link)
        offers = [self._offer(version, by_version[version]) for version in sorted(by_version)]
        if offers and not faults:
            self._cache.remember(name, offers)
        return offers

    def _list(self, name: str) -> tuple[list[tuple[str, Link]], list[str]]:
        sources = [{"index_urls": [url]} for url in self._index_urls]
        sources += [{"find_links": [url]} for url in self._listed("find-links")]
        links, faults = [], []
        with closing(self._session()) as session, _complaints() as complaints:
            for source in sources:
                where = Link(next(iter(source.values()))[0]).redacted
                try:
                    finder = PackageFinder(session, ignore_compatibility=True, **source)  # type: ignore[arg-type]
                    found = finder.find_all_packages(name, allow_yanked=True)
                    links += [(p.version, p.link) for p in found if p.version and _rank(p.link)]
                except Exception as error:
                    # pip passes over a folder of links that is not there.
                    faults += [f"{where}: {error}"] * ("://" in where)
            said = [record.getMessage() for record in complaints]
        # Some indexes answer 403 for a name that they do not have.
        faults += [
            each for each in said if not re.search(r"\((404|403)\)" if links else r"\(404\)", each)
        ]
        return links, faults

    def _offer(self, version: Version, links: list[Link]) -> Offer:
        link = min(links, key=lambda link: (link.is_yanked, _rank(link), link.filename))
        self._links[link.filename] = link
        uploads = [each.upload_time.date().isoformat() for each in links if each.upload_time]
        digest = (link.hash_option or {}).get("sha256", [""])[0].lower()
        is_yanked = all(each.is_yanked for each in links)
        return Offer(str(version), link.filename, digest, min(uploads, default=""), is_yanked)

    def file(self, name: str, offer: Offer) -> Path:
        """From the cache, or else downloaded and checked against the hash that the index gives."""
        if cached := self._cache.file(offer):
            return cached
        if (link := self._links.get(offer.filename)) is None:
            raise MigrationError(
                f"{offer.filename} cannot be fetched:", self._faults[name], _OFFLINE
            )
        with self._cache.incoming() as folder, closing(self._session()) as session:
            try:
                file = self._download(session, link, folder)
            except HashMismatchError:
                raise MigrationError(
                    f"{offer.filename} has another hash than its index gives, and was not used.",
                    remedy="Try again. If it stays so, tell whoever runs the index.",
                ) from None
            except (httpx2.HTTPError, UnpackError, OSError) as error:
                fault = str(error).replace(link.normalized, link.redacted)
                raise MigrationError(
                    f"{offer.filename} cannot be fetched:", [fault], _OFFLINE
                ) from None
            return file if link.is_file else self._cache.keep(file)

    def _download(self, session: PyPIClient, link: Link, folder: Path) -> Path:
        with tracking(link.filename, None, self._shows_progress) as advance:
            seen = 0

            def report(link: Link, completed: int, total: int | None) -> None:
                nonlocal seen
                advance(completed - seen)
                seen = completed

            return download_link(session, link, folder, link.hash_option, report)  # type: ignore[arg-type]


def _rank(link: Link) -> int:
    """From 1, for the best. 0 for what is no wheel or sdist, or has a path in its name."""
    if not re.fullmatch(r"\w[\w.+!-]*", link.filename) or link.is_vcs:
        return 0
    return next((i for i, kind in enumerate(_PREFERRED, 1) if re.search(kind, link.filename)), 0)


@contextmanager
def _complaints() -> Iterator[list[logging.LogRecord]]:
    """unearth only logs that an index has refused it."""
    logger, handler = logging.getLogger("unearth"), BufferingHandler(sys.maxsize)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
