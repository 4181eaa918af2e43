"""One version of a file on a web server, by range if the server has ranges."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Mapping
from typing import IO, Protocol

from modelarchive.files.faults import replaced
from modelarchive.files.remote.failures import BUSY_STATUSES, Interrupted, errors_explained, retried
from modelarchive.files.remote.versions import Version, differ, version_in_headers

Headers = Mapping[str, str]
Receive = Callable[[bytes], object]
#: Takes a reply's status and headers. Returns what takes its body, or None to leave it unread.
Accept = Callable[[int, Headers], Receive | None]

#: Enough to tell formats apart.
_HEAD = 1 << 12
_CONTENT_RANGE = re.compile(r"bytes[ =](\d+)-\d+/(\d+)")


class Client(Protocol):
    def request(self, method: str, headers: Headers, accept: Accept) -> None:
        """Make one request, following redirects. Raises `Interrupted` if the connection fails."""


class WebObject:
    def __init__(self, name: str, client: Client) -> None:
        self.name, self.size, self._client = name, 0, client
        self._version: Version = {}
        #: The whole file, once a reply has shown that it cannot be had in parts.
        self.copy: IO[bytes] | None = None
        self._is_whole = self._can_resume = False

    def open(self) -> bytes:
        """Fix the size and version, and return the first bytes. A signed URL may refuse HEAD."""
        return self.fetch(0, _HEAD)

    def close(self) -> None:
        if self.copy is not None:
            self.copy.close()

    def fetch(self, start: int, end: int) -> bytes:
        part = b"" if self.copy is not None else self._part(start, end)
        if self.copy is None:
            return part
        furthest = 0
        while not self._is_whole:
            furthest = self._download(self.copy, furthest)
        self.size = self.copy.seek(0, os.SEEK_END)
        self._require_version({}, self.size)
        self.copy.seek(start)
        return self.copy.read(end - start)

    def confirm(self) -> None:
        """Raise if the file has been replaced."""

        def accept(status: int, headers: Headers) -> None:
            if status == 200:
                self._require_version(headers, None)

        with errors_explained(self.name, is_open=True):
            if self.copy is None:
                self._part(0, 1)
            else:
                # A GET would start the whole download again.
                retried(self._client.request)("HEAD", {"Accept-Encoding": "identity"}, accept)

    @retried
    def _part(self, start: int, end: int) -> bytes:
        """As much of the range as came. If there are no ranges, it begins `copy` instead."""
        pieces: list[bytes] = []
        is_all = False

        def accept(status: int, headers: Headers) -> Receive | None:
            nonlocal is_all
            if self._is_part_from(start, status, headers):
                return pieces.append
            self.copy = tempfile.TemporaryFile()  # noqa: SIM115
            is_all = status == 200
            return self._begin(self.copy, headers) if is_all else None

        try:
            self._get({"Range": f"bytes={start}-{end - 1}"}, accept)
            self._is_whole = is_all
        except Interrupted:
            if not pieces and self.copy is None:
                raise
        if not any(pieces) and self.copy is None:
            raise Interrupted("a reply was empty")
        return b"".join(pieces)[: end - start]

    @retried
    def _download(self, copy: IO[bytes], furthest: int) -> int:
        """Take `copy` further than `furthest`, or finish it. Returns how far it now goes."""
        start = copy.tell() if self._can_resume else 0

        def accept(status: int, headers: Headers) -> Receive:
            if status == 200:
                return self._begin(copy, headers)
            if start and self._is_part_from(start, status, headers):
                return copy.write
            self._can_resume = False
            raise Interrupted(f"the server answered {status} when asked for the whole file")

        try:
            self._get({"Range": f"bytes={start}-"} if start else {}, accept)
            if copy.tell() < int(self._version.get("size", 0)):
                raise Interrupted("a reply ended early")
            self._is_whole = True
        except Interrupted:
            if copy.tell() <= furthest:
                raise
        return copy.tell()

    def _get(self, asked: Headers, accept: Accept) -> None:
        def accept_if_sound(status: int, headers: Headers) -> Receive | None:
            _require_success(status, headers)
            return accept(status, headers)

        self._client.request("GET", {"Accept-Encoding": "identity", **asked}, accept_if_sound)

    def _is_part_from(self, start: int, status: int, headers: Headers) -> bool:
        if status == 416 and self.size:
            raise replaced(self.name)
        span = _CONTENT_RANGE.fullmatch(headers.get("content-range", ""))
        if status != 206 or not span or _is_encoded(headers):
            return False
        self._require_version(headers, int(span[2]))
        self.size = int(span[2])
        return int(span[1]) == start

    def _begin(self, copy: IO[bytes], headers: Headers) -> Receive:
        length = None if _is_encoded(headers) else headers.get("content-length")
        self._require_version(headers, int(length) if length else None)
        # With only a size to go by, the rest might be that of another version.
        self._can_resume = not _is_encoded(headers) and bool(self._version.keys() - {"size"})
        copy.seek(0)
        copy.truncate()
        return copy.write

    def _require_version(self, headers: Headers, size: int | None) -> None:
        version = version_in_headers(headers, size)
        if differ(self._version, version):
            raise replaced(self.name)
        self._version = version | self._version


def _is_encoded(headers: Headers) -> bool:
    """Then the reply's sizes and ranges are not those of the file."""
    return headers.get("content-encoding", "").lower() not in ("", "identity")


def _require_success(status: int, headers: Headers) -> None:
    answer = f"the server answered {status}"
    if status in BUSY_STATUSES:
        raise Interrupted(answer, headers.get("retry-after"))
    if status in (404, 410):
        raise FileNotFoundError(answer)
    if status in (401, 403):
        raise PermissionError(answer)
    # An empty file has no range to give, so 416 is the caller's to judge.
    if status not in (200, 206, 416):
        raise OSError(answer)
