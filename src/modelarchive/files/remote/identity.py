"""Where a URL's bytes are really kept, so that two spellings of one file can be told."""

from __future__ import annotations

import posixpath
from typing import Any

import fsspec
from fsspec.implementations.cached import CachingFileSystem
from fsspec.implementations.dirfs import DirFileSystem

from modelarchive.files.remote.filesystems import (
    Options,
    filesystem_at,
    options_of_inner_links,
    protocols_of,
    underlying,
)
from modelarchive.files.remote.stores import fresh_info
from modelarchive.files.remote.versions import differ, version_in_info
from modelarchive.util.urls import links_of, protocol_of

#: A file system, and a path in it.
Whereabouts = tuple[Any, str]


def outermost_file(url: str) -> str:
    """The URL of the zip or other bundle that `url` lies in, or else `url` itself."""
    links = links_of(url)
    bundles = [n for n, link in enumerate(links[:-1]) if not _passes_through(protocol_of(link))]
    return "::".join(links[bundles[-1] + 1 :]) if bundles else url


def _passes_through(protocol: str) -> bool:
    kind = fsspec.get_filesystem_class(protocol)
    return issubclass(kind, CachingFileSystem | DirFileSystem) or protocol.startswith("async")


def place_of(url: str, storage_options: Options) -> Whereabouts:
    outermost = outermost_file(url)
    options = storage_options if outermost == url else options_of_inner_links(storage_options)
    filesystem, path = underlying(*filesystem_at(outermost, options))
    # The options can name a bundle too.
    bundle: Any = getattr(filesystem, "of", None)
    return underlying(bundle.fs, bundle.path) if hasattr(bundle, "fs") else (filesystem, path)


def are_one_object(first: Whereabouts, second: Whereabouts) -> bool | None:
    """None if their names cannot tell, as when a web site serves a bucket."""
    (filesystem, path), (other, other_path) = first, second
    if type(filesystem) is not type(other):
        return None
    if _plain(path) != _plain(other_path):
        has_no_links = filesystem.async_impl or "memory" in protocols_of(filesystem)
        return False if has_no_links else None
    # Two servers can have a file of the same name.
    try:
        versions = [version_in_info(fresh_info(*place)) for place in (first, second)]
    except FileNotFoundError:
        return False
    except PermissionError:
        return True
    return not differ(*versions)


def _plain(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))
