"""Progress of long work, counted in bytes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]

_SECONDS_A_FRAME = 0.1


@contextmanager
def tracking(label: str, total: int | None, shown: bool) -> Iterator[Advance]:
    """Yield a function, safe in any thread, that moves a bar on stderr if `shown`."""
    if not shown:
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn(label, markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    # rich would start a thread, which cannot be done at exit, and replace the process's streams.
    bar = progress.Progress(
        *columns,
        console=console,
        transient=console.is_terminal,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    with bar:
        task, drawn = bar.add_task(label, total=total), time.monotonic()

        def advance(done: int) -> None:
            nonlocal drawn
            bar.advance(task, done)
            if time.monotonic() - drawn > _SECONDS_A_FRAME:
                drawn = time.monotonic()
                bar.refresh()

        yield advance
