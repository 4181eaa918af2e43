"""Where the adapters apply, on a small library of our own that goes by torchvision's name."""

import shutil
import warnings

import pytest
import torch

import modelarchive
from modelarchive.testing import migrate_source, scoped_hooks
from support.libraries import library

BOXES = torch.tensor([[0.0, 0, 10, 1], [0, 0, 5, 1], [0, 0, 3, 1]])
EXTENSION = """
    def _has_ops():
        return False

    def _assert_has_ops():
        if not _has_ops():
            raise RuntimeError("No extension.")

    def _lazy_import():
        from torchvision import _C
        return _C
"""
CHECKED = "from torchvision.extension import _assert_has_ops", "_assert_has_ops()"
LAZY = "from torchvision.extension import _lazy_import", "_C = _lazy_import()"
EAGER = "from torchvision import _C", "pass"


def vision(callee, top="", check="pass", method="forward"):
    layer = f"""
        import torch
        {top}

        def pick(boxes, threshold):
            {check}
            return {callee}(boxes, boxes[:, 2], threshold)

        class Picker(torch.nn.Module):
            def {method}(self, boxes, threshold=0.5):
                return pick(boxes, threshold)
    """
    return {
        "torchvision/__init__.py": "",
        "torchvision/_C.py": "rare = None",
        "torchvision/extension.py": EXTENSION,
        "torchvision/ops/__init__.py": "",
        "torchvision/ops/boxes.py": layer,
    }


def migrated(folder, files, version):
    """Pickle the layer, and migrate that with the release as `source=`."""
    with library(folder, files, version, "torchvision") as imported:
        torch.save(imported("torchvision.ops.boxes").Picker(), folder / "old.pt")
        release = shutil.copytree(next(folder.glob("*/site-packages")), folder / "release")
    (release / "torchvision" / "_C.py").unlink()
    pin = f"torch=={torch.__version__}"
    return modelarchive.migrate(
        folder / "old.pt", folder / "new.marz", source=release, saved_with=pin
    )


@pytest.mark.parametrize(
    ("version", "files", "at_a_half", "at_three_tenths"),
    [
        ("0.3.0", vision("_C.nms", *EAGER), [0, 2], [0]),
        ("0.4.2", vision("_C.nms", *LAZY), [0, 2], [0]),
        ("0.6.1", vision("torch.ops.torchvision.nms"), [0, 1], [0, 2]),
        ("0.7.0", vision("torch.ops.torchvision.nms"), [0, 1], [0]),
        ("0.16.2", vision("torch.ops.torchvision.nms", *CHECKED), [0, 1], [0]),
    ],
)
def test_a_copy_runs_as_its_release_did(tmp_path, version, files, at_a_half, at_three_tenths):
    assert migrated(tmp_path, files, version).warnings == []
    model = modelarchive.load(tmp_path / "new.marz", trust=True)
    assert model(BOXES, 0.5).tolist() == at_a_half
    assert model(BOXES, 0.3).tolist() == at_three_tenths


def test_the_copy_stays_beside_another_release_and_is_saved_again(tmp_path):
    migrated(tmp_path, vision("torch.ops.torchvision.nms", *CHECKED), "0.16.2")
    with library(tmp_path, vision("max"), "0.29.0", "torchvision"):
        model = modelarchive.load(tmp_path / "new.marz", trust=True)
        modelarchive.save(model, tmp_path / "again.marz")
        assert modelarchive.load(tmp_path / "again.marz", trust=True)(BOXES).tolist() == [0, 1]
    again = modelarchive.migrate(tmp_path / "new.marz", tmp_path / "twice.marz")
    assert again.changes == []


@pytest.mark.parametrize(
    ("files", "what"),
    [
        (vision("torch.ops.torchvision.rare", *CHECKED), "the operator torchvision::rare"),
        (vision("_C.rare", *EAGER), "torchvision._C"),
        (vision("rare", "from torchvision._C import rare"), "torchvision._C"),
    ],
)
def test_what_has_no_adapter_is_named(tmp_path, files, what):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", modelarchive.ArchiveWarning)
        [warning] = migrated(tmp_path, files, "0.8.2").warnings
    assert warning.startswith("torchvision/ops/boxes.py:")
    assert f"{what} is compiled code of torchvision 0.8.2, which no archive can carry" in warning
    with pytest.warns(modelarchive.ArchiveWarning, match="compiled code"):
        modelarchive.load(tmp_path / "new.marz", trust=True)


def test_an_operator_that_a_users_hook_replaces_is_not_warned_of(tmp_path):
    with scoped_hooks():

        @modelarchive.register_op_loader("torchvision::rare")
        def _(call):
            call.target, call.args = "torch.argsort", call.args[1:2]

        assert migrated(tmp_path, vision("torch.ops.torchvision.rare"), "0.8.2").warnings == []
    assert modelarchive.load(tmp_path / "new.marz", trust=True)(BOXES).tolist() == [2, 1, 0]


def test_a_copy_that_save_made_still_gives_way_to_the_installed_release(tmp_path):
    files = vision("torch.ops.torchvision.nms", *CHECKED, method="predict")
    with library(tmp_path, files, "0.16.2", "torchvision") as imported:
        picker = imported("torchvision.ops.boxes").Picker
        report = modelarchive.save(picker(), tmp_path / "net.marz")
        assert report.libraries == {"torchvision": "archived"}
        assert type(modelarchive.load(tmp_path / "net.marz", trust=True)) is picker


def test_a_users_own_call_is_left_alone():
    text = "import torch\ndef f(*args): return torch.ops.torchvision.nms(*args)\n"
    assert migrate_source(text, saved_with="torchvision==0.8").sources == {"model": text}


@pytest.mark.parametrize(
    ("release", "call", "adapter"),
    [
        ("0.5", "roi_align(a, a, a, a, a, a)", "roi_align"),
        ("0.6", "roi_align(a, a, a, a, a, a, a)", "roi_align_0_6"),
        ("0.7", "roi_align(a, a, a, a, a, a, a)", "roi_align"),
        ("0.8", f"deform_conv2d({'a, ' * 12})", "deform_conv2d_0_8"),
        ("0.9", f"deform_conv2d({'a, ' * 14})", "deform_conv2d"),
        ("0.9", "nms(a, a, a)", "nms_0_9"),
        ("0.10", "nms(a, a, a)", "nms"),
        ("0.5", "_new_empty_tensor_op(a, a)", "new_empty_tensor"),
    ],
)
def test_each_release_gets_its_adapter(release, call, adapter):
    text = f"import torch\ndef f(a): return torch.ops.torchvision.{call}\n"
    result = migrate_source({"torchvision.ops.f": text}, saved_with=f"torchvision=={release}")
    assert f"return _{adapter}(" in result.source
    assert callable(result.load().f)


def test_the_copy_does_not_look_for_its_extension():
    text = 'def _load_library(name):\n    raise OSError\nif _load_library("_C"):\n    found = 1\n'
    assert not hasattr(migrate_source({"torchvision.extension": text}).load(), "found")
