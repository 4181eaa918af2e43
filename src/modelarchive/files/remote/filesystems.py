"""From a URL and the user's options to an fsspec file system."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import fsspec
from fsspec.asyn import get_loop
from fsspec.implementations.cached import CachingFileSystem
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.registry import known_implementations

from modelarchive.files.remote.loop import keep_working_at_exit
from modelarchive.util.urls import is_web, links_of, protocol_of

Options = Mapping[str, Any] | None


def filesystem_at(url: str, storage_options: Options) -> tuple[Any, str]:
    """Options may be filed under their protocols' names. Those of other protocols are left out."""
    links = links_of(url)
    own_names = {_implementation(name): name for name in map(protocol_of, links)}
    options = {}
    for key, value in (storage_options or {}).items():
        if not names_a_protocol(key) or not isinstance(value, Mapping):
            options[key] = value
        elif name := own_names.get(_implementation(key)):
            # A copy, since fsspec adds to it.
            options[name] = {**options.get(name, {}), **value}
    if is_web(links[-1]):
        from modelarchive.files.remote.web_client import with_defaults

        web = protocol_of(links[-1])
        own = options.pop(web, {})
        options = options | {web: with_defaults(own)} if links[1:] else with_defaults(own | options)
    filesystem, path = fsspec.core.url_to_fs(url, **options)
    if underlying(filesystem, path)[0].async_impl:
        keep_working_at_exit(get_loop())
    return filesystem, path


def names_a_protocol(key: str) -> bool:
    return key in fsspec.registry or key in known_implementations


def _implementation(protocol: str) -> str:
    """The same for a protocol's two names, such as http and https, or gs and gcs."""
    return known_implementations.get(protocol, {}).get("class", protocol)


def classes_of(url: str) -> list[type]:
    """Each link's. A protocol that is unknown or not installed raises fsspec's own error."""
    return [fsspec.get_filesystem_class(protocol_of(link)) for link in links_of(url)]


def options_of_inner_links(storage_options: Options) -> dict[str, Any]:
    """Those that are filed under no protocol's name are for a chain's first link alone."""
    return {key: value for key, value in (storage_options or {}).items() if names_a_protocol(key)}


def protocols_of(filesystem: Any) -> tuple[str, ...]:
    protocol = filesystem.protocol
    return (protocol,) if isinstance(protocol, str) else tuple(protocol)


def underlying(filesystem: Any, path: str) -> tuple[Any, str]:
    """Where a file is really kept, under any caches and prefixes."""
    while True:
        if isinstance(filesystem, DirFileSystem):
            filesystem, path = filesystem.fs, f"{filesystem.path.rstrip('/')}/{path}"
        elif isinstance(filesystem, CachingFileSystem):
            filesystem = filesystem.fs
        elif hasattr(filesystem, "sync_fs"):
            filesystem = filesystem.sync_fs
        else:
            return filesystem, filesystem._strip_protocol(path)
