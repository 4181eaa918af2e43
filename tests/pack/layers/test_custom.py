"""Subclasses of stock layers, and their constructors, against what old releases gave."""

from functools import cache

import numpy as np
import pytest
import torch

import modelarchive
from modelarchive.testing import migrate_source
from support.layers import DATA, assert_gives

CASES = sorted(path.stem for path in (DATA / "custom").glob("*.pt"))
#: What only a saved instance shows, and a constructor call does not.
SAVED_ONLY = ("small_inputs", "untracked")
pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning:torch", "ignore:.*Turning track_running_stats off"
)


@cache
def migrated_source(release):
    return migrate_source((DATA / "custom.py").read_text(), saved_with=f"torch=={release}")


@pytest.mark.parametrize("case", CASES)
def test_saved_and_rebuilt_models_give_the_old_outputs(case, tmp_path):
    release, name = case.split("-")
    x, *outputs = (array for _, array in sorted(np.load(DATA / "custom" / f"{case}.npz").items()))
    archive = tmp_path / "model.marz"
    old = DATA / "custom" / f"{case}.pt"
    modelarchive.migrate(old, archive, source=DATA / "custom.py", saved_with=f"torch=={release}")
    saved = modelarchive.load(archive, trust=True)
    assert_gives(saved, [x], outputs)
    assert_gives(saved.double().float(), [x], outputs)

    if name not in SAVED_ONLY:
        rebuilt = getattr(migrated_source(release).load(), name)()
        rebuilt.load_state_dict(saved.state_dict())
        assert_gives(rebuilt, [x], outputs)


def test_warns_where_source_stops_tracking_statistics():
    (warning,) = migrated_source("1.4").report.warnings
    assert "track_running_stats" in warning


def test_calls_of_the_thnn_backend_become_functions():
    text = "def f(m, x): return m._backend.Embedding.apply(x, m.weight, -1, None, 2, False, False)"
    table, rows = torch.nn.Embedding(3, 2), torch.tensor([2])
    output = migrate_source(text, saved_with="torch==0.3.1").load().f(table, rows)
    output.sum().backward()
    assert torch.equal(output, table(rows))
    assert table.weight.grad[2].tolist() == [1, 1]
