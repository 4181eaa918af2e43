"""Runs examples on a live object: once to record its outputs, and later to compare them."""

from __future__ import annotations

import traceback
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch

from modelarchive.errors import CaptureError, UntrustedArchiveError
from modelarchive.proof import conditions, flags
from modelarchive.proof.example import Example, steps_of
from modelarchive.proof.outputs import Outputs, differences, flatten
from modelarchive.proof.snapshot import preserved, reachable
from modelarchive.proof.trace import Trace
from modelarchive.proof.verdict import Verdict
from modelarchive.restore.importer.warning_filters import our_warnings_kept

#: An example as it is stored; `spec/examples.md` gives the keys.
Record = dict[str, Any]

_MOST_DIFFERENCES = 5
#: For an example that is not recorded here, and so is tried in only one way.
KEYWORDS_HINT = (
    "The dictionary was passed as one argument. For keywords, give Example(kwargs=dict(inputs))."
)


@dataclass
class _Run:
    outputs: Outputs
    devices: list[str]
    drew_random_numbers: bool


def _step(holder: Any, key: str | int) -> Any:
    is_index = isinstance(key, int) or key.lstrip("-").isdigit()
    if isinstance(holder, Mapping):
        for spelling in (key, int(key)) if is_index else (key,):
            if spelling in holder:
                return holder[spelling]
    elif is_index and hasattr(holder, "__getitem__"):
        return holder[int(key)]
    elif hasattr(holder, str(key)):
        return getattr(holder, str(key))
    raise LookupError(f"the path leads to a {type(holder).__name__} that has no {key!r}")


def _locate(root: Any, path: Sequence[str | int]) -> tuple[Any, torch.nn.Module | None]:
    """What to call, and the innermost module on the way to it."""
    way = [root]
    for key in path:
        way.append(_step(way[-1], key))
    if isinstance(way[-1], torch.export.ExportedProgram):
        way.append(way[-1].module())
    if not callable(way[-1]):
        keys = [key for key, v in way[-1].items() if callable(v)] if type(way[-1]) is dict else []
        raise LookupError(
            f"a {type(way[-1]).__name__} cannot be called; say where the model is in it, "
            f"as in Example(inputs, path={keys[0] if keys else 'model'!r})"
        )
    return way[-1], next((v for v in reversed(way) if isinstance(v, torch.nn.Module)), None)


def _run(root: Any, record: Record, trace: Trace | None = None) -> _Run:
    """Call the model as `record` says, and leave it, its inputs and the seeds as they were."""
    target, model = _locate(root, record["path"])
    values = reachable(target, model, record["args"], record["kwargs"])
    devices = conditions.devices_of(values)
    with ExitStack() as scope:
        scope.enter_context(our_warnings_kept())
        scope.enter_context(preserved(values))
        drew = scope.enter_context(conditions.seeded(devices))
        scope.enter_context(flags.precision(record["precision"]))
        scope.enter_context(torch.set_grad_enabled(record["grad"]))
        if model is not None:
            _set_mode(model, record["training"])
            if trace is not None:
                scope.enter_context(trace.watching(model))
        outputs = flatten(target(*record["args"], **record["kwargs"]))
        return _Run(outputs, devices, drew())


def _set_mode(model: torch.nn.Module, training: bool) -> None:
    try:
        model.train(training)
    except NotImplementedError:
        # An exported program's mode is part of its graph.
        if not isinstance(model, torch.fx.GraphModule):
            raise


def to_record(example: Example) -> Record:
    """The stored form of `example`, with only the outputs that the user gave."""
    args = example.args if type(example.args) is tuple else (example.args,)
    kwargs = dict(example.kwargs or {})
    tensors = [value for value in reachable(args, kwargs) if isinstance(value, torch.Tensor)]
    return {
        "args": args,
        "kwargs": kwargs,
        "path": steps_of(example),
        "training": example.training,
        # A model that differentiates with respect to its input needs autograd on.
        "grad": any(tensor.requires_grad for tensor in tensors),
        "rtol": example.rtol,
        "atol": example.atol,
        "outputs": None if example.outputs is None else flatten(example.outputs),
        "precision": flags.current_precision(),
        "devices": None,
        "random": None,
        "trace": None,
    }


def record_outputs(root: Any, records: list[Record]) -> None:
    """Fill in the records that have no outputs, by running them."""
    problems, cause = [], None
    for number, record in enumerate(records, 1):
        if record["outputs"] is None:
            try:
                _record(root, record)
            except Exception as error:
                problem, cause = _described(error), error
                if (keywords := as_keywords(record)) is not None:
                    retried = record | {"args": (), "kwargs": keywords}
                    try:
                        _record(root, retried)
                    except Exception as other:
                        problem += f"; and with its entries as keywords, {_described(other)}"
                    else:
                        record.update(retried)
                        continue
                problems.append(f"example {number}: {problem}")
    if problems:
        raise CaptureError(
            "The model does not run on its examples.",
            problems,
            "Check the inputs' shapes and dtypes. Each example is a tensor, a tuple of arguments, "
            "a dictionary of keywords or an Example: examples=[(x, mask)].",
        ) from cause


def as_keywords(record: Record) -> dict[str, Any] | None:
    """The entries of the only argument, if that could be meant as keywords, as a tokenizer's is."""
    match record["args"]:
        case (Mapping() as given,) if given and all(isinstance(key, str) for key in given):
            if given.keys().isdisjoint(record["kwargs"]):
                return {**given, **record["kwargs"]}
    return None


def _record(root: Any, record: Record) -> None:
    try:
        run = _run(root, record)
    except RuntimeError as error:
        if record["grad"] or "require grad" not in str(error):
            raise
        record["grad"] = True
        run = _run(root, record)
    record["outputs"], record["devices"] = run.outputs, run.devices
    record["random"] = conditions.random_libraries() if run.drew_random_numbers else None
    record["trace"] = _traced(root, record).to_record()


def _traced(root: Any, record: Record) -> Trace:
    """A run of its own, since hooks turn some layers' fast paths off and so alter outputs."""
    trace = Trace()
    # The trace only explains a mismatch, so a model that cannot run with hooks does without.
    try:
        _run(root, record, trace)
    except Exception:
        return Trace()
    return trace


def replay(root: Any, records: list[Record], *, trusted: bool = True) -> Verdict:
    verdict = Verdict()
    for number, record in enumerate(records, 1):
        try:
            if not trusted:
                _require_layer(root, record)
            _judge(root, record, f"example {number}", verdict)
        except UntrustedArchiveError:
            raise
        except torch.cuda.OutOfMemoryError:
            verdict.inconclusive.append(f"example {number} is not verified: the GPU is too full")
        except Exception as error:
            then = record.get("devices")
            if then and then != conditions.devices_of(reachable(root)):
                reason = f"it was recorded on {then[0]}, and here {_described(error)}"
                verdict.inconclusive.append(f"example {number} is not verified: {reason}")
            else:
                hint = f". {KEYWORDS_HINT}" if not then and as_keywords(record) else ""
                verdict.mismatches.append(
                    f"example {number} does not run: {_described(error)}{hint}"
                )
    return verdict


def _require_layer(root: Any, record: Record) -> None:
    """An example's path could name any method of any value, such as an array's `tofile`."""
    value = root
    for key in [*record["path"], None]:
        allowed = (torch.nn.Module,) if key is None else (torch.nn.Module, dict, list, tuple)
        if not isinstance(value, allowed):
            raise UntrustedArchiveError(
                f"An example calls {record['path']}, which is not a layer.",
                remedy="Pass trust= to replay it, or load without check.",
            )
        value = value if key is None else _step(value, key)


def _judge(root: Any, record: Record, label: str, verdict: Verdict) -> None:
    if all(value is None for value in record["outputs"].values()):
        verdict.inconclusive.append(f"{label} is not verified: it gave nothing to compare")
        return
    run = _run(root, record)
    was_given = record["devices"] is None
    found = differences(run.outputs, record["outputs"], record["rtol"], record["atol"], was_given)
    if not found:
        if _is_all_nan(record["outputs"]):
            verdict.inconclusive.append(
                f"{label} is not verified: it gives only NaN, as any model might. Use an input "
                "in the range that the model expects."
            )
        return
    if len(found) > _MOST_DIFFERENCES:
        found[_MOST_DIFFERENCES:] = [f"and {len(found) - _MOST_DIFFERENCES} more"]
    how = "; ".join(found)
    if reason := conditions.unmatched(record, run.devices, run.drew_random_numbers):
        verdict.inconclusive.append(f"{label} is not verified, since {reason}: {how}")
    elif record["trace"] is None:
        verdict.mismatches.append(f"{label}: {how}")
    elif where := _traced(root, record).first_departure(record["trace"], record["rtol"]):
        verdict.mismatches.append(f"{label}: {how}. The first submodule to differ is {where}")
    else:
        verdict.mismatches.append(f"{label}: {how}. No submodule differs, so its own code does")


def _is_all_nan(outputs: Outputs) -> bool:
    values = [torch.tensor(v) if type(v) is float else v for v in outputs.values()]
    floats = [v for v in values if isinstance(v, torch.Tensor) and v.is_floating_point()]
    return any(v.numel() for v in floats) and all(v.float().isnan().all() for v in floats)


def _described(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    is_ours = not frames or frames[-1].filename == __file__
    place = "" if is_ours else f" (at {frames[-1].filename}:{frames[-1].lineno})"
    return f"{type(error).__name__}: {error}{place}"
