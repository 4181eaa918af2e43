"""TorchScript files of every release, and live script modules, become eager modules."""

import copy
import io
import pickle
import sys

import pytest
import torch
from torch import nn

import modelarchive
from modelarchive.testing import scoped_hooks
from support.container import room_for
from support.traced import (
    archived,
    edited,
    flat,
    recorded,
    recorded_cases,
    round_trip,
    script_file,
    sources,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

X = torch.tensor([[1.5, -2.0, 3.0], [0.5, 4.0, -6.0]])


def release_of(bundle):
    return "torch==" + bundle.removeprefix("torchscript-").removesuffix(".zip")


OLD_PACKING = ("torchscript-1.4.0.zip", "dynamically_quantized")


def test_recurrent_weights_in_a_packing_that_is_gone_are_refused():
    with pytest.raises(modelarchive.MigrationError, match="aten::quantized_lstm"):
        modelarchive.load(recorded(*OLD_PACKING)[0], trust=True)


@pytest.mark.filterwarnings("ignore:.*Equal values and NaNs:modelarchive.ArchiveWarning")
@pytest.mark.parametrize(
    ("bundle", "case"), [c for c in recorded_cases("torchscript-*.zip") if c != OLD_PACKING]
)
def test_files_of_old_releases(bundle, case):
    file, inputs, outputs = recorded(bundle, case)
    loaded = modelarchive.load(file, trust=True, saved_with=release_of(bundle))
    with torch.no_grad():
        torch.testing.assert_close(flat(loaded(*inputs)), outputs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("release", "case"),
    [
        ("1.0.0", "traced_integer_arithmetic"),
        ("1.1.0", "scripted_integer_arithmetic"),
        ("1.4.0", "scripted_integer_arithmetic"),
        ("1.7.1", "scripted_integer_arithmetic"),
        ("1.7.1", "scripted_floor_division"),
        ("1.12.1", "traced_floor_division"),
        ("1.13.1", "traced_floor_division"),
        ("2.1.2", "scripted_floor_division"),
    ],
)
def test_the_file_shows_its_meaning_which_is_applied_once(release, case):
    file, inputs, outputs = recorded(f"torchscript-{release}.zip", case)
    once, twice = io.BytesIO(), io.BytesIO()
    assert not modelarchive.migrate(file, once).warnings
    once.seek(0)
    assert not modelarchive.migrate(once, twice).changes
    twice.seek(0)
    torch.testing.assert_close(flat(modelarchive.load(twice, trust=True)(*inputs)), outputs)


def test_a_file_that_may_be_on_either_side_of_a_change_warns():
    file, _, _ = recorded("torchscript-1.12.1.zip", "scripted_floor_division")
    with pytest.warns(modelarchive.ArchiveWarning, match="saved_with"):
        modelarchive.load(file, trust=True)


def model():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2)).eval()


def test_the_result_is_an_ordinary_module():
    eager = model()
    loaded = modelarchive.load(script_file(torch.jit.script(eager)), trust=True)
    torch.testing.assert_close(loaded.state_dict(), eager.state_dict())
    for again in (copy.deepcopy(loaded), pickle.loads(pickle.dumps(loaded)), round_trip(loaded)):
        torch.testing.assert_close(again(X), eager(X))
    for module in (loaded, eager):
        torch.manual_seed(0)
        module.train()(X).sum().backward()
    torch.testing.assert_close(loaded.state_dict(), eager.state_dict())
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (loaded, eager)))


def test_the_source_reads_as_python_and_repeats_no_class():
    layers = nn.Sequential(nn.Tanh(), nn.Linear(3, 3), nn.Tanh())
    (text,) = sources(script_file(torch.jit.script(layers))).values()
    assert "return F.linear(input, weight, bias)" in text
    assert text.count("class Tanh") == 1
    assert "jit" not in text


@pytest.mark.parametrize("make", [torch.jit.script, lambda module: torch.jit.trace(module, X)])
def test_a_live_script_module_stays_tied_to_the_object_that_holds_it(make):
    eager = model()
    loaded = round_trip({"script": make(eager), "weight": eager[0].weight})
    assert not isinstance(loaded["script"], torch.jit.ScriptModule)
    assert loaded["script"].get_parameter("0.weight") is loaded["weight"]
    torch.testing.assert_close(loaded["script"](X), eager(X))


def test_a_live_trace_keeps_the_types_of_its_numbers():
    script = torch.jit.trace(
        lambda i: (i * 0.5, i.float().sum() * 2.0, i.int().sum() * 2), X.long()
    )
    torch.testing.assert_close(round_trip(script)(X.long()), script(X.long()))


def test_a_live_module_that_calls_python_is_refused():
    class Calling(nn.Module):
        @torch.jit.ignore
        def helper(self, x):
            return x

        def forward(self, x):
            return self.helper(x)

    with pytest.raises(modelarchive.CaptureError, match=r"(?s)part.*helper"):
        archived({"part": torch.jit.script(Calling())})


def with_code(old, new, module=None):
    def edit(name, data):
        return data.replace(old, new) if name.endswith(".py") else data

    return edited(script_file(torch.jit.script(module or model())), edit)


def test_a_device_in_the_code_follows_map_location():
    def on_gpu(name, data):
        data = data.replace(b'device("cpu")', b'device("cuda:0")')
        return data.replace(b"\x03\x00\x00\x00cpu", b"\x06\x00\x00\x00cuda:0")

    class Offset(nn.Linear):
        def forward(self, x):
            return super().forward(x) + torch.ones(3)

    eager = Offset(3, 3)
    file = edited(script_file(torch.jit.trace(eager, X)), on_gpu)
    torch.testing.assert_close(modelarchive.load(file, trust=True, map_location="cpu")(X), eager(X))


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (b"ops.prim.rpc_call(", r"Linear\.forward: it calls prim::rpc_call"),
        (b"eval(", "it calls `eval`"),
        (b"__import__('os').system(", "it calls `__import__`"),
        (b"(lambda: 0)(", "it calls `lambda: 0`"),
        (b"torch.linear((", "does not parse"),
    ],
)
def test_what_cannot_be_translated_is_named(new, message):
    with pytest.raises(modelarchive.MigrationError, match=message):
        modelarchive.load(with_code(b"torch.linear(", new), trust=True)


def test_an_unknown_operator_is_named_and_left_to_a_hook():
    file = with_code(b"torch.tanh(", b"ops.acme.bump(", nn.Tanh())
    assert "acme" in "".join(modelarchive.migrate(file, dry_run=True).warnings)
    file.seek(0)
    with scoped_hooks():
        modelarchive.register_op_loader("acme::bump")(lambda c: setattr(c, "target", "aten::neg"))
        torch.testing.assert_close(modelarchive.load(file, trust=True)(X), -X)


def test_names_from_the_file_stay_text(capsys):
    name = "x');print('ran')#"
    layers = nn.Sequential()
    layers.add_module(name, nn.Tanh())
    loaded = modelarchive.load(script_file(torch.jit.script(layers)), trust=True)
    torch.testing.assert_close(loaded(X), X.tanh())
    assert (list(loaded._modules), capsys.readouterr().out) == ([name], "")


@pytest.mark.parametrize(
    ("member", "data", "error", "message"),
    [
        ("/version", b"11", modelarchive.UnsupportedFormatError, "version 11"),
        ("/data/0", None, modelarchive.CorruptArchiveError, "data/0"),
        ("/constants.pkl", b"\x80\x02N.", modelarchive.CorruptArchiveError, "constants"),
        ("/code/__torch__.py", None, modelarchive.MigrationError, "root is not of a class"),
    ],
)
def test_damage_is_named(member, data, error, message):
    file, _, _ = recorded("torchscript-1.4.0.zip", "scripted_lstm")
    with pytest.raises(error, match=message):
        modelarchive.load(edited(file, lambda n, d: data if n.endswith(member) else d), trust=True)


def test_extra_files_are_kept(tmp_path):
    torch.jit.save(torch.jit.script(model()), tmp_path / "old.pt", {"labels.txt": "cat dog"})
    report = modelarchive.migrate(tmp_path / "old.pt")
    assert b"cat dog" in report.path.read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on a file's size")
def test_a_full_disk_is_an_error_and_not_an_abort(tmp_path):
    script = torch.jit.trace(nn.Linear(3, 100_000), X)
    with room_for(1 << 19), pytest.raises(OSError, match="too large"):
        modelarchive.save(script, tmp_path / "a.marz")
