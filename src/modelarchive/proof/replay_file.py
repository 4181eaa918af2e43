"""What the clean process does, once it can import the library."""

from __future__ import annotations

from dataclasses import replace
from typing import IO, Any

import torch

from modelarchive.carried.choice import Choice
from modelarchive.container import read_contents
from modelarchive.errors import ArchiveError
from modelarchive.files.inputs import Input, open_input
from modelarchive.limits import Limits
from modelarchive.proof.installed_state import settle
from modelarchive.proof.replay import replay
from modelarchive.proof.verdict import Verdict
from modelarchive.restore.build import Builder
from modelarchive.restore.trust import code_digest


def replay_file(archive: IO[bytes], task: dict[str, Any]) -> Verdict:
    archive.seek(0)
    with open_input(archive, limits=Limits(**task["limits"]), base=task["bases"]) as input:
        input.name = "the archive"
        return _replay(input, task)


def _replay(input: Input, task: dict[str, Any]) -> Verdict:
    try:
        contents = read_contents(input)
        if task["digest"] is not None and task["digest"] != code_digest(contents):
            return Verdict(["it was overwritten with other code while it was being checked"])
        if task["gpu"]:
            torch.cuda.set_device(task["gpu"])
        choice = Choice(unchanged=task["unchanged"], is_forced=task["is_forced"])
        settle(contents, choice)
        builder = Builder(contents.codebases, map_location=task["map_location"])
        root, records = map(builder.build, contents.graphs())
    except torch.cuda.OutOfMemoryError:
        return Verdict(inconclusive=["The outputs are not verified: the GPU has no room to check."])
    except ArchiveError as error:
        return Verdict([f"it does not load: {' '.join([error.summary, *error.problems])}"])
    return replace(replay(root, records), fell_back=choice.archived)
