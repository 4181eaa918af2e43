import functools

import pytest

from modelarchive.collection.stamps import Watch
from support.commands import run as run


@functools.cache
def _watch():
    return Watch(())


@pytest.fixture
def no_workers(monkeypatch):
    """Performs a folder's tasks in this process, which saves starting one for each run."""

    def outcomes(tasks, verb, arguments, hook_files, jobs):
        for task in tasks:
            task.choose_draft()
            yield task.perform(verb, arguments, _watch())

    monkeypatch.setattr("modelarchive.collection.workers.outcomes", outcomes)
