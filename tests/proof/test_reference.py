"""`reference=`, with this Python as the old stack. `tests/stacks` has really old ones."""

import gzip
import io
import json
import re
import shlex
import shutil
import sys

import pytest
import torch

import modelarchive
from modelarchive import Example
from modelarchive.testing import scoped_hooks
from support.capture import net, with_prelude
from support.gpu_code import ADDS_ONE
from support.index import old_file
from support.libraries import ACME, ACME_2, library
from support.references import each_python_described_once as each_python_described_once
from support.references import old_repo, tagged_for_a_gpu
from support.repos import CORPUS, repo, write_files

slow = pytest.mark.slow
X = torch.linspace(-1, 1, 8).view(2, 4)


def old_model(folder, wrap=lambda model: model, **parts):
    """`old.pt`, and `repo` beside it."""
    source = old_repo(folder, **parts)
    texts = {path.name: path.read_text() for path in source.iterdir()}
    with repo(folder / "live", texts) as imported:
        saved = wrap(imported("net").Net())
        torch.save(saved, folder / "old.pt", _use_new_zipfile_serialization=False)
    return folder / "old.pt"


def proved(old, examples=(X,), reference=sys.executable, **options):
    options = {"source": old.with_name("repo"), "trust": True} | options
    return modelarchive.migrate(old, reference=reference, examples=examples, **options)


def fails(old, pattern, error=modelarchive.MigrationError, **options):
    with pytest.raises(error, match=f"(?s){pattern}"):
        proved(old, **options)
    assert not list(old.parent.glob("*.marz"))


@slow
def test_the_archive_records_what_it_was_proved_against(tmp_path, run):
    report = proved(old_model(tmp_path), reference=sys.prefix)
    assert report.verified
    assert report.warnings == []
    version = torch.__version__.partition("+")[0]
    with modelarchive.open(report.path) as archive:
        assert archive.manifest["version"] == "1.1"
        assert archive.manifest["reference"]["releases"].keys() == {"python", "torch", "numpy"}
        assert archive.manifest["reference"]["releases"]["torch"] == version
        assert archive.manifest["history"]["written_for"].keys() == {"python", "torch", "numpy"}
    again = modelarchive.migrate(report.path, tmp_path / "again.marz", trust=True)
    assert again.verified
    assert re.search(
        f"examples +recorded, the first 1 on .*torch {version}", run("inspect", again.path).stdout
    )
    assert any(f"torch {version}" in note for note in modelarchive.verify(again.path).notes)
    more = modelarchive.migrate(again.path, tmp_path / "more.marz", examples=[X], trust=True)
    assert any("The first example has" in note for note in modelarchive.verify(more.path).notes)
    assert [path.name for path in (tmp_path / "repo").iterdir()] == ["net.py"]


@slow
def test_a_mismatch_names_the_first_submodule_that_differs(tmp_path):
    old = old_model(tmp_path, block="torch.tanh(x)")
    with scoped_hooks():
        modelarchive.rename("torch.tanh", "torch.sigmoid")
        fails(old, r"first submodule to differ is block \(Block\)")


@slow
def test_the_whole_source_runs_there_so_a_statement_that_was_left_out_shows(tmp_path):
    old = old_model(tmp_path, block="x * SCALE[0]", top="SCALE = [1]")
    source = tmp_path / "repo" / "net.py"
    source.write_text(source.read_text() + "\nimport tweak\n")
    (tmp_path / "repo" / "tweak.py").write_text(
        "import sys\ngetattr(sys.modules['ten'[::-1]], 'ELACS'[::-1]).insert(0, 5)\n"
    )
    fails(old, "other outputs")


@slow
def test_a_module_that_it_lacks_and_the_model_does_not_need(tmp_path):
    old, source = old_model(tmp_path), tmp_path / "repo" / "net.py"
    source.write_text("import some_plotting_library\n" + source.read_text())
    report = proved(old)
    assert report.verified
    with modelarchive.open(report.path) as archive:
        [note] = archive.manifest["reference"]["notes"]
    assert "some_plotting_library" in note
    assert note in report.notes


@slow
@pytest.mark.parametrize(
    ("block", "pattern"),
    [
        ("1 / 0", r"could not run the model.*net.py.*ZeroDivisionError"),
        ("__import__('os')._exit(0)", "exit status was 0"),
        ("__import__('os').abort()", "exit status was -6"),
        ("input()", "EOFError"),
    ],
)
def test_a_failure_there_is_shown(tmp_path, block, pattern):
    fails(old_model(tmp_path, block=block), pattern)


@slow
def test_a_model_that_draws_random_numbers_has_the_same_seed_there(tmp_path):
    assert proved(old_model(tmp_path, block="x + torch.rand(300)")).verified


@slow
def test_each_example_starts_afresh_and_given_outputs_must_match_too(tmp_path):
    old = old_model(tmp_path, init="self.n = torch.zeros(1)", returned="x.mul_(2) + self.n.add_(1)")
    fails(old, "example 1: ", examples=[Example(X, outputs=X), X])
    assert proved(old, [Example(X, outputs=2 * X + 1), X]).verified


@slow
def test_a_path_inside_a_checkpoint_in_a_stream(tmp_path):
    old = old_model(tmp_path, lambda model: {"a": model, "b": {"ema": [model]}, "c": model})
    fails(old, "path='a'")
    report = modelarchive.migrate(
        io.BytesIO(old.read_bytes()),
        io.BytesIO(),
        source=tmp_path / "repo",
        reference=sys.executable,
        examples=[Example(X, path="b.ema.0.first")],
        trust=True,
    )
    assert report.verified


@slow
def test_weights_and_code_from_a_gpu_under_build(tmp_path):
    old = tagged_for_a_gpu(old_model(tmp_path, lambda model: {"state": model.state_dict()}))
    fails(old, "give build=")
    old_repo(tmp_path, init="self.one = torch.ones(2).cuda()", returned="y + self.one.cuda()")
    assert proved(old, build="net:Net").verified


@slow
def test_the_old_stack_stands_in_for_a_gpu_as_a_load_does(tmp_path):
    """The two share no code, so they are held to one table. Old code had none of the rest."""
    skipped = ("a generator", "a device context", "a device of a number", "pinned")
    cases = [parts for name, parts in ADDS_ONE.items() if name not in skipped]
    files = {
        f"case{index}.py": net(
            f"return {forward}", *rest[1:], **dict(zip(["init"], rest, strict=False))
        )
        for index, (forward, *rest) in enumerate(cases)
    }
    names = [name.removesuffix(".py") for name in files]
    layers = f"self.all = nn.ModuleList([{', '.join(f'{name}.Net()' for name in names)}])"
    files["whole.py"] = net(
        "return [each(x.clone()) for each in [*self.all, *self.all]]",
        f"import {', '.join(names)}",
        f"self.w = nn.Parameter(torch.ones(1)); {layers}",
    )
    write_files(tmp_path / "repo", with_prelude(files))
    torch.save({"w": torch.ones(1)}, tmp_path / "old.pt")
    report = proved(tmp_path / "old.pt", [X[0, :2]], build="whole:Net")
    assert report.verified
    outputs = modelarchive.load(report.path, trust=True, map_location="cpu")(X[0, :2])
    assert all(torch.equal(each, X[0, :2] + 1) for each in outputs)


@slow
def test_what_the_source_writes_as_it_is_imported_leaves_the_users_files_alone(tmp_path):
    old, source = old_model(tmp_path), tmp_path / "repo" / "net.py"
    write_files(tmp_path / "repo", {"train.log": "Epoch 9.", "notes.txt": "Mine."})
    effects = (
        "import logging, os, pathlib\nlogging.basicConfig(filename='train.log', filemode='w')\n"
        "os.makedirs('runs/1')\nos.remove('notes.txt')\n"
        f"pathlib.Path({str(old)!r}).with_name('repo').joinpath('new.txt').write_text('1')\n"
    )
    (tmp_path / "repo" / "effects.py").write_text(effects)
    source.write_text("import effects\n" + source.read_text())
    before = {path: path.read_bytes() for path in [old, *source.parent.iterdir()]}
    assert not any("whole source" in note for note in proved(old, check=False).notes)
    assert {path: path.read_bytes() for path in [old, *source.parent.iterdir()]} == before


@slow
def test_a_script_that_holds_the_classes_does_not_train(tmp_path):
    old, source = old_model(tmp_path), tmp_path / "repo" / "net.py"
    training = "model = Net()\nfor _ in range(10**9): model(torch.ones(4)).sum().backward()\n"
    source.write_text(source.read_text() + training)
    assert proved(old, reference_timeout=60).verified


@slow
def test_a_library_that_only_other_methods_use_may_be_lacking_there(tmp_path):
    old, source = old_model(tmp_path), tmp_path / "repo" / "net.py"
    text = source.read_text() + "    def show(self): some_viewer.images.show(self)\n"
    source.write_text("import some_viewer.images\n" + text)
    assert proved(old).verified


@slow
def test_a_draw_that_is_the_same_in_every_release_excuses_no_mismatch(tmp_path):
    old = old_model(tmp_path, top="import random", block="torch.tanh(x) + random.random()")
    with scoped_hooks():
        modelarchive.rename("torch.tanh", "torch.sigmoid")
        fails(old, "other outputs")


@slow
def test_outputs_that_are_all_nan_prove_nothing():
    report = modelarchive.save(torch.nn.ReLU(), io.BytesIO(), examples=[X * torch.nan])
    assert not report.verified
    assert "only NaN" in report.warnings[0]


@slow
def test_its_release_of_a_library_is_the_one_that_is_fetched(index, tmp_path):
    index.publish(ACME, "1.0")
    index.publish(ACME_2, "1.1")
    index.publish(ACME | {"acme/zoo.py": ""}, "1.2")
    (old := tmp_path / "old.pt").write_bytes(old_file(tmp_path, ACME_2).data)
    options = {"source": None, "fetch": ["acme"], "examples": [X[0]]}
    with library(tmp_path / "installed", ACME_2, "1.1"):
        site = next((tmp_path / "installed").glob("*/site-packages"))
        kept = shutil.copytree(site, tmp_path / "site-packages")
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={kept} exec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    report = proved(old, reference=python, **options)
    assert report.verified
    assert report.warnings == []
    with modelarchive.open(report.path) as archive:
        assert archive.manifest["reference"]["releases"]["acme"] == "1.1"
        assert archive.manifest["codebases"]["src"]["libraries"]["acme"]["version"] == "1.1"
    # A stack that lacks the library runs the release that was fetched.
    assert proved(old, saved_with="acme==1.1", **options).verified


@slow
def test_the_command_proves_a_folder_of_mixed_files(tmp_path, run):
    (tmp_path / "zoo").mkdir()
    old_model(tmp_path).rename(tmp_path / "zoo" / "whole.pt")
    old_model(tmp_path, lambda m: {"epoch": 1, "model": m}).rename(tmp_path / "zoo" / "last.pt")
    words = ["migrate", "zoo", "--out", "new", "--source", "repo", "--input", "2,4", "--trust"]
    summary = run(*words, "--reference", sys.executable, "--json")
    assert json.dumps(summary).count('"verified": true') == 2
    assert "is not a program" in run(*words, "--reference", "nowhere/python", status=6).stderr


def test_it_needs_examples_full_trust_and_an_older_file(tmp_path):
    old = old_model(tmp_path)
    fails(old, "--input", ValueError, examples=None)
    fails(old, "trust=True", modelarchive.UntrustedArchiveError, trust=False)
    with modelarchive.open(old, source=tmp_path / "repo") as opened:
        fails(old, "digest", modelarchive.UntrustedArchiveError, trust=opened.code_digest)
    fails(old, "not a program", FileNotFoundError, reference=tmp_path / "nothing")
    fails(old, "above 0", ValueError, reference_timeout=0)
    archive = modelarchive.migrate(old, source=tmp_path / "repo").path
    with pytest.raises(ValueError, match="is an archive"):
        proved(archive)


@pytest.mark.parametrize(
    ("script", "pattern"),
    [
        ("echo 'No module named torch' >&2; exit 1", "could not import torch.*No module named"),
        ("echo starting; exec sleep 600", "no answer in 0.5 seconds.*starting"),
    ],
)
def test_an_interpreter_that_does_not_work(tmp_path, monkeypatch, script, pattern):
    # In a background job, `sleep` ignores the interrupt.
    monkeypatch.setattr("modelarchive.proof.reference.interpreter._SECONDS_TO_STOP", 0.1)
    python = write_files(tmp_path, {"python": f"#!/bin/sh\n{script}\n"}) / "python"
    python.chmod(0o755)
    seconds = 0.5 if "sleep" in script else 600
    fails(old_model(tmp_path), pattern, reference=python, reference_timeout=seconds)


@slow
def test_a_compressed_file_is_to_be_unpacked(tmp_path):
    old = old_model(tmp_path)
    old.write_bytes(gzip.compress(old.read_bytes()))
    fails(old, "Unpack it")


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("torch1.1-circular-padding", r"python=3.6 pip && .* install 'torch==1.1.\*'"),
        ("torch1.0-nn-cnn", r"python=2.7 pip && .* install 'torch==1.0.\*'"),
    ],
)
def test_without_one_the_report_says_how_to_make_one(tmp_path, name, command):
    report = modelarchive.migrate(CORPUS / name / "model.pt", tmp_path / "new.marz")
    first, second = report.notes[-1].splitlines()
    assert re.search(command, first)
    assert "--reference old-env/bin/python" in second
    assert modelarchive.migrate(report.path, dry_run=True).notes == []


def test_tensors_alone_have_nothing_to_prove(tmp_path):
    torch.save({"w": X}, tmp_path / "old.pt")
    assert "--reference" not in str(modelarchive.migrate(tmp_path / "old.pt"))
