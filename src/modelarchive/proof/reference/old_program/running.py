"""Loads the model afresh for each call, makes the call, and saves what it gave."""

from __future__ import absolute_import

import importlib
import inspect
import os
import pickle
import random
import sys
import traceback

import torch

from . import gpus, importing, sparing, values

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

#: The exit status when a module is missing, or fails as it is imported.
CANNOT_IMPORT = 3
_MOST_CALLS = 5000


def run(folder):
    # type: (str) -> None
    task = values.received(_torch_load(os.path.join(folder, "task")))
    try:
        gpus.load_to_the_cpu(task["was_on_a_gpu"] or task["stands_in_for_a_gpu"])
        if task["stands_in_for_a_gpu"]:
            gpus.stand_in()
        sparing.spare([task["file"]] + task["roots"], folder)
        importing.provide(task["roots"], task["modules"], task["optional"])
        answers = [_answer(task, example) for example in task["examples"]]
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        sys.stderr.flush()
        running = [frame[2] for frame in traceback.extract_tb(sys.exc_info()[2])]
        os._exit(CANNOT_IMPORT if "<module>" in running or isinstance(error, ImportError) else 1)
    torch.save(answers, os.path.join(folder, "answer"))


def _torch_load(path, **options):
    # type: (str, Any) -> Any
    code = getattr(inspect, "unwrap", lambda function: function)(torch.load).__code__
    if "weights_only" in code.co_varnames:
        options["weights_only"] = False
    return torch.load(path, map_location="cpu", **options)


def _seed():
    # type: () -> None
    random.seed(0)
    torch.manual_seed(0)
    if "numpy" in sys.modules:
        importlib.import_module("numpy.random").seed(0)


def _model(task):
    # type: (dict[str, Any]) -> Any
    path, kind = task["file"], task["kind"]
    unpickler = importlib.import_module("dill") if task["needs_dill"] else pickle  # type: Any
    if kind == "state dict":
        _seed()
        model = eval(task["expression"], dict(vars(importlib.import_module(task["module"]))))
        model.load_state_dict(values.received(_torch_load(path)))
        return model.cpu()
    if kind == "torchscript":
        return torch.jit.load(path, map_location="cpu")
    if kind == "torch-package":
        return _of_a_package(path)
    if kind == "torch":
        return _torch_load(path, **({"pickle_module": unpickler} if task["needs_dill"] else {}))
    with open(path, "rb") as file:
        return unpickler.load(file)


def _of_a_package(path):
    # type: (str) -> Any
    import zipfile

    importer = importlib.import_module("torch.package").PackageImporter(path)
    names = [name.partition("/")[2] for name in zipfile.ZipFile(path).namelist()]
    pickles = {}
    for name in names:
        if name.endswith((".pkl", ".pickle", ".pt", ".pth")):
            package, _, resource = name.rpartition("/")
            pickles[name] = importer.load_pickle(package.replace("/", "."), resource, "cpu")
    return pickles.popitem()[1] if len(pickles) == 1 else pickles


def _step(holder, key):
    # type: (Any, Any) -> Any
    is_index = isinstance(key, int) or key.lstrip("-").isdigit()
    if hasattr(holder, "keys") and not isinstance(holder, torch.nn.Module):
        return holder[int(key) if is_index and key not in holder else key]
    return holder[int(key)] if is_index else getattr(holder, key)


def _call(task, example, calls=None):
    # type: (dict[str, Any], dict[str, Any], list[Any] | None) -> dict[str, Any]
    """With `calls`, a sketch of each submodule's output is added to it."""
    way = [_model(task)]
    for key in example["path"]:
        way.append(_step(way[-1], key))
    layers = [each for each in way if isinstance(each, torch.nn.Module)]
    if layers:
        gpus.unwrap_parallel_layers(layers[-1])
        layers[-1].train(example["training"])
        if calls is not None:
            _watch(layers[-1], calls)
    args, kwargs = values.copied((example["args"], example["kwargs"]))
    _seed()
    before = torch.get_rng_state().tolist()
    with torch.set_grad_enabled(example["grad"]):
        outputs = values.plain(way[-1](*args, **kwargs))
    drew = torch.get_rng_state().tolist() != before
    return {"outputs": outputs, "drew_from_torch": drew, "grad": example["grad"]}


def _watch(model, calls):
    # type: (Any, list[Any]) -> None
    def watcher(name):
        # type: (str) -> Any
        def note(layer, inputs, output):
            # type: (Any, Any, Any) -> None
            if len(calls) < _MOST_CALLS and not values.is_iterator(output):
                calls.append((name, type(layer).__name__, values.sketches(output)))

        return note

    for name, layer in model.named_modules():
        if name and not isinstance(layer, torch.jit.ScriptModule):
            layer.register_forward_hook(watcher(name))


def _answer(task, example):
    # type: (dict[str, Any], dict[str, Any]) -> dict[str, Any]
    try:
        answer = _call(task, example)
    except RuntimeError as error:
        if example["grad"] or "require grad" not in str(error):
            raise
        example["grad"] = True
        answer = _call(task, example)
    # The sketches only explain a mismatch. Hooks can alter outputs, so this is another call.
    answer["calls"] = []
    try:
        _call(task, example, answer["calls"])
    except Exception:
        answer["calls"] = []
    return answer
