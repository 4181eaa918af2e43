import functools
import json

import pytest
from typer.testing import CliRunner

from modelarchive.cli import app
from modelarchive.collection.stamps import Watch
from modelarchive.testing import scoped_hooks


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command in a scratch folder. It must end with `status`, and with no traceback."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        with scoped_hooks():
            result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words else result

    return run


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
