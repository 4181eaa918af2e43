"""What real releases of timm write becomes today's classes. docs/packs.md has the whole proof."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

#: A small model of each family, at the last release before it changed most.
WRITTEN = {
    "0.4.12": "resnet efficientnet-small mobilenet-small vit deit swin gmixer regnet densenet",
    "0.6.13": "convnext vit-average",
}


def test_old_files_give_their_old_outputs_and_train(tmp_path):
    wanted = [f"{release}:{names.replace(' ', ',')}" for release, names in WRITTEN.items()]
    command = [sys.executable, Path(__file__).with_name("timm_sweep.py"), tmp_path, *wanted]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines() == [
        "recorded files: 2 of 2",
        "timm 0.4.12, models: 9 of 9",
        "timm 0.4.12, cases: 21 of 21",
        "timm 0.6.13, models: 2 of 2",
    ]
