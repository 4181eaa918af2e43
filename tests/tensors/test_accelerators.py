"""Saving from a GPU and loading to one. Without a GPU, a tensor mode watches the copies."""

import io

import pytest
import torch
from torch.overrides import TorchFunctionMode

import modelarchive
from modelarchive import container
from modelarchive.files.inputs import open_input
from modelarchive.graph.walk import tensors_in
from modelarchive.tensors import devices, loading
from modelarchive.tensors.memory import byte_tensor
from modelarchive.util.threads import Pool

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs an MPS device")
ACCELERATORS = [pytest.param("cuda:0", marks=needs_cuda), pytest.param("mps:0", marks=needs_mps)]
#: Keeps a stream busy for longer than a save or load of these tensors takes.
BUSY_CYCLES = 2_000_000_000


def weights(device="cpu"):
    """Empty, too small for a thread, of one piece, and of several."""
    return [torch.arange(size, dtype=torch.float32).to(device) for size in (0, 5, 1e5, 2.5e6)]


def saved(obj, **options):
    file = io.BytesIO()
    modelarchive.save(obj, file, **options)
    file.seek(0)
    return file


def assert_weights(tensors, device):
    for tensor, wanted in zip(tensors, weights(), strict=True):
        assert tensor.device == torch.device(device)
        assert torch.equal(tensor.cpu(), wanted)


class CopiedBytes(TorchFunctionMode):
    """A mode belongs to one thread, so it sees no copy that another makes."""

    total = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.Tensor.copy_:
            self.total += args[0].numel()
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("compression", ["zstd", None])
def test_the_calling_thread_makes_every_copy_to_a_device(compression):
    with open_input(saved(weights(), compression=compression)) as input:
        nodes = sorted(tensors_in(container.read_contents(input).graph), key=lambda n: n.shape)
        unread = [(node.storage, torch.UntypedStorage(node.storage.nbytes)) for node in nodes]
        with Pool() as pool, CopiedBytes() as copied:
            loading._fill_on_devices(unread, pool, lambda done: None)
    assert copied.total == sum(tensor.nbytes for tensor in weights())
    for (_, live), wanted in zip(unread, weights(), strict=True):
        assert byte_tensor(live).numpy().tobytes() == wanted.numpy().tobytes()


def test_mps_is_found_where_only_torch_backends_knows_of_it(monkeypatch):
    monkeypatch.delattr(torch.mps, "is_available")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert [devices.is_available(name) for name in ("mps", "mps:0", "mps:1")] == [True, True, False]


@pytest.mark.parametrize("device", ACCELERATORS)
@pytest.mark.parametrize("compression", ["zstd", None])
def test_round_trip(device, compression):
    assert_weights(modelarchive.load(saved(weights(device), compression=compression)), device)


@pytest.mark.parametrize("device", ACCELERATORS)
def test_map_location_both_ways(device):
    assert_weights(modelarchive.load(saved(weights()), map_location=device), device)
    assert_weights(modelarchive.load(saved(weights(device)), map_location="cpu"), "cpu")


@pytest.mark.parametrize("device", ACCELERATORS)
def test_an_older_file_loads_to_its_device(tmp_path, device):
    torch.save(weights(device), tmp_path / "old.pt")
    assert_weights(modelarchive.load(tmp_path / "old.pt"), device)


@needs_cuda
def test_a_save_waits_for_the_callers_stream():
    tensor = torch.zeros(2_500_000, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        file = saved(tensor.fill_(1))
    assert modelarchive.load(file, map_location="cpu").all()


@needs_cuda
def test_a_load_is_not_overwritten_by_earlier_work_on_the_callers_stream():
    file = saved(weights())
    with torch.cuda.stream(torch.cuda.Stream()):
        freed = weights("cuda:0")
        torch.cuda._sleep(BUSY_CYCLES)
        torch._foreach_zero_(freed)
        # The load is given this memory at once, while the zeros are still to come.
        del freed
        loaded = modelarchive.load(file, map_location="cuda:0")
    torch.cuda.synchronize()
    assert_weights(loaded, "cuda:0")


@pytest.mark.parametrize("device", ACCELERATORS)
def test_a_background_save_keeps_what_the_device_held_at_the_call(tmp_path, device):
    tensors = weights(device)
    modelarchive.async_save([tensor * 1.001 for tensor in tensors], tmp_path / "old")
    future = modelarchive.async_save(tensors, tmp_path / "new", base=tmp_path / "old")
    for tensor in tensors:
        tensor.zero_()
    assert future.result().bases
    assert_weights(modelarchive.load(tmp_path / "new"), device)
    modelarchive.save(weights(device), tmp_path / "same", base=tmp_path / "new")
    assert_weights(modelarchive.load(tmp_path / "same"), device)
