"""Files from old releases of pandas load through the installed one's compatibility code."""

import io
import json
import runpy
import subprocess
import sys
from functools import cache

import pytest

import modelarchive
from modelarchive.hooks.run import libraries
from support.formats import DATA
from support.objects import saved

pytestmark = pytest.mark.slow

FOLDER = DATA.parent / "pandas"


@pytest.fixture(autouse=True, scope="module")
def _pandas_is_parsed_once():
    """Each load reads the source of the installed classes, to see whether the file fits them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(libraries, "Scopes", cache(libraries.Scopes))
        yield


def loaded(file):
    return modelarchive.load(file, trust=True)


def migrated(file):
    modelarchive.migrate(file, new := io.BytesIO())
    return loaded(io.BytesIO(new.getvalue()))


def saved_again(file):
    return loaded(saved(loaded(file)))


@pytest.mark.parametrize("read", [loaded, migrated, saved_again])
@pytest.mark.parametrize("release", ["0.25.3", "1.0.5", "1.1.5", "1.3.5", "1.5.3", "2.2.3"])
def test_the_values_are_those_that_it_had(release, read):
    described = runpy.run_path(str(FOLDER / "write.py"))["described"]
    checkpoint = read(FOLDER / f"pandas{release}.pt")
    found = {name: described(value) for name, value in checkpoint["values"].items()}
    assert found == json.loads(checkpoint["described"])


def test_a_checkpoint_with_a_model():
    checkpoint = loaded(FOLDER / "checkpoint-pandas1.1.pt")
    assert list(checkpoint["s"]) == ["a", "b", "c"]
    assert checkpoint["t"]["2020-01-02"] == 2


def test_what_pandas_no_longer_reads_is_named_and_can_be_kept():
    file = FOLDER / "unreadable.pt"
    with pytest.raises(modelarchive.MigrationError, match="FrozenNDArray cannot be found"):
        loaded(file)
    with pytest.warns(modelarchive.ArchiveWarning, match="FrozenNDArray"):
        found = modelarchive.load(file, trust=True, missing="keep")
    assert (found["weight"].tolist(), found["levels"].name) == ([1, 1], "pandas.core.series.Series")


def test_pandas_is_not_imported_without_trust():
    script = """
import io, sys, modelarchive
modelarchive.migrate(sys.argv[1], io.BytesIO())
try:
    modelarchive.load(sys.argv[1], missing="keep")
except modelarchive.UntrustedArchiveError:
    print("pandas" in sys.modules)
"""
    command = [sys.executable, "-c", script, FOLDER / "pandas1.1.5.pt"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "False\n"
