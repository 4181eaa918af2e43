"""`async_save` stores the object as it was at the call, in order, and loses no failure."""

import gc
import io
import os
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import torch

import modelarchive
from modelarchive.api import background
from modelarchive.files import pending
from modelarchive.tensors import snapshot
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
    modelarchive.async_save([], io.BytesIO()).result()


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


@pytest.fixture
def held(gate, monkeypatch):
    """The gate, which opens only once the test's thread waits for a save."""
    wait = pending.Save.wait

    def opening(save):
        if threading.current_thread() is threading.main_thread():
            gate.set()
        wait(save)

    monkeypatch.setattr(pending.Save, "wait", opening)
    return gate


READERS = {
    "load": lambda path: modelarchive.load(path)["w"].item(),
    "open": lambda path: first_weight(path),
    "migrate": lambda path: first_weight(modelarchive.migrate(path).path),
}


def first_weight(path):
    with modelarchive.open(path) as archive:
        return archive.tensors["w"].item()


@pytest.mark.parametrize("verb", READERS)
def test_a_read_waits_for_the_pending_save_of_its_file(tmp_path, held, verb):
    modelarchive.save({"w": torch.zeros(1)}, tmp_path / "best")
    modelarchive.async_save({"w": torch.ones(1)}, tmp_path / "best")
    assert READERS[verb](f"{tmp_path}/./best") == 1


def test_a_migration_lands_after_the_pending_saves(tmp_path, held):
    modelarchive.save("later", tmp_path / "source")
    future = modelarchive.async_save("earlier", tmp_path / "last")
    modelarchive.migrate(tmp_path / "source", tmp_path / "last")
    held.set()
    future.result()
    assert modelarchive.load(tmp_path / "last") == "later"


def test_the_base_of_a_pending_save_is_not_saved_over(tmp_path, held):
    modelarchive.save(pretrained(), tmp_path / "last")
    modelarchive.async_save(pretrained(), tmp_path / "best", base=tmp_path / "last")
    with pytest.raises(ValueError, match="the base of best"):
        modelarchive.save([], tmp_path / "last")


def test_a_link_is_followed_at_the_call(tmp_path, gate):
    modelarchive.save(pretrained(), tmp_path / "0")
    (latest := tmp_path / "latest").symlink_to("0")
    future = modelarchive.async_save(pretrained(), tmp_path / "1", base=latest)
    latest.unlink()
    latest.symlink_to("1")
    gate.set()
    assert future.result().bases == [os.path.realpath(tmp_path / "0")]


def test_a_written_snapshot_is_freed_without_the_collector(tmp_path, monkeypatch):
    blocks, bytes_at = [], snapshot.bytes_at

    def watched(address, nbytes, block):
        blocks.append(weakref.ref(block))
        return bytes_at(address, nbytes, block)

    monkeypatch.setattr(snapshot, "bytes_at", watched)
    modelarchive.save(state := pretrained(rows=5000), tmp_path / "old")
    state = tuned(state, "head")
    state["itself"] = state
    gc.disable()
    try:
        for base in (None, tmp_path / "old"):
            modelarchive.async_save(state, tmp_path / "new", base=base).result()
        snapshot._spare.clear()
        assert [block() for block in blocks] == [None, None]
    finally:
        gc.enable()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can take the memory back.")
def test_a_snapshot_uses_the_memory_of_one_that_is_written(tmp_path, gate):
    first, second, third = torch.randn(3, 50_000).unbind()
    saves = [
        modelarchive.async_save(t.clone(), tmp_path / n) for n, t in [("a", first), ("b", second)]
    ]
    gate.set()
    saves[-1].result()
    (spare,) = snapshot._spare
    modelarchive.async_save(third.clone(), tmp_path / "c").result()
    assert snapshot._spare[0] is spare
    for name, tensor in zip("abc", (first, second, third), strict=True):
        assert torch.equal(modelarchive.load(tmp_path / name), tensor)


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


@pytest.mark.slow
def test_ctrl_c_spares_the_check_of_a_pending_save(tmp_path):
    script = """import modelarchive, os, signal, subprocess, torch
signal.signal(signal.SIGINT, lambda *_: None)
communicate = subprocess.Popen.communicate
def interrupted(*args, **kwargs):
    os.killpg(0, signal.SIGINT)
    return communicate(*args, **kwargs)
subprocess.Popen.communicate = interrupted
saved = modelarchive.async_save(torch.nn.Linear(2, 2), "a", examples=[torch.ones(2)])
assert saved.result().verified
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, start_new_session=True, check=True)
