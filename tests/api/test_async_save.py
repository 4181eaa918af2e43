"""`async_save` stores the object as it was at the call, in order, and loses no failure."""

import gc
import io
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch

import modelarchive
from modelarchive.api import background
from support.bases import assert_same, pretrained, tuned


@pytest.fixture
def gate(monkeypatch):
    """No save is written until it is set. A first one holds the queue."""
    event = threading.Event()

    class Waiting(io.BytesIO):
        def write(self, data):
            event.wait()
            return super().write(data)

    first = modelarchive.async_save([], Waiting())
    yield event
    event.set()
    first.result()
    background.wait_for()


def test_what_changes_after_the_call_is_not_saved(tmp_path, gate, monkeypatch):
    large = torch.randn(3_000_000)
    state = {
        "large": large,
        "view": large[5:9],
        "small": torch.ones(3),
        "sparse": torch.eye(2).to_sparse(),
        "array": np.arange(4),
        "bytes": bytearray(b"ab"),
        "losses": [1.0],
    }
    modelarchive.save(state, tmp_path / "expected", metadata={"losses": state["losses"]})
    monkeypatch.chdir(tmp_path)
    future = modelarchive.async_save(state, "found", metadata={"losses": state["losses"]})
    for name in ("large", "small", "sparse", "array"):
        state[name] *= 2
    state["bytes"][0] = 0
    state["losses"].append(0.5)
    monkeypatch.chdir(tmp_path.parent)
    assert not future.done()
    gate.set()
    assert future.result().ok
    assert (tmp_path / "found").read_bytes() == (tmp_path / "expected").read_bytes()


def test_saves_land_in_order_and_may_rest_on_each_other(tmp_path, gate):
    weights = pretrained()
    modelarchive.async_save(weights, tmp_path / "old")
    for step in range(5):
        weights = tuned(weights, "head", seed=step)
        future = modelarchive.async_save(weights, tmp_path / "last", base=tmp_path / "old")
    gate.set()
    assert future.result().bases
    assert_same(modelarchive.load(tmp_path / "last"), weights)


def test_a_plain_save_lands_after_those_that_are_pending(tmp_path, gate):
    future = modelarchive.async_save("earlier", tmp_path / "last")
    threading.Timer(0.1, gate.set).start()
    modelarchive.save("later", tmp_path / "last")
    future.result()
    assert modelarchive.load(tmp_path / "last") == "later"


def test_a_snapshot_waits_for_room(tmp_path, gate, monkeypatch):
    monkeypatch.setattr(background, "_MOST_BYTES", 6000)
    modelarchive.async_save(torch.ones(1000), tmp_path / "first")
    threading.Timer(0.1, gate.set).start()
    modelarchive.async_save(torch.ones(1000), tmp_path / "second")
    assert (tmp_path / "first").exists()


def test_what_cannot_be_stored_is_raised_at_once(tmp_path):
    with pytest.raises(modelarchive.CaptureError, match="lock"):
        modelarchive.async_save({"lock": threading.Lock()}, tmp_path / "a")


def test_a_failure_that_was_taken_is_not_printed(tmp_path, capsys):
    future = modelarchive.async_save([], tmp_path / "a", base=tmp_path / "gone")
    with pytest.raises(FileNotFoundError):
        future.result()
    del future
    gc.collect()
    assert modelarchive.async_save([], tmp_path / "a").result().ok
    assert capsys.readouterr().err == ""


@pytest.mark.slow
def test_exit_finishes_the_saves_and_prints_the_failures(tmp_path):
    script = """import atexit, modelarchive, torch
net = torch.nn.Linear(900, 900)
modelarchive.async_save(net, "dropped", base="gone")
kept = modelarchive.async_save(net, "kept", base="gone")
modelarchive.async_save(net, "checked", examples=[torch.ones(900)])
net.reset_parameters()
atexit.register(modelarchive.async_save, net, "late")
raise SystemExit(3)
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checked", "late"]
    assert sorted(line.split()[1] for line in run.stderr.splitlines()) == ["dropped", "kept"]
    assert run.returncode == 3
    modelarchive.load(tmp_path / "checked", check=True)
