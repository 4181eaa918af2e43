"""Replays an archive's examples in a new process that cannot see the caller's own code."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import sysconfig
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from modelarchive.carried.choice import Choice
from modelarchive.carried.switching import carried_in
from modelarchive.contents import Contents
from modelarchive.environment.stack import with_dependencies
from modelarchive.graph.walk import tensors_in, with_parts
from modelarchive.limits import Limits
from modelarchive.proof.verdict import Verdict

_SCRIPT = Path(__file__).with_name("child.py")
_OUR_PACKAGES = ("modelarchive", "modelarchive_migrations")
_STDERR_SHOWN = 2000
#: Starts the child's answer, in case the interpreter printed something as it started.
_ANSWER = b"\nanswer: "
#: About what a new process takes on a GPU before its first tensor.
_GPU_CONTEXT_BYTES = 1 << 29

#: The variables that say how to run on this machine, rather than what a model computes.
_MACHINE = re.compile(
    r"""
    PATH | HOME | USER | LOGNAME | TMPDIR | TMP | TEMP | LANG | LC_\w+ | XDG_\w+
    | SYSTEM(ROOT|DRIVE) | WINDIR | COMSPEC | PATHEXT | USER(NAME|PROFILE) | (LOCAL)?APPDATA
    | PROCESSOR_(ARCHITECTURE|IDENTIFIER)
    | PYTHON\w+ | __PYVENV_LAUNCHER__ | VIRTUAL_ENV | CONDA_\w+ | (DY)?LD_\w+ | CC | CXX
    | (CUDA|CUBLAS|CUDNN|NVIDIA|HIP|HSA|ROCM|ROCR|TRITON|TORCHINDUCTOR)_\w+ | PYTORCH_\w*ALLOC_CONF
    | (OMP|KMP|MKL|OPENBLAS)_\w+
    # Without these, a library would download what it has cached, or report what it was told not to.
    | TORCH_(HOME|EXTENSIONS_DIR) | WANDB_\w+
    | (HF|HUGGINGFACE|TRANSFORMERS)_(\w*(HOME|CACHE|OFFLINE|TOKEN|ENDPOINT)|HUB_\w+)
    | (HTTPS?|ALL|NO)_PROXY | SSL_CERT_\w+ | \w+_CA_BUNDLE
    """,
    re.VERBOSE | re.IGNORECASE,
)


def replay_in_clean_process(
    archive: IO[bytes],
    contents: Contents,
    limits: Limits,
    digest: str | None,
    choice: Choice,
    bases: list[str],
) -> Verdict:
    """Replay the open file `archive`, which holds `contents` and rests on the files `bases`.

    If others can write to the file, `digest` is the code digest that the caller has trusted.
    """
    required = [module for modules in contents.requirements.values() for module in modules]
    required += _modules_of(contents, choice.unchanged)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    machine = {name: value for name, value in environment.items() if _MACHINE.fullmatch(name)}
    task = {
        "parent": os.getpid(),
        "path": _library_path(),
        "homes": _homes([*_OUR_PACKAGES, *required]),
        "hidden": _hidden(contents, choice),
        "unchanged": choice.unchanged,
        "is_forced": choice.is_forced,
        "limits": asdict(limits),
        "digest": digest,
        "bases": bases,
        **_devices(contents),
    }
    verdict, asked_for = _replay(archive, task, machine)
    if verdict.verified or environment == machine:
        return verdict
    second, _ = _replay(archive, task, environment)
    if not second.verified:
        return second
    names = ", ".join(sorted(asked_for & environment.keys() - machine.keys()))
    return Verdict(
        inconclusive=[
            "The outputs are not verified: they match only with this process's environment "
            f"variables, which an archive does not hold{names and f' (the model read {names})'}"
            ". Keep their values in the model, or set them wherever it is loaded."
        ]
    )


def _modules_of(contents: Contents, libraries: Collection[str]) -> list[str]:
    carried = (item for code in contents.codebases.values() for item in code.libraries.items())
    return [top for name, library in carried if name in libraries for top in library.modules]


def _hidden(contents: Contents, choice: Choice) -> list[str]:
    """The carried libraries that the model must do without. What is installed may need some."""
    staying = with_dependencies(
        ["modelarchive", "torch", *contents.requirements, *choice.unchanged]
    )
    shared = {top for tops in contents.requirements.values() for top in tops}
    hidden = _modules_of(contents, carried_in(contents).keys() - staying)
    return [top for top in hidden if top not in shared]


def _replay(
    archive: IO[bytes], task: dict[str, Any], environment: Mapping[str, str]
) -> tuple[Verdict, set[str]]:
    """The verdict, and the environment variables that were looked up on the way."""
    # -S leaves .pth files unread, and with them editable installs of the user's repo. The
    # archive goes as an open file, since its path may come to name another.
    child = subprocess.run(
        [sys.executable, "-S", "-c", _SCRIPT.read_text("utf-8"), json.dumps(task)],
        stdin=archive,
        capture_output=True,
        cwd=_SCRIPT.parent,
        env=environment,
        check=False,
        # Ctrl-C stops only the main thread's work, so it must not reach a background save's check.
        start_new_session=threading.current_thread() is not threading.main_thread(),
    )
    if _ANSWER in child.stdout:
        answer = json.loads(child.stdout.rpartition(_ANSWER)[2])
        return Verdict(**answer["verdict"]), set(answer["asked_for"])
    words = child.stderr.decode(errors="replace").strip()[-_STDERR_SHOWN:]
    return Verdict([f"the replay's process ended with status {child.returncode}: {words}"]), set()


def _devices(contents: Contents) -> dict[str, Any]:
    """A process that uses a GPU keeps its room there: a replay that would crowd it uses the CPU."""
    inputs = tensors_in(contents.examples) if contents.examples else []
    # An older file's examples were made after it, and need not be where its weights were.
    if contents.origin is not None and all(tensor.device == "cpu" for tensor in inputs):
        return {"gpu": None, "map_location": "cpu"}
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return {"gpu": None, "map_location": None}
    needed: Counter[str] = Counter()
    tensors = with_parts([tensor for graph in contents.graphs() for tensor in tensors_in(graph)])
    for storage, device in {t.storage: t.device for t in tensors if t.storage}.items():
        needed[device] += storage.nbytes
    current = torch.cuda.current_device()
    indices = {device: int(device[5:] or current) for device in needed if device[:4] == "cuda"}
    fits = all(
        index < torch.cuda.device_count()
        and needed[device] + _GPU_CONTEXT_BYTES <= torch.cuda.mem_get_info(index)[0] // 2
        for device, index in indices.items()
    )
    return {"gpu": current, "map_location": None} if fits else {"gpu": None, "map_location": "cpu"}


def _library_path() -> list[str]:
    """The entries of `sys.path` that hold the standard library or installed distributions."""
    standard = {Path(sysconfig.get_path(key)).resolve() for key in ("stdlib", "platstdlib")}
    kept = []
    for entry in sys.path:
        folder = Path(entry).resolve()
        if (
            folder in standard
            or folder.name in ("lib-dynload", "DLLs", "site-packages", "dist-packages")
            or (folder.suffix in (".zip", ".egg") and folder.exists())
            or (folder.is_dir() and any(folder.glob("*.dist-info")))
        ):
            kept.append(str(folder))
    return kept


def _homes(modules: Iterable[str]) -> dict[str, list[str]]:
    """The folders in which this process finds each of `modules`, however it was installed."""
    homes = {}
    for name in modules:
        try:
            spec = find_spec(name.partition(".")[0])
        except (ImportError, ValueError):
            continue
        if spec is not None:
            places = spec.submodule_search_locations or [str(spec.origin)] * spec.has_location
            homes[spec.name] = [os.path.dirname(os.path.abspath(p)) for p in places]
    return homes
