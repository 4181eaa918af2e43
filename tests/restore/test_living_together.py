"""What loading does to the rest of the process: memory, files, warnings and tracebacks."""

import copy
import copyreg
import functools
import gc
import linecache
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import warnings
import weakref

import pytest
import torch

from modelarchive import ArchiveWarning
from modelarchive.restore.importer import unloading
from support.capture import X, install, save, save_from_repo

WITH_DATA = {
    "gain.txt": "3",
    "helpers.py": "def double(x): return x * 2",
    "net.py": """
        import enum, pathlib
        class Mode(enum.Enum):
            ON = 1
        def scale(x):
            from helpers import double
            return double(x) * float(pathlib.Path(__file__).with_name("gain.txt").read_text())
        class Net(nn.Module):
            def forward(self, x):
                return scale(x) * Mode.ON.value
    """,
}
PLAIN = {"net.py": "class Net(nn.Module):\n    def forward(self, x):\n        return x.relu()"}
LOGGING = {"net.py": "import logging\nlog = logging.getLogger(__name__)\n" + PLAIN["net.py"]}


def python(program, folder, **options):
    command = [sys.executable, "-B", "-c", program]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("files", "most"), [(PLAIN, 12), (LOGGING, 12), (WITH_DATA, 3)])
def test_loading_again_and_again_does_not_grow_the_process(tmp_path, files, most):
    (tmp_path / "net.marz").write_bytes(save_from_repo(tmp_path, files).data)
    (scratch := tmp_path / "scratch").mkdir()
    program = """if True:
        import copyreg, gc, linecache, pathlib, sys, weakref, modelarchive, torch
        gc.freeze()  # Each unloading would go through all of torch.
        classes = weakref.WeakSet()
        for _ in range(40):
            model = modelarchive.load("net.marz", trust=True)
            model(torch.ones(1)), classes.add(type(model))
        print(
            len(classes),
            sum(name.endswith(".net") for name in sys.modules),
            sum(path.endswith("net.py") for path in linecache.cache),
            len(list(pathlib.Path("scratch").rglob("gain.txt"))),
        )
    """
    done = python(program, tmp_path, env=os.environ | {"TMPDIR": str(scratch)}, check=True)
    assert 0 < max(map(int, done.stdout.split())) <= most
    assert not list(scratch.glob("modelarchive*"))


def call_a_pickled_instance(cls, x):
    return pickle.loads(pickle.dumps(cls(), 2))(x)


@pytest.mark.parametrize(
    "keep",
    [
        copy.deepcopy,
        lambda model: sys.modules[type(model).__module__].scale,
        lambda model: functools.partial(call_a_pickled_instance, type(model)),
    ],
    ids=["a copy", "a function", "a class"],
)
def test_whatever_is_kept_of_a_model_goes_on_working(tmp_path, keep):
    saved = save_from_repo(tmp_path, WITH_DATA)
    kept, dropped = keep(saved.load()), weakref.ref(type(saved.load()))
    gc.collect()
    unloading._unload_unused()
    assert dropped() is None
    assert torch.equal(kept(X), saved.outputs)


def test_a_module_can_be_imported_while_it_is_tried_for_unloading(tmp_path, monkeypatch):
    cls = type(save_from_repo(tmp_path, PLAIN).load())
    gc.collect()
    found = []

    def collect():
        assert cls.__module__ not in sys.modules
        found.append(__import__(cls.__module__, fromlist=["Net"]).Net)

    monkeypatch.setattr(gc, "collect", collect)
    unloading._unload_unused()
    assert found == [cls]
    assert cls in copyreg.dispatch_table
    assert linecache.getline(cls.forward.__code__.co_filename, 1)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs file locks")
def test_the_files_of_a_killed_process_go_with_the_next_load(tmp_path, monkeypatch):
    saved = save_from_repo(tmp_path, WITH_DATA)
    (tmp_path / "net.marz").write_bytes(saved.data)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    living = saved.load()
    program = "import modelarchive, os; m = modelarchive.load('net.marz', trust=True); "
    for _ in range(2):
        ending = f"os.kill(os.getpid(), {signal.SIGKILL:d})"
        python(program + ending, tmp_path, env=os.environ | {"TMPDIR": str(scratch)})
        assert len(list(scratch.rglob("gain.txt"))) == 2
    assert torch.equal(living(X), saved.outputs)


SILENCERS = [
    "import warnings; warnings.filterwarnings('ignore')",
    "from warnings import simplefilter; simplefilter('ignore', UserWarning)",
    "import warnings as w; w.resetwarnings(); w.simplefilter('ignore', append=True)",
    "import warnings; warnings.warn = warnings.showwarning = lambda *args, **kwargs: None",
    "__import__('warnings').simplefilter('ignore')",
]


@pytest.mark.parametrize("silencer", SILENCERS)
@pytest.mark.parametrize("method", ["__setstate__", "forward"])
def test_archived_code_does_not_silence_us(tmp_path, silencer, method):
    net = f"""
        class Net(nn.Identity):
            def {method}(self, given):
                {silencer}
                return super().{method}(given)
    """
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(warnings, "warn", warnings.warn)
        saved = save_from_repo(tmp_path, {"net.py": net})
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always", ArchiveWarning)
        for _ in range(2):
            saved.load(check=True)(X)
        warnings.simplefilter("ignore", ArchiveWarning)
        saved.load(check=True)(X)
    assert [w.category for w in shown] == [ArchiveWarning] * 2


def test_nor_does_a_library_that_it_imports(tmp_path):
    library = {"careless.py": f"{SILENCERS[0]}\n{SILENCERS[3]}\nGAIN = 2"}
    net = (
        "import careless\nclass Net(nn.Module):\n    def forward(self, x): return x * careless.GAIN"
    )
    with install(tmp_path / "site-packages", "careless", library):
        with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
            patch.setattr(warnings, "warn", warnings.warn)
            saved = save_from_repo(tmp_path, {"net.py": net})
        del sys.modules["careless"]
        with warnings.catch_warnings(), pytest.raises(ArchiveWarning, match="no examples"):
            saved.load(check=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_archived_code_still_filters_its_own_warnings_and_saves_again(tmp_path):
    net = """
        import warnings
        from warnings import filterwarnings
        class Net(nn.Module):
            def quieten(self):
                filterwarnings("ignore", "noise")
            def forward(self, x):
                if x.numel() == 0:
                    warnings.warn("noise")
                return x
    """
    model = save(save_from_repo(tmp_path, {"net.py": net}).load()).assert_comes_back()
    assert torch.equal(torch.jit.script(model)(X), X)
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        model(X[:0]), model.quieten(), model(X[:0])
    assert [str(w.message) for w in shown] == ["noise"]


@pytest.mark.slow
def test_an_uncaught_error_shows_the_archived_line(tmp_path):
    (tmp_path / "net.marz").write_bytes(save_from_repo(tmp_path, PLAIN).data)
    (tmp_path / "net.py").write_text("unrelated = True\n" * 20)
    program = """if True:
        import sys, threading, modelarchive
        {}
        model = modelarchive.load("net.marz", trust=True)
        thread = threading.Thread(target=model, args=(1,))
        thread.start(), thread.join()
        try:
            model(1)
        except AttributeError as error:
            raise RuntimeError("outer") from error
    """
    shown = python(program.format(""), tmp_path).stderr
    assert (shown.count("return x.relu()"), "unrelated" in shown) == (2, False)
    own_hook = "sys.excepthook = lambda *args: (print('mine'), sys.__excepthook__(*args))"
    done = python(program.format(own_hook), tmp_path)
    assert (done.stdout, "unrelated" in done.stderr) == ("mine\n", False)
