"""Code that assumes a GPU runs wherever its model is. A real GPU confirms the expected values."""

import copy
import io
import pickle

import pytest
import torch

import modelarchive
from modelarchive.container import read_contents
from modelarchive.files.inputs import open_input
from support.capture import net, with_prelude
from support.gpu_code import ADDS_ONE
from support.references import tagged_for_a_gpu
from support.repos import repo, write_files

HAS_GPU = torch.cuda.is_available()
needs_cuda = pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA device")
needs_none = pytest.mark.skipif(HAS_GPU, reason="is about machines with no GPU")
pytestmark = pytest.mark.filterwarnings("ignore:The torch.cuda..DtypeTensor constructors")

X = torch.tensor([1.0, 2.0])
WEIGHT = "self.w = nn.Parameter(torch.ones(2))"


def files_of(forward, init="pass", top=""):
    return with_prelude({"net.py": net(f"return {forward}", top, f"{WEIGHT}; {init}")})


def migrated(folder, files):
    """The archive of a state dict, whose model is built here."""
    write_files(folder / "repo", files)
    torch.save({"w": torch.ones(2)}, folder / "old.pt")
    options = {"source": folder / "repo", "saved_with": f"torch=={torch.__version__}"}
    modelarchive.migrate(folder / "old.pt", build="net:Net", trust=True, **options)
    return folder / "old.marz"


def assert_adds_one(model, device):
    for _ in range(2):
        result = model(X.to(device, copy=True))
        assert (result.tolist(), result.device.type) == ([2, 3], device)
        assert result.dtype == torch.float32


@pytest.mark.parametrize("case", ADDS_ONE)
def test_it_runs_where_map_location_says(tmp_path, case):
    archive = migrated(tmp_path, files_of(*ADDS_ONE[case]))
    assert_adds_one(modelarchive.load(archive, trust=True, map_location="cpu"), "cpu")
    if HAS_GPU:
        assert_adds_one(modelarchive.load(archive, trust=True, map_location="cuda"), "cuda")
    else:
        assert_adds_one(modelarchive.load(archive, trust=True), "cpu")


@needs_cuda
@pytest.mark.parametrize("case", ADDS_ONE)
def test_a_gpu_gives_those_values_and_its_file_runs_on_the_cpu(tmp_path, case):
    files = files_of(*ADDS_ONE[case])
    with repo(tmp_path / "live", files) as imported:
        model = imported("net").Net().cuda()
        assert_adds_one(model, "cuda")
        torch.save(model, tmp_path / "old.pt")
    options = {"source": write_files(tmp_path / "repo", files), "trust": True}
    assert_adds_one(modelarchive.load(tmp_path / "old.pt", **options), "cuda")
    assert_adds_one(modelarchive.load(tmp_path / "old.pt", map_location="cpu", **options), "cpu")


@needs_cuda
@pytest.mark.parametrize("case", [case for case in ADDS_ONE if case != "a global tensor"])
def test_a_model_that_is_moved_later_takes_its_code_along(tmp_path, case):
    archive = migrated(tmp_path, files_of(*ADDS_ONE[case]))
    model = modelarchive.load(archive, trust=True, map_location="cpu")
    assert_adds_one(model.cuda(), "cuda")
    assert_adds_one(model.cpu(), "cpu")


@pytest.mark.parametrize("case", ["cuda", "a saved device", "a saved string", "a saved type"])
def test_so_does_one_that_is_moved_to_any_other_device(tmp_path, case):
    archive = migrated(tmp_path, files_of(*ADDS_ONE[case]))
    model = modelarchive.load(archive, trust=True, map_location="cpu")
    assert model.to("meta")(X.to("meta")).is_meta


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("to", ["to(x.device)", "to(device)", "cuda()"])
def test_a_layer_with_no_weights_goes_where_its_input_is(tmp_path, to, device):
    files = with_prelude({"net.py": net(f"device = x.device; return x + torch.ones(2).{to}")})
    with repo(tmp_path, files) as imported:
        modelarchive.save(imported("net").Net(), file := io.BytesIO())
    file.seek(0)
    model = modelarchive.load(file, trust=True, map_location="cpu")
    assert model(X.to(device)).device.type == device


def test_a_copy_follows_its_own_weights(tmp_path):
    archive = migrated(tmp_path, files_of(*ADDS_ONE["cuda"]))
    model = modelarchive.load(archive, trust=True, map_location="cpu")
    assert copy.deepcopy(model).to("meta")(X.to("meta")).is_meta
    assert_adds_one(model, "cpu")


HOLDS_DEVICES = (
    "x + self.T([1, 1]).to(self.device).to(self.other)",
    "self.device, self.other, self.T = 'cuda:0', torch.device('cuda:0'), torch.cuda.FloatTensor",
)


def test_attributes_follow_and_the_archive_keeps_what_they_were(tmp_path):
    files = files_of(*HOLDS_DEVICES)
    write_files(tmp_path / "repo", files)
    with repo(tmp_path / "live", files) as imported:
        torch.save(imported("net").Net(), tmp_path / "old.pt")
    modelarchive.migrate(tmp_path / "old.pt", source=tmp_path / "repo", examples=[X], trust=True)
    model = modelarchive.load(tmp_path / "old.marz", trust=True, map_location="cpu", check=True)
    assert (model.device, model.other) == ("cpu", torch.device("cpu"))
    with modelarchive.open(tmp_path / "old.marz") as archive:
        assert archive.sources["net"] == files["net.py"]
    kept = modelarchive.load(tmp_path / "old.marz", trust=True, map_location={"cuda": "meta"})
    assert torch.cuda.FloatTensor == kept.T
    with open_input(tmp_path / "old.marz") as input:
        state = read_contents(input).graph.root.state
    assert (state["device"], state["other"].args) == ("cuda:0", ("cuda", 0))


@pytest.mark.parametrize("case", ["cuda", "a lambda", "type", "an imported type", "a saved type"])
def test_the_loaded_model_saves_again_unchanged(tmp_path, case):
    archive, again = migrated(tmp_path, files_of(*ADDS_ONE[case])), io.BytesIO()
    model = modelarchive.load(archive, trust=True, map_location="cpu")
    assert modelarchive.save(model, again).notes == []
    again.seek(0)
    assert_adds_one(modelarchive.load(again, trust=True, map_location="cpu"), "cpu")
    again.seek(0)
    with modelarchive.open(archive) as first, modelarchive.open(again) as second:
        assert dict(first.sources) == dict(second.sources)
    assert_adds_one(pickle.loads(pickle.dumps(model)), "cpu")


def test_a_closure_that_uses_a_gpu_saves_again(tmp_path):
    files = files_of("self.f(x)", "self.f = lambda x: x + torch.ones(2).cuda() * self.w")
    model, again = modelarchive.load(migrated(tmp_path, files), trust=True), io.BytesIO()
    modelarchive.save(model, again)
    again.seek(0)
    assert_adds_one(modelarchive.load(again, trust=True, map_location="cpu"), "cpu")


@pytest.mark.parametrize("case", ["cuda", "a factory", "a global", "a saved string"])
def test_it_compiles_whole(tmp_path, case):
    archive = migrated(tmp_path, files_of(*ADDS_ONE[case]))
    model = modelarchive.load(archive, trust=True, map_location="cpu")
    assert_adds_one(torch.compile(model, backend="eager", fullgraph=True), "cpu")
    if HAS_GPU:
        model = modelarchive.load(archive, trust=True, map_location="cuda")
        assert_adds_one(torch.compile(model, backend="eager", fullgraph=True), "cuda")


def test_code_that_names_no_gpu_traces_as_before(tmp_path):
    files = files_of(
        "x.to(x.device).type(torch.float32).cpu() + torch.ones_like(x, device=x.device)"
    )
    model = modelarchive.load(migrated(tmp_path, files), trust=True, map_location="cpu")
    assert_adds_one(torch.fx.symbolic_trace(model), "cpu")
    assert_adds_one(torch.compile(model, backend="eager", fullgraph=True), "cpu")
    assert_adds_one(torch.export.export(model, (X,)).module(), "cpu")


def test_a_parameter_that_a_constructor_moves_is_no_weight(tmp_path):
    """On a GPU it became a plain tensor, so the state dict lacks it."""
    files = files_of("x + self.one", "self.one = nn.Parameter(torch.ones(2)).cuda()")
    model = modelarchive.load(migrated(tmp_path, files), trust=True, map_location="cpu")
    assert list(model.state_dict()) == ["w"]
    assert_adds_one(model, "cpu")


def test_a_weight_was_on_the_gpu_already_and_is_not_copied(tmp_path):
    files = files_of("self.w.cuda()")
    model = modelarchive.load(migrated(tmp_path, files), trust=True, map_location="cpu")
    assert model(X) is model.w


def test_a_file_that_the_code_reads_follows_too(tmp_path):
    table = io.BytesIO()
    torch.save(torch.ones(2), table, _use_new_zipfile_serialization=False)
    tagged = table.getvalue().replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0")
    assert tagged != table.getvalue()
    top = f"import io\nONE = torch.load(io.BytesIO({tagged!r}))"
    archive = migrated(tmp_path, files_of("x + ONE", top=top))
    assert_adds_one(modelarchive.load(archive, trust=True, map_location="cpu"), "cpu")


def test_a_traced_graph_follows():
    def forward(x):
        return x.cuda() + torch.ones_like(x, device="cuda").to(torch.device("cuda:0"))

    file = io.BytesIO()
    modelarchive.save(torch.fx.symbolic_trace(forward), file)
    file.seek(0)
    assert_adds_one(modelarchive.load(file, trust=True, map_location="cpu"), "cpu")


@needs_cuda
def test_a_layers_device_leaves_the_cpu_with_its_weights(tmp_path):
    files = files_of("x + torch.ones(2, device=self.device)", "self.device = torch.device('cpu')")
    model = modelarchive.load(migrated(tmp_path, files), trust=True, map_location="cuda")
    assert_adds_one(model, "cuda")


@needs_cuda
def test_a_parallel_wrapper_stays_on_the_cpu_beside_a_gpu(tmp_path):
    model = torch.nn.DataParallel(torch.nn.Linear(2, 2)).cuda()
    torch.save(model, tmp_path / "old.pt")
    loaded = modelarchive.load(tmp_path / "old.pt", map_location="cpu", trust=True)
    torch.testing.assert_close(loaded(X[None]), model(X[None]).cpu())


@needs_none
def test_torch_is_not_patched(tmp_path):
    model = modelarchive.load(migrated(tmp_path, files_of(*ADDS_ONE["type"])), trust=True)
    assert_adds_one(model, "cpu")
    with pytest.raises((AssertionError, RuntimeError)):
        X.cuda()
    with pytest.raises((TypeError, RuntimeError)):
        torch.cuda.FloatTensor(1)


@pytest.mark.parametrize("made", ["tensor([1, 1.0], device=on)", "full([2], 1, device=on)"])
def test_an_adapter_that_takes_the_place_of_a_call_gets_the_device_too(tmp_path, made):
    source = write_files(tmp_path, files_of(f"x + torch.{made}", top="on = torch.device('cuda')"))
    torch.save({"w": torch.ones(2)}, tmp_path / "old.pt")
    options = {"source": source, "saved_with": "torch==1.1", "build": "net:Net", "trust": True}
    archive = modelarchive.migrate(tmp_path / "old.pt", **options).path
    assert_adds_one(modelarchive.load(archive, trust=True, map_location="cpu"), "cpu")


@pytest.mark.parametrize(
    ("forward", "init"),
    [
        ("x + (x.detach().cpu().mul_(0) + 1).to(x.device)", "pass"),
        (
            "x + self.zero.to(self.device).add_(1)",
            "self.zero, self.device = torch.zeros(2), 'cuda'",
        ),
    ],
)
def test_copies_are_still_made_after_a_build_a_save_and_a_deep_copy(tmp_path, forward, init):
    source = write_files(tmp_path / "repo", files_of(forward, init))
    torch.save({"w": torch.ones(2)}, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    options = {"source": source, "saved_with": "torch==1.4", "build": "net:Net", "trust": True}
    archive = modelarchive.migrate(tagged_for_a_gpu(tmp_path / "old.pt"), **options).path
    model = modelarchive.load(archive, trust=True, map_location="cpu")
    twin = copy.deepcopy(model)
    modelarchive.save(model, tmp_path / "again.marz")
    again = modelarchive.load(tmp_path / "again.marz", trust=True, map_location="cpu")
    for each in (twin, again, model):
        assert_adds_one(each, "cpu")


def test_a_model_that_never_saw_a_gpu_still_shares_memory(tmp_path):
    archive = migrated(tmp_path, files_of("x.cpu().to('cpu').type(torch.FloatTensor)"))
    assert modelarchive.load(archive, trust=True, map_location="cpu")(X) is X


def test_our_own_methods_compile_whatever_their_names(tmp_path):
    top = "class Own(nn.Module):\n def load(self, x): return x\n def device(self): return 1"
    archive = migrated(
        tmp_path, files_of("self.o.load(x) + self.o.device()", "self.o = Own()", top)
    )
    model = modelarchive.load(archive, trust=True, map_location="cpu")
    assert_adds_one(torch.compile(model, backend="eager", fullgraph=True), "cpu")
