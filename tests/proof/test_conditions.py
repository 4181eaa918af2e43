"""A replay runs under the recorded flags and devices, and leaves the caller's as they were."""

import io
import itertools
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import modelarchive
from modelarchive.capture import capture
from modelarchive.graph.walk import tensors_in
from modelarchive.proof import conditions, flags, isolation

backends = torch.backends
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
needs_mps = pytest.mark.skipif(not backends.mps.is_available(), reason="needs an MPS device")

SETTINGS = [
    lambda: None,
    lambda: torch.set_float32_matmul_precision("medium"),
    lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
    lambda: setattr(backends.cudnn, "allow_tf32", False),
    lambda: setattr(backends.mkldnn.matmul, "fp32_precision", "bf16"),
    lambda: setattr(backends.cudnn.conv, "fp32_precision", "ieee"),
    lambda: setattr(backends, "fp32_precision", "tf32"),
    lambda: torch.set_default_dtype(torch.float64),
]


@pytest.fixture(autouse=True)
def _own_flags():
    with flags.precision(flags.current_precision()):
        yield


def settings():
    """Read from torch directly, since the code under test could miss a flag on both sides."""
    places = [backends, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    places += [backends.mkldnn.matmul, backends.mkldnn.conv]
    return [place.fp32_precision for place in places], torch.get_default_dtype()


@pytest.mark.parametrize(("then", "now"), list(itertools.product(SETTINGS, repeat=2)))
def test_recorded_flags_hold_inside_and_the_callers_after(then, now):
    with flags.precision(flags.current_precision()):
        then()
        recorded, wanted = flags.current_precision(), settings()
    now()
    callers = flags.current_precision(), settings()
    with flags.precision(recorded):
        assert settings() == wanted
    assert (flags.current_precision(), settings()) == callers


class Meddling(nn.Identity):
    def forward(self, x):
        backends.cuda.matmul.allow_tf32 = backends.cudnn.benchmark = True
        torch.set_anomaly_enabled(True), backends.cuda.enable_flash_sdp(False)
        return x


def test_flags_that_the_model_sets_are_put_back():
    before = settings(), backends.cudnn.benchmark
    modelarchive.save(Meddling(), io.BytesIO(), examples=[torch.ones(1)], check=False)
    assert (settings(), backends.cudnn.benchmark) == before
    assert backends.cuda.flash_sdp_enabled()
    assert not torch.is_anomaly_enabled()


def test_mps_is_seeded_and_put_back(monkeypatch):
    state = [torch.tensor([7])]
    mps = SimpleNamespace(
        get_rng_state=lambda: state[-1],
        set_rng_state=state.append,
        manual_seed=lambda seed: state.append(torch.tensor([seed])),
    )
    monkeypatch.setattr(torch, "mps", mps)
    with conditions.seeded(["mps"]) as drew:
        assert (state[-1].item(), drew()) == (0, False)
        state.append(torch.tensor([1]))
        assert drew()
    assert state[-1].item() == 7


@pytest.mark.parametrize(
    ("free", "wanted"),
    [(8 << 30, {"gpu": 1, "map_location": None}), (1 << 30, {"gpu": None, "map_location": "cpu"})],
)
def test_the_check_leaves_a_busy_gpu_alone(monkeypatch, free, wanted):
    contents = capture(nn.Linear(4, 4), report=modelarchive.Report())
    for tensor in tensors_in(contents.graph):
        tensor.device = "cuda:1"
    answers = {"is_initialized": True, "current_device": 1, "device_count": 2}
    for name, answer in (answers | {"mem_get_info": (free, 80 << 30)}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *args, answer=answer: answer)
    assert isolation._devices(contents) == wanted


class OnTheCurrentDevice(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.ones(1, device="cuda")


@needs_cuda
@pytest.mark.parametrize("tf32", [False, True])
def test_the_check_keeps_the_current_device_and_tf32(tf32):
    backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = tf32
    with torch.cuda.device(torch.cuda.device_count() - 1):
        model = nn.Sequential(nn.Conv1d(256, 256, 3, padding=1), OnTheCurrentDevice(512, 512))
        example = modelarchive.Example(torch.randn(8, 256, 512).cuda(), rtol=1e-5, atol=1e-5)
        assert modelarchive.save(model.cuda(), io.BytesIO(), examples=[example]).verified


@needs_cuda
def test_a_save_from_a_full_gpu_is_written():
    model, x, file = nn.Linear(8, 8).cuda(), torch.randn(2, 8).cuda(), io.BytesIO()
    model(x)
    filler = torch.empty(torch.cuda.mem_get_info()[0] - (256 << 20), dtype=torch.uint8, device=0)
    try:
        assert modelarchive.save(model, file, examples=[x]).verified
    finally:
        del filler
        torch.cuda.empty_cache()


@needs_mps
def test_random_draws_on_mps_are_replayed():
    example = modelarchive.Example(torch.ones(64, device="mps"), training=True)
    assert modelarchive.save(nn.Dropout(), io.BytesIO(), examples=[example]).verified
