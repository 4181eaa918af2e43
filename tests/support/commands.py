"""The fixture that runs the command."""

import json

import pytest
from typer.testing import CliRunner

from modelarchive.cli import app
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
