"""Reads a remote file by range, so that a read costs its own bytes and little more."""

from __future__ import annotations

import threading
from bisect import bisect_right, insort
from collections import deque
from typing import Protocol

from modelarchive.files.remote.expected import Expected, Span
from modelarchive.files.remote.failures import errors_explained
from modelarchive.files.seekable import SeekableReader
from modelarchive.util.threads import Pool, Task

#: Headers are read in small steps, so short reads are rounded up: by more while they go on.
_LEAST_REQUEST, _MOST_ROUNDING = 1 << 10, 1 << 14
#: A jump up to this is read through, or each of an old file's small tensors would cost requests.
_LONGEST_BRIDGE = 1 << 12
#: While reads follow one another, requests grow up to this, so that latency stops counting.
_MOST_READ_AHEAD = 1 << 24
#: Threads read a file's pieces nearly in order, so a gap of this much still counts as following.
_NEARBY = 1 << 22
_MOST_HELD = 1 << 26


class RangeSource(Protocol):
    """One version of a remote file."""

    name: str
    size: int

    def fetch(self, start: int, end: int) -> bytes:
        """The bytes from `start` towards `end`: at least one, and all of that version."""


class Recent:
    """The latest replies. The files of one read share it, so that many shards hold no more."""

    def __init__(self) -> None:
        self._replies: dict[RangeSource, dict[int, bytes]] = {}
        self._starts: dict[RangeSource, list[int]] = {}
        self._oldest_first: deque[tuple[RangeSource, int]] = deque()
        self._held = 0
        self._lock = threading.Lock()

    def around(self, source: RangeSource, position: int) -> tuple[int, bytes, int]:
        """The start and bytes of the last reply up to `position`, and where the next starts."""
        with self._lock:
            starts = self._starts.get(source, [])
            after = bisect_right(starts, position)
            following = starts[after] if after < len(starts) else source.size
            if not after:
                return 0, b"", following
            return starts[after - 1], self._replies[source][starts[after - 1]], following

    def add(self, source: RangeSource, start: int, data: bytes) -> None:
        with self._lock:
            self._replies.setdefault(source, {})[start] = data
            insort(self._starts.setdefault(source, []), start)
            self._oldest_first.append((source, start))
            self._held += len(data)
            while self._held > _MOST_HELD:
                source, start = self._oldest_first.popleft()
                self._starts[source].remove(start)
                self._held -= len(self._replies[source].pop(start))

    def forget(self, source: RangeSource) -> None:
        with self._lock:
            self._starts.pop(source, None)
            self._held -= sum(map(len, self._replies.pop(source, {}).values()))
            self._oldest_first = deque(key for key in self._oldest_first if key[0] is not source)


class RangeReader(SeekableReader):
    """`head` is the start of the file, if opening it brought that.

    What the caller has said to `expect` is fetched on another thread, a little ahead of the reads.
    For any other read it guesses how much to fetch.
    """

    def __init__(self, source: RangeSource, recent: Recent, head: bytes) -> None:
        super().__init__(source.size)
        self._source, self._recent, self._used = source, recent, 0
        self._fetched = self._last_end = len(head)
        self._block = _MOST_HELD // 8
        self._expected = Expected(self._block, _LONGEST_BRIDGE)
        self._coming: dict[Span, Task[int]] = {}
        self._fetcher = Pool(1)
        #: Not every file system takes two requests for one file at a time.
        self._turn = threading.Lock()
        if head:
            recent.add(source, 0, head)

    def close(self) -> None:
        if not self.closed:
            self._fetcher.shutdown()
            self._recent.forget(self._source)
        super().close()

    def expect(self, start: int, size: int) -> None:
        self._expected.add(start, min(start + size, self._size))

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        parts = []
        while (position := self._position) < end:
            self._await_expected(position)
            start, data, _ = self._recent.around(self._source, position)
            if position >= start + len(data):
                start, data = self._fetch_for(position, end)
            parts.append(memoryview(data)[position - start : end - start])
            self._position += len(parts[-1])
            self._used += len(parts[-1])
        return b"".join(parts)

    def _await_expected(self, position: int) -> None:
        for span in self._expected.take(position, position + 2 * self._block):
            self._coming[span] = self._fetcher.submit(self._fetch_all, *span)
        for start, end in list(self._coming):
            if start <= position < end:
                # Only the reads that were not expected say how far to guess.
                self._used -= self._coming.pop((start, end)).result()

    def _fetch_all(self, position: int, end: int) -> int:
        """Returns how many bytes were not at hand."""
        fetched = 0
        with self._turn:
            while position < end:
                start, data, following = self._recent.around(self._source, position)
                if position >= start + len(data):
                    start, data = position, self._fetch(position, min(end, following))
                    fetched += len(data)
                position = start + len(data)
        return fetched

    def _fetch_for(self, position: int, end: int) -> tuple[int, bytes]:
        """The start and bytes of a reply, which may have been cut before `position`."""
        with self._turn:
            start, data, following = self._recent.around(self._source, position)
            if (gap := position - start - len(data)) >= 0:
                is_near = gap <= _LONGEST_BRIDGE
                doubled = min(2 * len(data), _MOST_ROUNDING) if is_near else 0
                stop = max(end, position + max(_LEAST_REQUEST, doubled, self._read_ahead()))
                start = position - gap if is_near else position
                data = self._fetch(start, min(stop, following))
                self._fetched += len(data)
                self._last_end = start + len(data)
        return start, data

    def _read_ahead(self) -> int:
        """As much as keeps all that may have been fetched in vain to an eighth of what was used."""
        if abs(self._position - self._last_end) > _NEARBY:
            return 0
        return min(self._used // 8 - max(self._fetched - self._used, 0), _MOST_READ_AHEAD)

    def _fetch(self, start: int, end: int) -> bytes:
        with errors_explained(self._source.name, is_open=True):
            data = self._source.fetch(start, min(end, start + _MOST_READ_AHEAD))
        self._recent.add(self._source, start, data)
        return data
