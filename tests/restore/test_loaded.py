"""A loaded model is an ordinary model."""

import copy
import inspect
import io
import multiprocessing
import pickle
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import torch

import modelarchive
from support.capture import X, save, save_from_repo
from support.repos import repo


def files(gain):
    return {
        "net.py": "from models import Net",
        "utils.py": f"GAIN = {gain}\nSHIFT = 0\ndef scale(x): return x * GAIN + SHIFT",
        "models/__init__.py": """
            import utils
            class Net(nn.Linear):
                def __init__(self):
                    super().__init__(4, 4)
                    self.act = utils.scale
                def forward(self, x):
                    from utils import scale
                    return self.act(scale(super().forward(x)))  # The line that fails.
        """,
    }


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    make = "import net, utils; utils.SHIFT = 1; model = net.Net()"
    return save_from_repo(tmp_path_factory.mktemp("loaded"), files(2), make)


def test_it_neither_sees_nor_shadows_the_host(saved, tmp_path):
    other = save_from_repo(tmp_path, files(3))
    with repo(tmp_path / "host", {"utils.py": "def scale(x): return x * 0"}) as load:
        host = load("utils")
        saved.assert_comes_back()
        other.assert_comes_back()
        assert load("utils") is host
        assert "models" not in sys.modules


def test_it_trains_and_copies(saved):
    model = saved.load()
    twin = copy.deepcopy(model)
    model(X).sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    assert type(twin) is type(copy.copy(model)) is type(pickle.loads(pickle.dumps(model)))
    assert torch.equal(twin(X), saved.outputs)
    assert not torch.equal(model(X), saved.outputs)


def test_it_compiles_with_its_own_modules(saved, tmp_path):
    with repo(tmp_path / "host", {"utils.py": "def scale(x): return x * 0"}):
        compiled = torch.compile(saved.load(), backend="eager", fullgraph=True)
        assert torch.equal(compiled(X), saved.outputs)


@pytest.mark.slow
def test_it_pickles_to_another_process(saved):
    model, other, stream = saved.load(), saved.load(), io.BytesIO()
    torch.save(other, stream)
    stream.seek(0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        assert worker.submit(saved.load().act, 3).result() == 7
        assert torch.equal(worker.submit(model.requires_grad_(False), X).result(), saved.outputs)
        returned = worker.submit(torch.load, stream, weights_only=False).result()
    assert type(returned) is type(other)


def test_what_torch_save_writes_of_it_can_be_migrated(saved, tmp_path):
    torch.save(saved.load(), tmp_path / "model.pt")
    report = modelarchive.migrate(tmp_path / "model.pt")
    with modelarchive.open(report.path) as archive:
        assert dict(archive.sources) == saved.sources
    assert torch.equal(modelarchive.load(report.path, trust=True)(X), saved.outputs)


def test_tracebacks_and_inspect_show_its_lines(saved):
    model = saved.load()
    with pytest.raises(RuntimeError) as caught:
        model(X[:2])
    assert "# The line that fails." in "".join(traceback.format_tb(caught.tb))
    assert inspect.getsource(type(model)).startswith("class Net(nn.Linear):")
    assert inspect.getsource(model.act) == "def scale(x): return x * GAIN + SHIFT\n"


def test_threads_load_at_once(saved):
    with ThreadPoolExecutor(4) as threads:
        outputs = list(threads.map(lambda _: saved.load()(X), range(8)))
    assert all(torch.equal(output, saved.outputs) for output in outputs)


def test_saving_again_keeps_archives_apart_and_their_history(saved, tmp_path):
    other = save_from_repo(tmp_path, files(3))
    model = torch.nn.Sequential(saved.load(saved_with="torch==2.1.2"), other.load())
    both = save(model)
    both.assert_comes_back()
    first, second = (code.modules["utils"] for code in both.contents.codebases.values())
    assert ("GAIN = 2" in first.text, "GAIN = 3" in second.text) == (True, True)
    assert first.history.written_for["torch"].version == "2.1.2"
    assert both.contents.history.written_for["torch"].version == torch.__version__
