"""Has the old stack make an example's call, and turns its answer into a record."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from modelarchive.errors import CaptureError
from modelarchive.proof.outputs import flatten
from modelarchive.proof.reference.interpreter import Failure, Interpreter
from modelarchive.proof.reference.sources import OldSource
from modelarchive.proof.replay import KEYWORDS_HINT, Record, as_keywords
from modelarchive.proof.trace import Trace
from modelarchive.util.scratch import Scratch

#: As in `old_program/running.py`.
_CANNOT_IMPORT = 3
_WANTS_A_GPU = re.compile(r"(?i)cuda|gpu|nvidia|accelerator|device (type|index)")
_REMEDY = (
    "Make the file run there: install what it lacks, pass the code as source=, or correct the "
    "example."
)
_KEPT_SOURCE = (
    "The reference could not import the whole source ({}), and ran only the statements that the "
    "archive keeps. So it does not show that the model needs none of the others."
)
_BRANCHES = (
    "The code asks whether it is on a GPU, and both sides took its path for a CPU. So its path for "
    "a GPU is not proved."
)
_ON_THE_CPU = "The code asks for a GPU. The reference ran those calls on its CPU."


@dataclass
class OldModel:
    """How the old stack gets the model."""

    file: Path
    #: "torch", "pickle", "torchscript", "torch-package" or "state dict".
    kind: str
    source: OldSource
    was_on_a_gpu: bool = False
    needs_dill: bool = False
    #: For a state dict, what makes the model: an expression in a module.
    module: str = ""
    expression: str = ""


@dataclass
class Recording:
    records: list[Record]
    #: What the proof does not cover.
    notes: list[str] = field(default_factory=list)


def send(value: Any, file: Path, interpreter: Interpreter) -> None:
    """Write `value` as every release of torch reads it."""
    has_bool = not interpreter.platform["torch"].precedes("1.2")

    def portable(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return Namespace(array=portable(torch.from_numpy(item.copy())))
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, torch.Tensor):
            dtype = torch.uint8 if item.dtype is torch.bool and not has_bool else item.dtype
            return item.detach().to("cpu", dtype).requires_grad_(item.requires_grad)
        if isinstance(item, Mapping):
            mapping: Any = OrderedDict if isinstance(item, OrderedDict) else dict
            result = mapping((key, portable(each)) for key, each in item.items())
            if hasattr(item, "_metadata"):
                result._metadata = item._metadata
            return result
        return type(item)(map(portable, item)) if type(item) in (list, tuple) else item

    torch.save(portable(value), file, _use_new_zipfile_serialization=False)


def record_with(interpreter: Interpreter, model: OldModel, records: list[Record]) -> Recording:
    """Copies of `records` with the old stack's outputs."""
    scratch, notes = Scratch(), list[str]()
    folder, whole, stands_in = scratch.path, True, False
    calls = [
        {key: r[key] for key in ("args", "kwargs", "path", "training", "grad")} for r in records
    ]
    roots = model.source.roots
    while True:
        task = {
            **vars(model),
            "file": str(model.file),
            "source": None,
            "roots": list(map(str, roots)),
            "modules": model.source.modules(folder / "source", whole),
            "optional": [] if whole and model.source.has_whole_files else model.source.optional,
            "stands_in_for_a_gpu": stands_in,
            "examples": calls,
        }
        _send_task(task, folder / "task", interpreter)
        try:
            # -O leaves out the asserts, with which old code demands a GPU.
            interpreter.run(
                "run", folder, ["-Wignore", *["-O"] * stands_in], roots[0] if roots else None
            )
            break
        except Failure as failure:
            last_lines = failure.words.splitlines()[-8:] or [""]
            if failure.status and not stands_in and _WANTS_A_GPU.search("\n".join(last_lines)):
                stands_in = True
                notes.append(_ON_THE_CPU)
            elif failure.status == _CANNOT_IMPORT and whole and model.source.has_whole_files:
                whole = False
                notes.append(_KEPT_SOURCE.format(_without_paths(last_lines[-1])))
            else:
                remedy = f"{_REMEDY} {KEYWORDS_HINT}" if any(map(as_keywords, records)) else _REMEDY
                raise interpreter.error("could not run the model", failure, remedy) from None
    if (model.was_on_a_gpu or stands_in) and model.source.asks_where_it_runs:
        notes.append(_BRANCHES)
    answers = torch.load(folder / "answer", weights_only=False, encoding="utf-8", errors="replace")
    pairs = zip(records, answers, strict=True)
    return Recording([_filled(record, answer, interpreter) for record, answer in pairs], notes)


def _send_task(task: dict[str, Any], file: Path, interpreter: Interpreter) -> None:
    try:
        send(task, file, interpreter)
    except Exception as error:
        raise CaptureError(
            f"The examples cannot be given to the reference: {error}",
            remedy="Give inputs that are tensors, arrays and plain containers.",
        ) from error


def _without_paths(line: str) -> str:
    """The note goes into the archive, which says nothing of this machine."""
    return re.sub(r"(?<![\w.])(?:[A-Z]:)?[/\\][^'\")]*[/\\]", "", line)


def _filled(record: Record, answer: dict[str, Any], interpreter: Interpreter) -> Record:
    trace = Trace()
    for name, cls, tensors in answer["calls"]:
        dtypes = [getattr(torch, dtype.removeprefix("torch.")) for _, dtype, _ in tensors]
        trace.add(name, cls, [shape for shape, _, _ in tensors], dtypes, [s for *_, s in tensors])
    # Python and NumPy keep their streams from release to release, and torch does not.
    versions = {"torch": interpreter.platform["torch"].version}
    return record | {
        "outputs": flatten(answer["outputs"]),
        "grad": answer["grad"],
        "devices": ["cpu"],
        "random": versions if answer["drew_from_torch"] else None,
        "trace": trace.to_record(),
    }
