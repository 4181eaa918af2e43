"""A save or load inside another, as from a signal handler, a finalizer or a `__reduce__`."""

import gc
import io
import os
import signal
import subprocess
import sys
import threading
import warnings
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import modelarchive
from modelarchive.quiet import without_warnings
from modelarchive.util.signals import handlers_deferred
from support.objects import assert_same
from support.repos import repo

posix = pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs fork and SIGUSR1")


def dumps(obj, **options):
    file = io.BytesIO()
    modelarchive.save(obj, file, **options)
    return file.getvalue()


def loads(data, **options):
    return modelarchive.load(io.BytesIO(data), **options)


def weights(seed):
    """The first is too small for a thread, so the interrupted one codes it."""
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(size, generator=generator) for size in (12_000, 40_000)]


def equal(got, wanted):
    return all(torch.equal(*pair) for pair in zip(got, wanted, strict=True))


@contextmanager
def interrupted(action, files, one_in=1):
    """Call `action` before each line of `files` that this thread comes to for the first time.

    With `one_in`, it is called at that share of the lines.
    """
    seen = set()

    def trace(frame, event, argument):
        if not frame.f_globals.get("__name__", "").startswith(files):
            return None
        if (place := (frame.f_code, frame.f_lineno)) not in seen:
            seen.add(place)
            if len(seen) % one_in == 0:
                action()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)
    assert len(seen) > 30


@contextmanager
def handling(handler):
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.slow
def test_at_every_line_that_codes_a_tensor():
    outer, inner = weights(1), weights(2)
    outer_bytes, inner_bytes = dumps(outer), dumps(inner)
    files = ("modelarchive.tensors.codec", "modelarchive.container.storages")
    inner_results = []
    with interrupted(lambda: inner_results.append(dumps(inner) == inner_bytes), files):
        assert dumps(outer) == outer_bytes
    with interrupted(lambda: inner_results.append(equal(loads(inner_bytes), inner)), files):
        assert equal(loads(outer_bytes), outer)
    assert all(inner_results)


def test_the_threads_of_the_inner_load_wait_for_nothing_of_the_outer():
    large = [torch.arange(2.2e6)]
    data, results = dumps(large), []
    members = "modelarchive.container.members"
    with interrupted(lambda: results.append(equal(loads(data), large)), members):
        assert equal(loads(data), large)
    assert all(results)


@pytest.mark.slow
def test_throughout_a_save_and_a_load(tmp_path):
    """ONE_LINE_IN=1 tries every line, which takes a quarter of an hour."""
    source = "import torch\nclass Net(torch.nn.Linear):\n    def twice(self): return 2 * self.bias"
    with repo(tmp_path / "repo", {"net.py": source}) as imported:
        outer, inner = imported("net").Net(100, 100), imported("net").Net(90, 90)
        outer_bytes, inner_bytes = dumps(outer), dumps(inner)
        loads(outer_bytes, trust=True)

        def nested():
            modelarchive.save(inner, tmp_path / "latest.marz")
            assert (tmp_path / "latest.marz").read_bytes() == inner_bytes
            assert torch.equal(loads(inner_bytes, trust=True).twice(), inner.twice())

        with interrupted(nested, "modelarchive", int(os.environ.get("ONE_LINE_IN", 17))):
            modelarchive.save(outer, tmp_path / "outer.marz")
            loaded = modelarchive.load(tmp_path / "outer.marz", trust=True)
    assert (tmp_path / "outer.marz").read_bytes() == outer_bytes
    assert torch.equal(loaded.twice(), outer.twice())
    assert gc.isenabled()


@posix
def test_a_handler_may_read_the_archive_that_is_being_read():
    class Preempted(io.BytesIO):
        signals = 0

        def read(self, size=-1):
            if self.signals:
                self.signals -= 1
                signal.raise_signal(signal.SIGUSR1)
            return super().read(size)

    tensors, got = dict(zip("ab", weights(1), strict=True)), []
    file = Preempted(dumps(tensors))
    with modelarchive.open(file) as archive, handling(lambda *_: got.append(archive.tensors["b"])):
        file.signals = 1
        got.append(archive.tensors["a"])
    assert equal(got, [tensors["b"], tensors["a"]])


def test_in_a_reduce():
    class Nested:
        def __reduce__(self):
            return list, (loads(dumps(weights(2))),)

    first, second = loads(dumps([weights(1), Nested()]), trust=True)
    assert equal(first + second, weights(1) + weights(2))


def test_the_warnings_of_the_inner_call_are_its_own():
    unchecked = dumps([1])

    class Held:
        pass

    @modelarchive.register_reducer(Held)
    def reduce(value):
        loads(unchecked, check=True)
        warnings.warn("the reducer's doubt", modelarchive.ArchiveWarning, stacklevel=1)
        warnings.warn("a library's noise", FutureWarning, stacklevel=1)
        return list, ()

    with pytest.warns(modelarchive.ArchiveWarning, match="no examples") as caught:
        report = modelarchive.save(Held(), io.BytesIO())
    assert (len(caught), report.warnings) == (1, ["the reducer's doubt"])
    with pytest.warns(modelarchive.ArchiveWarning, match="no examples"), without_warnings():
        loads(unchecked, check=True)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_under_another_default_device():
    held = [*weights(1), torch.eye(3).to_sparse(), torch.eye(3).to_sparse_csr(), torch.Generator()]
    data = dumps(held)
    with torch.device("meta"):
        written, loaded = dumps(held), loads(data)
    assert written == data
    assert_same(loaded[:-1], held[:-1])


@posix
def test_a_handler_never_finds_the_model_as_an_example_has_it():
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.Dropout())
    found = []

    def checkpoint(*_):
        found.append(dumps([model, torch.get_rng_state()]))

    class Preempting(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            if function is torch.nn.functional.dropout:
                signal.raise_signal(signal.SIGUSR1)
            return super().__torch_function__(function, types, args, kwargs)

    checkpoint()
    example = modelarchive.Example(torch.eye(2).as_subclass(Preempting), training=True)
    with handling(checkpoint):
        dumps(model, examples=[example], check=False)
    assert len(found) > 1
    assert len(set(found)) == 1


@posix
def test_a_deferred_handler_runs_once_the_block_ends_even_by_an_error():
    events = []

    def handler(number, frame):
        events.append(number)

    def block():
        with handlers_deferred(), handlers_deferred():
            signal.raise_signal(signal.SIGUSR1)
            events.append("the block")
            raise KeyError

    with handling(handler):
        with pytest.raises(KeyError):
            block()
        assert signal.getsignal(signal.SIGUSR1) is handler
    assert events == ["the block", signal.SIGUSR1]


@posix
def test_a_handler_that_is_set_meanwhile_stays_and_can_chain():
    events = []
    with handling(lambda *_: events.append("old")):
        with handlers_deferred():
            old = signal.signal(signal.SIGUSR1, lambda *both: (events.append("new"), old(*both)))
        signal.raise_signal(signal.SIGUSR1)
    assert events == ["new", "old"]


@pytest.mark.slow
@posix
@pytest.mark.parametrize("verb", ["save", "load"])
def test_while_the_first_call_is_importing(tmp_path, verb):
    file, model = tmp_path / "net.marz", torch.nn.Linear(200, 200)
    modelarchive.save(model, file, examples=[torch.ones(200)], check=False)
    program = Path(__file__).with_name("first_calls.py")
    subprocess.run([sys.executable, program, verb, file], check=True, timeout=240)


def test_a_load_waits_for_a_pack_that_another_thread_is_importing(tmp_path, monkeypatch):
    from modelarchive.hooks import registry

    gate = "import threading\nbegun, asked = threading.Event(), threading.Event()"
    pack = "import gate\ngate.begun.set()\ngate.asked.wait(0.3)\nWHOLE = True"
    monkeypatch.setattr(registry, "installed_packs", lambda: [registry.Pack("slow", "slow")])
    with repo(tmp_path / "repo", {"gate.py": gate, "slow.py": pack}) as imported:
        gate, first = imported("gate"), threading.Thread(target=registry.load_packs)
        first.start()
        gate.begun.wait()
        registry.load_packs()
        is_whole = hasattr(sys.modules["slow"], "WHOLE")
        gate.asked.set()
        first.join()
    assert is_whole


@posix
def test_a_handler_may_swap_weights_in_and_out(monkeypatch):
    from modelarchive.container import writer

    weight, swapped, coded = torch.zeros(40_000), threading.Event(), threading.Event()

    def handler(*_):
        weight.add_(1), swapped.set(), coded.wait(60), weight.zero_()

    def compress(*args, real=writer._compress):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        swapped.wait(0.5)  # It runs out if the handler is put off, as it should be.
        result = real(*args)
        coded.set()
        return result

    def run_on_a_thread(task, real=writer.Task.result):
        coded.wait(60)
        return real(task)

    monkeypatch.setattr(writer, "_compress", compress)
    monkeypatch.setattr(writer.Task, "result", run_on_a_thread)
    with handling(handler):
        data = dumps(weight)
    assert swapped.is_set()
    assert not loads(data).any()
