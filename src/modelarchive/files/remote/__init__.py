"""Files at URLs. Importing this imports fsspec, so it waits until there is a URL."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, Any, NamedTuple, cast

import fsspec
from fsspec.utils import infer_compression

from modelarchive.files import CHECKPOINT_INDEX, TORCH_INDEX
from modelarchive.files.remote.failures import errors_explained, retried
from modelarchive.files.remote.filesystems import (
    Options,
    classes_of,
    filesystem_at,
    names_a_protocol,
    options_of_inner_links,
    protocols_of,
)
from modelarchive.files.remote.ranges import RangeReader, Recent
from modelarchive.files.remote.stores import StoredObject, fresh_info
from modelarchive.files.remote.web import WebObject
from modelarchive.files.seekable import temporary_copy
from modelarchive.util.urls import inside, is_web, links_of, protocol_of, shown


class Opened(NamedTuple):
    #: Another than the one asked for, if that is a checkpoint's folder.
    url: str
    stream: IO[bytes]
    #: Raises if the file has been replaced since it was opened.
    confirm: Callable[[], object] = lambda: None


def _index_in(filesystem: Any, folder: str) -> str:
    """The name of the file that a distributed checkpoint's folder is opened by."""
    for name in (CHECKPOINT_INDEX, TORCH_INDEX):
        with suppress(FileNotFoundError):
            fresh_info(filesystem, f"{folder.rstrip('/')}/{name}")
            return name
    return CHECKPOINT_INDEX


class Remote:
    """Opens the files of one read, which last until `cleanup` ends."""

    def __init__(self, storage_options: Options, cleanup: ExitStack) -> None:
        self._options, self._cleanup = dict(storage_options or {}), cleanup
        self._recent = Recent()

    def open(self, url: str) -> Opened:
        # Outside the block, so that a mistyped protocol is not taken for a failed transfer.
        classes_of(url)
        with errors_explained(shown(url)):
            first, *rest = links_of(url)
            if is_web(url):
                from modelarchive.files.remote.web_client import WebClient

                web, _ = filesystem_at(f"{protocol_of(url)}://", self._options)
                return self._on_the_web(url, WebObject(shown(url), WebClient(url, web)))
            if protocol_of(first) in ("zip", "tar") and rest:
                return self._in_a_bundle(url, first, "::".join(rest))
            return self._in_a_store(url)

    def _on_the_web(self, url: str, source: WebObject) -> Opened:
        self._cleanup.callback(source.close)
        head = source.open()
        if source.copy is not None:
            source.copy.seek(0)
            return Opened(url, source.copy, source.confirm)
        return Opened(url, self._by_range(source, head), source.confirm)

    def _in_a_store(self, url: str) -> Opened:
        filesystem, path = filesystem_at(url, self._options)
        info = retried(fresh_info)(filesystem, path)
        if info["type"] == "directory":
            index = retried(_index_in)(filesystem, path)
            url, path = inside(url, index), f"{path.rstrip('/')}/{index}"
            info = retried(fresh_info)(filesystem, path)
        if "hf" in protocols_of(filesystem):
            from modelarchive.files.remote.hub_client import HubClient

            return self._on_the_web(url, WebObject(shown(url), HubClient(filesystem, path)))
        source = StoredObject(shown(url), filesystem, path, info)
        self._cleanup.callback(source.close)
        return Opened(url, source.open() or self._by_range(source), source.confirm)

    def _in_a_bundle(self, url: str, member: str, outer: str) -> Opened:
        """A member is unpacked once, since each step back in it would start it again."""
        protocol = protocol_of(member)
        container = Remote(options_of_inner_links(self._options), self._cleanup).open(outer)
        options = {key: value for key, value in self._options.items() if not names_a_protocol(key)}
        options |= self._options.get(protocol, {})
        if protocol == "tar":
            options.setdefault("compression", infer_compression(shown(outer)))
        options |= {"fo": container.stream, "mode": "r", "skip_instance_cache": True}
        members = fsspec.filesystem(protocol, **options)
        path = member.partition("://")[2]
        if members.isdir(path):
            return self.open(inside(url, _index_in(members, path)))
        with members.open(path, "rb") as stream:
            return Opened(url, temporary_copy(stream, self._cleanup), container.confirm)

    def _by_range(self, source: Any, head: bytes = b"") -> IO[bytes]:
        reader = RangeReader(source, self._recent, head)
        return cast(IO[bytes], self._cleanup.enter_context(reader))
