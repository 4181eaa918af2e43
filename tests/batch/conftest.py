import functools

import pytest

from modelarchive.batch.stamps import Watch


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

    monkeypatch.setattr("modelarchive.batch.workers.outcomes", outcomes)
