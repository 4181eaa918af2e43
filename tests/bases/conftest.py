import pytest

import modelarchive
from support.bases import pretrained, tuned


@pytest.fixture
def weights(tmp_path, monkeypatch):
    """Those of `new.marz`, which has `old.marz` as its base. Both are in the working folder."""
    monkeypatch.chdir(tmp_path)
    modelarchive.save(pretrained(), "old.marz")
    modelarchive.save(weights := tuned(pretrained(), "head"), "new.marz", base="old.marz")
    return weights
