"""What real releases of torchvision write becomes today's classes, with the old outputs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from modelarchive_migrations.torchvision.claims import CLAIMED, PROVED_ON

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
#: Each model at the first release that had it, or the last before a change. docs/packs.md says how
#: to try them all at each release, beside its own torch.
WRITTEN = {
    "0.2.2.post3": """alexnet bottleneck dense-layers densenet inception resnet squeezenet vgg
        flips normalize scale unclaimed-affine edited-densenet own-dense-tap own-walk""",
    "0.4.2": "deeplab fcn googlenet googlenet-bare mnasnet mobilenet2 own-blocks shufflenet",
    "0.8.2": "centercrop convert frozen grayscale own random-flips resize unclaimed-augmented",
    "0.10.1": "fivecrop functions lraspp mobilenet2 mobilenet3 own-layer random-crop tencrop",
    "0.12.0": "convnext efficientnet regnet resize-smooth vit",
    "0.13.1": "efficientnet2 preset swin",
    "0.16.2": "held-resize maxvit pipeline swin2",
}
TODAY = "0.28.0"


def run(*arguments, site=""):
    environment = {**os.environ, "PYTHONPATH": str(site), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchvision")
    installs = []
    for release in [*WRITTEN, TODAY]:
        python = "3.7" if release != TODAY and int(release.split(".")[1]) < 15 else "3.11"
        options = ["-q", "--no-deps", "--no-compile", "--only-binary=:all:"]
        options += ["--python-version", python, "--target", folder / "sites" / release]
        command = [sys.executable, "-m", "pip", "install", *options, f"torchvision=={release}"]
        installs.append(subprocess.Popen(command))
    assert not any([each.wait() for each in installs])  # noqa: C419
    arguments = []
    for release, names in WRITTEN.items():
        (folder / release).mkdir()
        arguments += [folder / "sites" / release, folder / release, names]
    done = run(HERE / "torchvision_revived.py", *arguments)
    assert done.returncode == 0, done.stderr
    return folder


def test_each_claimed_name_is_in_a_file(folder):
    named = set()
    for file in folder.glob("*/*.pt"):
        found = re.findall(rb"c(torchvision[\w.]*)\n(\w+)\n", file.read_bytes())
        named |= {b".".join(each).decode() for each in found}
    assert sorted(set(CLAIMED) - named) == []
    assert TODAY.rpartition(".")[0] in PROVED_ON


def test_the_files_give_their_old_outputs_and_train(folder):
    folders = [folder / release for release in WRITTEN]
    done = run(HERE / "torchvision_proof.py", "--pinned", *folders, site=folder / "sites" / TODAY)
    assert done.stdout, done.stderr
    count = sum(len(names.split()) for names in WRITTEN.values())
    assert json.loads(done.stdout) == {"files": count, "wrong": {}}


def test_old_calls_mean_what_they_did(folder):
    done = run(HERE / "torchvision_calls.py", site=folder / "sites" / TODAY)
    assert done.returncode == 0, done.stderr
