"""How each kind of live object is stored: as pickle stores it, with more kinds than it knows."""

from __future__ import annotations

import ast
import copyreg
import gc
import inspect
import io
import itertools
import pathlib
import re
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from modelarchive.capture.modules.naming import globals_of
from modelarchive.capture.objects import accelerated
from modelarchive.capture.objects.code import CapturedCode
from modelarchive.capture.objects.missing import StandIns
from modelarchive.capture.objects.reducer_warnings import reducer_warnings
from modelarchive.capture.objects.traced import reduce_traced
from modelarchive.capture.objects.values import reduce_value
from modelarchive.capture.objects.walker import Both, Reduction, Substitute
from modelarchive.capture.state.changes import ByValue
from modelarchive.environment.installed import distribution_of
from modelarchive.errors import CaptureError
from modelarchive.graph.nodes import FORMAT_MODULE, SET_ATTRIBUTES, Global, Name, installed
from modelarchive.hooks.reducers import Reduce, reducer_for
from modelarchive.report import Report, add_once
from modelarchive.restore.importer.devices.gpu_types import GpuType
from modelarchive.restore.importer.pickling import ModuleName, reduce_instance
from modelarchive.restore.missing.stand_in import StandIn
from modelarchive.syntax.slicing.slicer import comes_with_modelarchive
from modelarchive.util.signals import handlers_deferred

_NEW = copyreg.__newobj__  # type: ignore[attr-defined]
_TRACED_MODULES = ("torch.fx", "torch.jit", "torch.export")
#: What torch, its schedulers and its gradient scaler keep on an optimizer.
_OPTIMIZER_PLUMBING = re.compile(
    r"step|_optimizer_\w+|_zero_grad_profile_name|_warned_\w+|_opt_called|_step_count"
    r"|grad_scale|found_inf"
)
_TRACED_CLASSES = (torch._C.ScriptFunction, torch._C.ScriptMethod)
_C_FUNCTIONS = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.MethodWrapperType,
)

Recipe = Callable[[Any], Reduction]


class Reducers:
    def __init__(self, code: CapturedCode, report: Report) -> None:
        self._code, self._report = code, report
        #: The modules of the classes that a pack's or a user's reducer has stored, and its own.
        self.reduced: set[str] = set()
        self.stand_ins = StandIns()
        self._plans: dict[type, Recipe] = {
            StandIn: self.stand_ins.reduce,
            types.FunctionType: self._function,
            types.MethodType: _method,
            types.CellType: _cell,
            itertools.count: _count,
            itertools.repeat: _repeat,
            types.MappingProxyType: lambda proxy: (types.MappingProxyType, (dict(proxy),)),
            property: lambda found: (property, (found.fget, found.fset, found.fdel)),
            staticmethod: lambda method: (staticmethod, (method.__func__,)),
            classmethod: lambda method: (classmethod, (method.__func__,)),
            ByValue: lambda wanted: self._function_by_value(wanted.function),
            ModuleName: lambda name: Substitute(name.namespace.plain_name(name)),
            GpuType: lambda stand_in: Substitute(stand_in.real),
            **dict.fromkeys(_C_FUNCTIONS, self._c_function),
        }

    def reduce(self, value: Any) -> Reduction:
        cls = type(value)
        if cls not in self._plans:
            self._plans[cls] = self._plan(cls)
        return self._plans[cls](value)

    def _plan(self, cls: type) -> Recipe:
        if issubclass(cls, type) and cls not in copyreg.dispatch_table:
            return self._class
        if issubclass(cls, types.ModuleType):
            return self._module
        if issubclass(cls, io.IOBase) and not issubclass(cls, io.BytesIO | io.StringIO):
            raise TypeError("it is an open file")
        if issubclass(cls, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return self._code.of_operator
        libraries = {ancestor.__module__.partition(".")[0] for ancestor in cls.__mro__}
        ask_packs = any(map(_is_another_library, libraries))
        plan = self._usual_plan(cls)
        if custom := reducer_for(cls, ask_packs=ask_packs):
            return lambda value: self._custom(custom, plan, value)
        return plan

    def _custom(self, reducer: Reduce, usual: Recipe, value: Any) -> Reduction:
        # A reducer may change torch's default device or seed while it builds a trial model.
        with handlers_deferred(), reducer_warnings() as doubts:
            reduction = reducer(value)
        modules = {str(ancestor.__module__) for ancestor in type(value).__mro__}
        is_carried = any(self._code.ownership.library_of(globals_of(each)) for each in modules)
        for doubt in () if is_carried and reduction is None else doubts:
            add_once(self._report.warnings, doubt)
        if reduction is None:
            return usual(value)
        self.reduced |= {*modules, str(getattr(reducer, "__module__", ""))}
        if is_carried and isinstance(plain := usual(value), tuple):
            return Both(plain, reduction)
        return reduction

    def _usual_plan(self, cls: type) -> Recipe:
        registered = copyreg.dispatch_table.get(cls)
        if issubclass(cls, pathlib.PurePath) and cls.__module__.startswith("pathlib"):
            # `PosixPath` cannot be made on Windows, and Python has moved these classes.
            kind = "Path" if issubclass(cls, pathlib.Path) else cls.__name__
            return lambda path: (installed("pathlib", kind), (path.as_posix(),))
        # Old code taught pickle to store a generator. The format's own way needs no trust.
        if registered and registered is not reduce_instance and cls is not torch.Generator:
            return lambda value: self._named(value, registered(value))
        if cls.__module__ == "torch._dynamo.eval_frame" and cls.__name__ == "OptimizedModule":
            return self._compiled
        if cls.__module__ == "torch.nn.utils.parametrize" and cls.__name__.startswith(
            "Parametrized"
        ):
            return _parametrized
        if recipe := accelerated.recipe_for(cls):
            return lambda value: self._noting(*recipe, value)
        if issubclass(cls, _TRACED_CLASSES) or any(
            ancestor.__module__.startswith(_TRACED_MODULES) for ancestor in cls.__mro__
        ):
            return self._traced
        if getattr(cls, "__getstate__", None) is torch.optim.Optimizer.__getstate__:
            return self._optimizer
        if issubclass(cls, (torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer)):
            return _uninitialized
        if issubclass(cls, torch.nn.parallel.DistributedDataParallel):
            add_once(
                self._report.warnings,
                "A DistributedDataParallel loads only inside a process group. To load the model "
                "anywhere, save its `.module`, which accelerator.unwrap_model(model) also gives.",
            )
        if issubclass(cls, torch.nn.Module):
            return lambda module: accelerated.unprepared(self._plain(module))
        return self._value

    def _noting(self, recipe: Recipe, note: str, value: Any) -> Reduction:
        add_once(self._report.notes, note)
        return recipe(value)

    def _traced(self, value: Any) -> Reduction:
        found = reduce_traced(value, self._code.add_source, self._report.warnings)
        return found or self._plain(value)

    def _optimizer(self, optimizer: Any) -> Reduction:
        """torch's `__getstate__` drops what a subclass adds, and LBFGS cannot step without it."""
        reduction = optimizer.__reduce_ex__(4)
        if len(reduction) < 3 or type(reduction[2]) is not dict:
            return self._named(optimizer, reduction)
        added = {n: v for n, v in vars(optimizer).items() if not _OPTIMIZER_PLUMBING.fullmatch(n)}
        if any(vars(optimizer).get(f"_optimizer_step_{when}_hooks") for when in ("pre", "post")):
            add_once(self._report.warnings, "An optimizer's step hooks are not stored.")
        return (*reduction[:2], added | reduction[2], *reduction[3:])

    def _class(self, cls: type) -> Reduction:
        return self._code.of_class(cls)

    def _module(self, module: types.ModuleType) -> Reduction:
        return self._code.of_module(module)

    def _function(self, function: Any) -> Reduction:
        original = vars(function).get("_torchdynamo_orig_callable")
        if original and not vars(function).get("_torchdynamo_disable"):
            return self._code.by_name(function) or self._uncompiled(original)
        return self._code.of_function(function)

    def _function_by_value(self, function: types.FunctionType) -> Reduction:
        return self._code.by_value(function)

    def _c_function(self, function: Any) -> Reduction:
        if named := self._code.by_name(function):
            return named
        owner = getattr(function, "__self__", None)
        owner = getattr(function, "__objclass__", None) if owner is None else owner
        if owner is None or isinstance(owner, types.ModuleType):
            raise TypeError(f"no module has the function {function.__name__}")
        return getattr, (owner, function.__name__)

    def _compiled(self, wrapper: Any) -> Reduction:
        if vars(wrapper).get("_forward_hooks") or vars(wrapper).get("_forward_pre_hooks"):
            raise CaptureError(
                "it is stored uncompiled, which would lose the hooks on torch.compile's wrapper",
                remedy="Register them on the module that was compiled, `._orig_mod`.",
            )
        return self._uncompiled(wrapper._orig_mod)

    def _uncompiled(self, original: object) -> Reduction:
        add_once(
            self._report.notes,
            "What torch.compile wrapped is stored without the wrapper. Compile it after loading.",
        )
        return Substitute(original)

    def _value(self, value: Any) -> Reduction:
        if named := self._code.of_sentinel(value):
            return named
        known = reduce_value(value)
        if known is None:
            return self._plain(value)
        return Global(known) if isinstance(known, Name) else (Global(known[0]), known[1])

    def _plain(self, value: Any) -> Reduction:
        reduction = value.__reduce_ex__(4)
        # NVlabs' persistence puts a module's text in the state, out of the reach of hooks.
        if getattr(reduction[0], "__name__", "") == "_reconstruct_persistent_obj":
            return _NEW, (type(value),), reduction[1][0]["state"]
        return self._named(value, reduction)

    def _named(self, value: Any, reduction: Any) -> Reduction:
        if not isinstance(reduction, str):
            return reduction
        named = self._code.by_name(value, reduction)
        if named is None:
            raise TypeError(f"it is stored by its name, {reduction}, which does not lead to it")
        return named


class TrialReducers(Reducers):
    """For finding out whether a value can be stored, without archiving its code."""

    #: How many functions it has met that no name leads to.
    closures = 0

    def _class(self, cls: object) -> Reduction:
        self.closures += "<locals>" in str(getattr(cls, "__qualname__", ""))
        return installed("builtins", "object")

    def _function_by_value(self, function: types.FunctionType) -> Reduction:
        return installed("builtins", "tuple"), (function.__closure__ or (),)

    _module = _function = _class  # type: ignore[assignment]


def _is_another_library(package: str) -> bool:
    """Packs are slow to import, so they are asked only about libraries that may churn."""
    return not comes_with_modelarchive(package) and distribution_of(package) is not None


def _method(method: types.MethodType) -> Reduction:
    owner, name = method.__self__, getattr(method.__func__, "__name__", "")
    found = inspect.getattr_static(owner if isinstance(owner, type) else type(owner), name, None)
    is_hidden = not isinstance(owner, type) and name in getattr(owner, "__dict__", ())
    if getattr(found, "__func__", found) is method.__func__ and not is_hidden:
        return getattr, (owner, name)
    return types.MethodType, (method.__func__, owner)


def _cell(cell: types.CellType) -> Reduction:
    try:
        state = {"cell_contents": cell.cell_contents}
    except ValueError:
        state = None
    return installed(FORMAT_MODULE, "cell"), (), state, None, None, Global(SET_ATTRIBUTES)


def _count(counter: Any) -> Reduction:
    """Python 3.14 no longer pickles it, but still shows its place and step."""
    with suppress(SyntaxError, ValueError):
        return itertools.count, ast.literal_eval(f"({repr(counter)[len('count(') : -1]},)")
    return counter.__reduce__()


def _repeat(repeater: Any) -> Reduction:
    """Only the collector can get at its item without using it up."""
    try:
        left = [repeater.__length_hint__()]
    except TypeError:  # It is endless.
        left = []
    return itertools.repeat, (gc.get_referents(repeater)[-1], *left)


def _uninitialized(tensor: Any) -> Reduction:
    """torch's pickle of a lazy layer's tensor leaves out its dtype."""
    maker, args, *rest = tensor.__reduce_ex__(4)
    is_stock = maker in (torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer)
    if is_stock and len(args) == 1 and tensor.data.dtype is not torch.float32:
        args = (*args, None, tensor.data.dtype)
    return (maker, args, *rest)


def _parametrized(module: Any) -> Reduction:
    """torch makes a class for each parametrized module, and makes it refuse to be pickled."""
    cls: Any = type(module).__bases__[0]
    state = cls.__getstate__(module) if hasattr(cls, "__getstate__") else vars(module)
    return _NEW, (cls,), state, None, None, installed(FORMAT_MODULE, "set_parametrized_state")
