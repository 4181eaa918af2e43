"""A second run over a folder passes over a file only if nothing that it stood on has changed."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import modelarchive
from modelarchive.batch.settings import digest_of_settings

MIGRATE = ("migrate", "lab", "--out", "out", "--json")


def write(path, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(pickle.dumps(value))


def worked_on(summary):
    return [file["file"] for file in summary["files"] if not file["from_earlier_run"]]


def held():
    return {path.name: modelarchive.load(path) for path in Path("out").glob("*.marz")}


def test_a_changed_shard_counts_though_it_keeps_its_size_and_time(run, no_workers):
    write("lab/other.pkl", [1])
    Path("lab/m.index.json").write_text(json.dumps({"weight_map": {"a": ".parts/a"}}))
    Path("lab/.parts").mkdir()
    safetensors.numpy.save_file({"a": np.ones(2)}, "lab/.parts/a")
    before = os.stat("lab/.parts/a")
    run(*MIGRATE)
    assert worked_on(run(*MIGRATE)) == []
    Path("lab/.parts/a").write_bytes(safetensors.numpy.save({"a": np.zeros(2)}))
    os.utime("lab/.parts/a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert worked_on(run(*MIGRATE)) == ["m.index.json"]
    assert [held()[name]["a"][0] for name in ("m.index.marz", "m.index_2.marz")] == [1, 0]


def test_two_folders_do_not_share_entries(run, no_workers):
    write("lab/x.pkl", ["a"])
    write("other/x.pkl", ["b"])
    run(*MIGRATE)
    os.rename("lab", "first")
    os.rename("other", "lab")
    run(*MIGRATE)
    again = run("migrate", "first", "--out", "out", "--json")
    assert (worked_on(again), again["files"][0]["archive"]) == (["x.pkl"], "x.marz")
    assert held() == {"x.marz": ["a"], "x_2.marz": ["b"]}


def test_an_archive_that_was_replaced_is_made_again(run, no_workers):
    write("lab/x.pkl", ["a"])
    run(*MIGRATE)
    modelarchive.save(["b"], "out/x.marz")
    run(*MIGRATE)
    assert held() == {"x.marz": ["b"], "x_2.marz": ["a"]}


@pytest.mark.slow
def test_trust_replays_what_passed_without_it(run, no_workers):
    Path("lab").mkdir()
    modelarchive.save(torch.nn.Identity(), "lab/net.marz", examples=[torch.ones(1)], check=False)
    command = ("verify", "lab", "--journal", "journal", "--json")
    assert run(*command)["counts"]["verified"] == 0
    assert run(*command, "--trust")["counts"]["verified"] == 1


def test_each_setting_has_its_own_digest(tmp_path):
    (tmp_path / "net.py").write_text("")
    hooks = tmp_path / "hooks.txt"
    hooks.write_text("")

    def digest(verb="migrate", hook_files=(), **arguments):
        return digest_of_settings(verb, {"source": None} | arguments, hook_files)

    def examples(value):
        return [modelarchive.Example(torch.ones(1), outputs=torch.full((1,), value))]

    assert digest(examples=examples(1)) == digest(examples=examples(1))
    digests = [
        digest(),
        digest("verify"),
        digest(trust=True),
        digest(trust=["sha256:0"]),
        digest(saved_with=["torch==1.1"]),
        digest(compression=None),
        digest(limits=modelarchive.Limits(nesting=1)),
        digest(examples=examples(1)),
        digest(examples=examples(2)),
        digest(source=[tmp_path]),
        digest(hook_files=[hooks]),
    ]
    hooks.write_text("pass")
    (tmp_path / "new.py").write_text("")
    digests += [digest(hook_files=[hooks]), digest(source=[tmp_path])]
    assert len(set(digests)) == len(digests)


@pytest.mark.slow
def test_a_data_file_of_the_source_and_a_module_of_the_hooks_count(run, monkeypatch):
    Path("repo").mkdir()
    Path("repo/words.txt").write_text("a")
    Path("repo/thing.py").write_text(
        "import os\nWORDS = open(os.path.join(os.path.dirname(__file__), 'words.txt')).read()\n"
        "class Thing:\n    def words(self): return WORDS\n"
    )
    write("lab/plain.pkl", [1])
    Path("lab/thing.pkl").write_bytes(b"\x80\x02cthing\nThing\n)\x81.")
    Path("hooks.py").write_text("import table_of_the_hooks")
    Path("table_of_the_hooks.py").write_text("")
    monkeypatch.syspath_prepend(".")
    command = (*MIGRATE, "--source", "repo", "--hooks", "hooks.py")
    run(*command)
    Path("repo/notes.log").write_text("")
    Path("repo/words.txt").write_text("ab")
    assert worked_on(run(*command)) == ["thing.pkl"]
    Path("table_of_the_hooks.py").write_text("SCALE = 2")
    assert worked_on(run(*command)) == ["plain.pkl", "thing.pkl"]
    assert sorted(os.listdir("out"))[1:] == ["plain.marz", "thing.marz", "thing_2.marz"]


@pytest.mark.slow
@pytest.mark.parametrize(("moment", "status"), [(".partial", 1), (".marz", 0)])
def test_a_file_that_is_replaced_during_the_work_is_done_again(run, moment, status):
    write("lab/x.pkl", [1])
    write("next", [2])
    Path("job.py").write_text(
        "import multiprocessing, os, sys\n"
        "def save_again(event, arguments):\n"
        f"    if event in ('os.link', 'os.rename') and str(arguments[1]).endswith({moment!r}):\n"
        "        os.path.exists('next') and os.replace('next', 'lab/x.pkl')\n"
        "multiprocessing.parent_process() and sys.addaudithook(save_again)\n"
    )
    first = run(*MIGRATE, "--hooks", "job.py", status=status)
    assert ("changed while" in str(first["causes"])) == bool(status)
    run(*MIGRATE, "--hooks", "job.py")
    assert sorted(held().values()) == [[1], [2]][status:]
    assert not list(Path("out").glob(".*.partial"))


def test_an_entry_of_the_first_release_is_not_believed(run, no_workers):
    write("lab/x.pkl", [1])
    write("lab/y.pkl", [2])
    Path("out").mkdir()
    modelarchive.save(["stale"], "out/x.marz")
    modelarchive.migrate("lab/y.pkl", "out/y.marz")
    lines = ['{"modelarchive_journal": 1}']
    for name in "xy":
        status = os.stat(f"lab/{name}.pkl")
        result = {"file": f"{name}.pkl", "size": 1, "status": "ok", "archive": f"{name}.marz"}
        lines.append(json.dumps({"stamp": [status.st_size, status.st_mtime_ns], "result": result}))
    Path("out/.modelarchive-journal").write_text("\n".join([*lines, "[]", '{"folder": "/ha']))
    assert worked_on(run(*MIGRATE)) == ["x.pkl", "y.pkl"]
    assert held() == {"x.marz": ["stale"], "x_2.marz": [1], "y.marz": [2]}
    shutil.copy("lab/y.pkl", "lab/z.pkl")
    assert worked_on(run(*MIGRATE)) == ["z.pkl"]
