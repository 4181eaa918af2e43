"""What becomes of each file of a model's folder. None of this imports transformers."""

import json
import os
import pickle
import random
import sys
from pathlib import Path

import numpy
import pytest
import torch
from safetensors.torch import load_file, save_file

import modelarchive
from support.capture import install
from support.repos import write_files

WEIGHTS = {"a.weight": torch.arange(6.0).reshape(2, 3), "b.weight": torch.ones(2).half()}
CONFIG = json.dumps({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]})
OTHER_LIBRARIES = ("diffusers", "sentence_transformers")


class Boom:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.fixture
def folder(run, tmp_path_factory):
    write_files("m", {"config.json": CONFIG})
    save_file(WEIGHTS, "m/model.safetensors")
    stub = {
        "transformers/__init__.py": "raise SystemExit",
        "transformers/models/gpt2/modeling_gpt2.py": "class GPT2LMHeadModel: ...",
    }
    stub |= {f"{name}/__init__.py": "raise SystemExit" for name in OTHER_LIBRARIES}
    with install(tmp_path_factory.mktemp("site"), "transformers", stub):
        yield Path("m")


def everything_in(folder):
    paths = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def through_an_archive(run):
    report = modelarchive.migrate("m")
    assert report.path == Path("m.marz")
    run("export", "m.marz", "out")
    return report


def test_unknown_files_come_back_byte_for_byte(run, folder):
    write_files(folder, {"README.md": "é", ".gitattributes": "", "runs/a/events": "1"})
    write_files(folder, {"requirements.txt": "theirs", ".git/HEAD": "x", ".cache/a": "x"})
    (folder / "model.onnx").write_bytes(random.Random(0).randbytes(1 << 21))
    torch.save(WEIGHTS, folder / "pytorch_model.bin")
    before = everything_in(folder)
    notes = " ".join(through_an_archive(run).notes)
    after = everything_in("out")
    assert everything_in(folder) == before
    assert "Left out .git" in notes
    assert "Left out .cache" in notes
    for name in before.keys() - {"model.safetensors", ".git/HEAD", ".cache/a"}:
        assert after[name] == before[name]
    assert after.keys() - before.keys() == {"exported/requirements.txt"}


@pytest.mark.parametrize(
    ("name", "save"), [("model.safetensors", save_file), ("pytorch_model.bin", torch.save)]
)
@pytest.mark.parametrize("is_sharded", [False, True])
def test_weights_in_any_form_become_one_file(run, folder, name, save, is_sharded):
    (folder / "model.safetensors").unlink()
    shards = {key: name.replace(".", f"-0000{n + 1}-of-00002.") for n, key in enumerate(WEIGHTS)}
    if is_sharded:
        (folder / f"{name}.index.json").write_text(json.dumps({"weight_map": shards}))
        for key, shard in shards.items():
            save({key: WEIGHTS[key]}, folder / shard)
    else:
        save(WEIGHTS, folder / name)
    assert not through_an_archive(run).warnings
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors", "requirements.txt"]
    torch.testing.assert_close(load_file("out/model.safetensors"), WEIGHTS, rtol=0, atol=0)


def test_training_state_is_read_and_written_back(run, folder):
    optimizer = {"state": {0: {"exp_avg": torch.ones(2)}}, "param_groups": [{"betas": (0.9, 1.0)}]}
    torch.save(optimizer, folder / "optimizer.pt")
    torch.save({"last_epoch": 3}, folder / "scheduler.pt")
    rng = {"python": random.getstate(), "numpy": numpy.random.get_state()}
    torch.save(rng, folder / "rng_state_1.pth")
    through_an_archive(run)
    with modelarchive.open("m.marz") as archive:
        assert "optimizer.state.0.exp_avg" in archive.tensors
    torch.testing.assert_close(torch.load("out/optimizer.pt"), optimizer, rtol=0, atol=0)
    assert torch.load("out/scheduler.pt") == {"last_epoch": 3}
    numpy.testing.assert_equal(torch.load("out/rng_state_1.pth", weights_only=False), rng)
    assert not os.path.exists("out/other.safetensors")


def test_none_of_a_folders_code_runs(run, folder):
    config = {"architectures": ["Net"], "auto_map": {"AutoModel": "modeling.Net"}}
    code = "open('ran', 'w')\nfrom .layers import Base\nclass Net(Base): ..."
    write_files(folder, {"config.json": json.dumps(config), "modeling.py": code})
    write_files(folder, {"layers.py": "class Base: ...", "train.py": "import nowhere"})
    for name in ("training_args.bin", "optimizer.pt"):
        (folder / name).write_bytes(pickle.dumps(Boom()))
    through_an_archive(run)
    with modelarchive.open("m.marz") as archive:
        assert sorted(archive.sources) == ["remote_code.layers", "remote_code.modeling"]
    with pytest.raises(modelarchive.ArchiveError):
        modelarchive.load("m")
    assert not os.path.exists("ran")
    for name in ("training_args.bin", "optimizer.pt", "train.py", "modeling.py"):
        assert Path("out", name).read_bytes() == (folder / name).read_bytes()


def test_remote_code_of_another_repository_is_asked_for(folder):
    config = {"architectures": ["Net"], "auto_map": {"AutoModel": "org/code--modeling.Net"}}
    write_files(folder, {"config.json": json.dumps(config)})
    with pytest.raises(
        modelarchive.MigrationError, match=r"modeling\.py of the repository org/code"
    ):
        modelarchive.migrate("m")
    modelarchive.migrate("m", source=write_files("code", {"modeling.py": "class Net: ..."}))
    with modelarchive.open("m.marz") as archive:
        assert list(archive.sources) == ["remote_code.modeling"]


def test_a_folder_whose_weights_are_missing_says_so(folder):
    write_files(folder, {"tokenizer_config.json": "{}"})
    (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    assert "gives no model" in modelarchive.migrate("m").warnings[0]


def test_the_release_that_wrote_it_is_recorded(folder):
    write_files(folder, {"generation_config.json": '{"transformers_version": "0.9"}'})
    (warning,) = modelarchive.migrate("m").warnings
    assert warning.startswith("It was written with transformers 0.9")
    assert "fetch" not in warning


def test_a_lone_adapter_says_that_its_base_is_not_there(run):
    config = {"peft_type": "LORA", "base_model_name_or_path": "org/base"}
    write_files("m", {"adapter_config.json": json.dumps(config)})
    torch.save(WEIGHTS, "m/adapter_model.bin")
    assert "Archive its base model too: org/base" in through_an_archive(run).warnings[0]
    assert modelarchive.load("m.marz")["adapter"].keys() == WEIGHTS.keys()
    assert load_file("out/adapter_model.safetensors").keys() == WEIGHTS.keys()
    assert not os.path.exists("out/model.safetensors")


@pytest.mark.parametrize("file", ["trainer_state.json", "tokenizer_config.json"])
def test_a_trainers_folder_with_no_config_gives_a_state_dict(run, folder, file):
    (folder / "config.json").unlink()
    write_files(folder, {file: '{"global_step": 2}'})
    torch.save({"last_epoch": 3}, folder / "scheduler.pt")
    through_an_archive(run)
    with modelarchive.open("m.marz") as archive:
        assert "state_dict.a.weight" in archive.tensors
    assert set(os.listdir("out")) == {*os.listdir("m"), "requirements.txt"}
    torch.testing.assert_close(load_file("out/model.safetensors"), WEIGHTS, rtol=0, atol=0)


def modules(*classes):
    return {"modules.json": json.dumps([{"path": "", "type": cls} for cls in classes])}


STOCK = "sentence_transformers.models.Transformer"


@pytest.mark.parametrize(
    ("files", "is_remote"),
    [
        (modules(STOCK, "own.Pool"), True),
        (modules(STOCK, "org/repo--other.Pool"), True),
        (modules(STOCK) | {"tokenizer_config.json": '{"auto_map": ["own.Tok", null]}'}, True),
        (modules(STOCK), False),
        ({"model_index.json": '{"_class_name": ["own", "Pipe"]}'}, True),
        ({"model_index.json": '{"_class_name": "P", "a": ["b", "C"]}', "a/b.py": ""}, True),
        ({"model_index.json": '{"_class_name": "P", "a": ["diffusers", "C"]}'}, False),
    ],
)
def test_remote_code_that_only_its_library_imports_is_told_of(folder, files, is_remote):
    write_files(folder, files | {"own.py": ""})
    warnings = modelarchive.migrate("m", dry_run=True).warnings
    assert any("has remote code" in warning for warning in warnings) == is_remote


def test_a_sentence_models_adapter_is_read_as_weights(folder):
    write_files(folder, modules(STOCK) | {"adapter_config.json": "{}"})
    (folder / "model.safetensors").rename(folder / "adapter_model.safetensors")
    assert "only an adapter" in modelarchive.migrate("m").warnings[0]
    with modelarchive.open("m.marz") as archive:
        assert len(archive.tensors) == len(WEIGHTS)


@pytest.mark.parametrize("old", [b"old", numpy.frombuffer(b"old", "uint8")])
def test_a_kept_file_and_new_weights_of_one_name_are_both_exported(run, old):
    files = {"config.json": b"{}", "model.safetensors": old, "exported": b"", "src": b""}
    modelarchive.save({"files": files, "w": torch.ones(1)}, "m.marz")
    assert "is now exported_2/older/" in run("export", "m.marz", "out", "--json")["warnings"][0]
    assert list(load_file("out/model.safetensors")) == ["w"]
    assert Path("out/exported_2/older/model.safetensors").read_bytes() == b"old"


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_links_are_told_of(run, folder):
    write_files("elsewhere", {"note": "x"})
    for name, target in {"file": "elsewhere/note", "folder": "elsewhere", "gone": "gone"}.items():
        (folder / name).symlink_to(Path(target).absolute())
    report = through_an_archive(run)
    assert Path("out/file").read_text() == "x"
    assert any("Followed the link file" in note for note in report.notes)
    assert [warning.split(":")[0] for warning in report.warnings] == [
        "Left out folder",
        "Left out gone",
    ]


def test_with_out_a_folder_is_a_collection(run, folder):
    assert run("migrate", "m", "--json")["path"].endswith("m.marz")
    assert "--out" in run("migrate", ".", status=2).output
    assert "one Hugging Face model" in run("migrate", "m", "--out", "all").output
    assert modelarchive.load("all/model.marz").keys() == WEIGHTS.keys()


def test_another_programs_config_does_not_make_a_model(run, folder):
    write_files(folder, {"config.json": '{"lr": 0.1}'})
    assert "--out" in run("migrate", "m", status=2).output


def test_no_file_of_the_folder_is_written_over(folder):
    write_files(folder, {"vocab.txt": "a"})
    with pytest.raises(ValueError, match="never alters"):
        modelarchive.migrate("m", "m/vocab.txt")


def test_the_current_folder_is_archived_beside_itself(folder, monkeypatch):
    monkeypatch.chdir(folder)
    modelarchive.migrate(".")
    assert os.path.exists("../m.marz")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": CONFIG[:-1]}, "config.json is not the JSON"),
        ({"model.safetensors": "version https://git-lfs.github.com/spec/v1\n"}, "LFS"),
    ],
)
def test_a_damaged_folder_is_an_error(folder, files, message):
    write_files(folder, files)
    with pytest.raises(modelarchive.ArchiveError, match=message):
        modelarchive.migrate("m")


def test_a_file_that_would_leave_the_folder_is_not_exported(run):
    modelarchive.save({"files": {"config.json": b"{}", "../escaped": b""}}, "m.marz")
    run("export", "m.marz", "out", status=4)
    assert os.listdir() == ["m.marz"]
