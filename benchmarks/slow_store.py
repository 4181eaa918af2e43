"""A load over HTTP from a store on loopback whose speed is limited."""

from __future__ import annotations

import io
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.request import urlopen

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.site import Site

BYTES_A_SECOND = 200e6
_STEP = 1 << 20


class _SlowSite(Site):
    """All its connections share one wire."""

    _wire, _free_at = threading.Lock(), 0.0

    def send(self, connection: IO[bytes], body: bytes) -> None:
        for start in range(0, len(body), _STEP):
            part = memoryview(body)[start : start + _STEP]
            with self._wire:
                # One step may be caught up on, since waking and writing take time too.
                begins = max(self._free_at, time.monotonic() - _STEP / BYTES_A_SECOND)
                self._free_at = arrives = begins + len(part) / BYTES_A_SECOND
            time.sleep(max(arrives - time.monotonic(), 0))
            connection.write(part)


@contextmanager
def serving(paths: Iterable[Path]) -> Iterator[str]:
    """The URL under which another process serves these files."""
    site = _SlowSite()

    def serve() -> None:
        # With views, the wire does not wait while a range is copied.
        site.files = {path.name: memoryview(path.read_bytes()) for path in paths}
        for data in site.files.values():
            site.tag_of(data)
        ready.set()
        site.serve_forever()

    context = multiprocessing.get_context("fork")
    ready, server = context.Event(), context.Process(target=serve)
    server.start()
    try:
        ready.wait()
        yield site.url
    finally:
        server.kill()
        site.server_close()


def downloading(load: Callable[[io.BytesIO], object]) -> Callable[[str], object]:
    """The peers read no URLs, so they get the whole file in one request."""
    return lambda url: load(io.BytesIO(urlopen(url).read()))
