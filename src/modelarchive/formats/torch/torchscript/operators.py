"""Chooses the Python for one call of an operator.

An operator with a twin in Python is spelled as that twin, which reads well and is what most hooks
know. Any other is called through `torch.ops`, which takes TorchScript's arguments as they are.
"""

from __future__ import annotations

import ast
import functools
from typing import NamedTuple

from modelarchive.formats.torch.torchscript import runtime, templates
from modelarchive.formats.torch.torchscript.kinds import (
    ANY,
    ENUMS,
    FLOAT,
    INT,
    NONE,
    TENSOR,
    ScriptType,
    ScriptValue,
    join,
)
from modelarchive.formats.torch.torchscript.program import Untranslatable
from modelarchive.formats.torch.torchscript.schemas import (
    Overload,
    is_tensor_method,
    matches,
    python_function,
    schemas_of,
)
from modelarchive.formats.torch.torchscript.templates import expression, fill

_ENUM_TABLES = {"ScalarType": "DTYPES", "Layout": "LAYOUTS", "MemoryFormat": "MEMORY_FORMATS"}
_ENUM_KEYWORDS = {"dtype": "ScalarType", "layout": "Layout", "memory_format": "MemoryFormat"}
#: Keywords that say nothing. torch printed every argument until 1.9.
_IDLE = {"alpha": 1, "beta": 1, "layout": 0, "pin_memory": False, "requires_grad": False}
_END = 2**63 - 1

#: Python's function of this name takes other arguments, or does more.
_NO_TWIN = frozenset(
    {
        *("index_put", "index_put_", "set_", "range", "normal", "rrelu_with_noise"),
        *("randint", "randperm", "margin_ranking_loss", "triplet_margin_loss"),
    }
)
_PAIR = ScriptType("Tuple", (TENSOR, TENSOR))
#: The results of operators that are gone, or that the compiler types by rules of its own.
_RESULTS = {
    **dict.fromkeys(["rfft", "irfft", "fft", "ifft", "matrix_rank", "frobenius_norm"], TENSOR),
    **dict.fromkeys(["linspace", "logspace", "max_values", "min_values"], TENSOR),
    **dict.fromkeys(["potrs", "potri", "btrisolve", "tensor", "as_tensor", "NumToTensor"], TENSOR),
    **dict.fromkeys(["symeig", "eig", "solve", "lstsq", "gesv", "gels", "trtrs"], _PAIR),
    **dict.fromkeys(["list_with_default", "shape", "sizes", "strides"], ScriptType("List", (INT,))),
    **dict.fromkeys(["format", "percentFormat"], ScriptType("str")),
    "Int": INT,
    "Float": FLOAT,
}


class Spelling(NamedTuple):
    code: ast.expr | ast.stmt
    kind: ScriptType


def spell(
    operator: str, args: list[ScriptValue], kwargs: dict[str, ScriptValue], release: tuple[int, ...]
) -> Spelling:
    """Python for `operator`, as `aten::add`, with the meaning that it had in `release`."""
    keyword_kinds = tuple((key, value.kind) for key, value in kwargs.items())
    found = matches(operator, tuple(arg.kind for arg in args), keyword_kinds)
    call = _Call(operator, args, kwargs, found, release)
    code = call.builtin() or call.on_plain_values() or call.on_tensors() or call.through_ops()
    return Spelling(code, call.kind)


class _Call:
    def __init__(
        self,
        operator: str,
        args: list[ScriptValue],
        kwargs: dict[str, ScriptValue],
        found: tuple[Overload, ...],
        release: tuple[int, ...],
    ) -> None:
        self.operator, self.args, self.kwargs = operator, args, kwargs
        self.found, self.release = found, release
        self.namespace, _, self.name = operator.partition("::")
        self.codes = [arg.code for arg in args]
        self.kinds = [arg.kind.required for arg in args]
        results = [match.result for match in found]
        self.kind = functools.reduce(join, results) if results else _RESULTS.get(self.name, ANY)

    def builtin(self) -> ast.expr | ast.stmt | None:
        template = templates.ALWAYS.get(self.operator)
        if template is None:
            return None
        if self.name in ("tensor", "as_tensor") and self.release < (1, 6):
            if self.kinds[:1] != [TENSOR]:
                template = f"double_tensor(torch.{self.name}, *_0, **_)"
        elif self.name in ("max", "min") and self.kind == FLOAT and INT in self.kinds:
            template = f"float({template})"
        return fill(template, self.codes, self.python_keywords())

    def on_plain_values(self) -> ast.expr | ast.stmt | None:
        template = templates.ON_PLAIN_VALUES.get(self.operator)
        if template is None or self.kwargs or not self.kinds:
            return None
        if self.kinds[0].name not in ("List", "Dict", "str"):
            if TENSOR in self.kinds:
                return None
            if ANY in self.kinds and any(match.schema.is_kernel for match in self.found):
                return fill(templates.OPERATORS.get(self.operator, ""), self.codes)
        if self.name == "floordiv" and self.kinds != [INT, INT]:
            template = "floor_division(_0, _1)"
        elif self.name == "round" and self.release < (1, 7):
            template = "round_half_away(_0)"
        elif self.name == "pow" and self.release < (1, 3) and self.kinds == [INT, INT]:
            template, self.kind = "int(_0 ** _1)", INT
        elif self.name in ("floor", "ceil") and self.release == (1, 1):
            template, self.kind = f"float({template})", FLOAT
        elif self.name == "slice":
            return expression("_0[_1]", self.codes[0], _slice(self.codes[1:]))
        return fill(template, self.codes)

    def on_tensors(self) -> ast.expr | ast.stmt | None:
        if self.namespace != "aten" or not self.found:
            return None
        schemas = [match.schema for match in self.found]
        if self.kinds[:1] == [ANY] and any(s.parameters[0].kind != TENSOR for s in schemas):
            return None
        spellings = {tuple(self.positional_enums(match)) for match in self.found}
        if len(spellings) > 1:
            return None
        args = [_decoded(code, enum) for code, enum in zip(self.codes, *spellings, strict=True)]
        kwargs = self.python_keywords()
        if self.name == "slice":
            return _tensor_slice(args)
        if self.name == "to":
            return self.conversion(args, kwargs)
        if self.name in ("add", "add_", "sub", "sub_", "rsub") and len(args) == 3:
            # Python reads three positional arguments as (input, alpha, other).
            alpha = args.pop()
            kwargs |= {} if _is_constant(alpha, 1) else {"alpha": alpha}
        if self.operator in templates.ON_TENSORS:
            return fill(templates.ON_TENSORS[self.operator], args, kwargs)
        # Where TorchScript returns an enum as an integer, Python's function returns an object.
        if self.name in _NO_TWIN or any(not s.is_kernel or s.result.name in ENUMS for s in schemas):
            return None
        if any(p.name == "reduction" for p in schemas[0].parameters[len(args) :]):
            # The schema's default is the mean; that of Python's binding is no reduction.
            kwargs.setdefault("reduction", ast.Constant(1))
        function = python_function(self.name)
        is_method = is_tensor_method(self.name) and schemas[0].parameters[0].name == "self"
        if is_method and (function is None or self.name.endswith("_")):
            template = f"_0.{self.name}(*_1, **_)"
        elif function is not None:
            template = f"{function}(*_0, **_)"
        else:
            return None
        return fill(f"list({template})" if self.kind.name == "List" else template, args, kwargs)

    def conversion(self, args: list[ast.expr], kwargs: dict[str, ast.expr]) -> ast.expr | None:
        """`Tensor.to`, whose overloads Python tells apart by keyword only."""
        names = [parameter.name for parameter in self.found[0].schema.parameters]
        given = dict(zip(names, args, strict=False)) | kwargs
        tensor = given.pop("self")
        other = [given.pop("other")] if "other" in given else []
        if "dtype" in names[: len(args)] and not self.found[0].schema.is_kernel:
            given["dtype"] = _decoded(given["dtype"], "ScalarType")
        options = {
            name: code
            for name, code in given.items()
            if not _is_constant(code, None) and not _is_constant(code, False)
        }
        if len(self.found) > 1 or options.keys() & {"layout", "pin_memory"}:
            return None
        keywords = [ast.keyword(*option) for option in options.items()]
        return ast.Call(ast.Attribute(tensor, "to", ast.Load()), other, keywords)

    def through_ops(self) -> ast.expr:
        if any(match.schema.changes_container for match in self.found) or (
            self.namespace == "prim" and not schemas_of(self.operator)
        ):
            raise Untranslatable(f"it calls {self.operator}, which has no equivalent in Python")
        if self.name in ("quantized_lstm", "quantized_gru") and self.release < (1, 6):
            raise Untranslatable(f"it calls {self.operator} on weights packed as before torch 1.6")
        function = ast.Attribute(expression("torch.ops"), self.namespace, ast.Load())
        keywords = [ast.keyword(name, value.code) for name, value in self.kwargs.items()]
        return ast.Call(ast.Attribute(function, self.name, ast.Load()), self.codes, keywords)

    def positional_enums(self, match: Overload) -> list[str]:
        kinds = [parameter.kind.required.name for parameter in match.schema.parameters]
        return [kind if kind in _ENUM_TABLES else "" for kind in kinds[: len(self.args)]]

    def python_keywords(self) -> dict[str, ast.expr]:
        parameters = self.found[0].schema.parameters if self.found else ()
        enums = _ENUM_KEYWORDS | {p.name: p.kind.required.name for p in parameters}
        return {
            name: _decoded(value.code, enums.get(name, ""))
            for name, value in self.kwargs.items()
            if value.kind != NONE and not (name in _IDLE and _is_constant(value.code, _IDLE[name]))
        }


def _is_constant(code: ast.expr, value: object) -> bool:
    return (
        isinstance(code, ast.Constant) and type(code.value) is type(value) and code.value == value
    )


def _decoded(code: ast.expr, enum: str) -> ast.expr:
    """Python's object for TorchScript's integer, if `enum` names such a type."""
    if enum not in _ENUM_TABLES:
        return code
    names = getattr(runtime, _ENUM_TABLES[enum])
    match code:
        case ast.Constant(None):
            return code
        case ast.Constant(int() as number) if number < len(names):
            return expression(f"torch.{names[number]}")
        case ast.Call(ast.Name("dtype_code" | "layout_code"), [inner]):
            return inner
    return expression(f"decode({_ENUM_TABLES[enum]}, _0)", code)


def _slice(bounds: list[ast.expr]) -> ast.Slice:
    start, end, step = (*bounds, None, None, None)[:3]
    forwards = step is None or _is_constant(step, 1)

    def kept(bound: ast.expr | None, *idle: object) -> ast.expr | None:
        return None if bound is None or any(_is_constant(bound, v) for v in idle) else bound

    # Older compilers wrote the largest integer for a missing bound, whatever the direction.
    return ast.Slice(
        kept(start, None, 0 if forwards else _END),
        kept(end, None, _END),
        None if forwards else step,
    )


def _tensor_slice(args: list[ast.expr]) -> ast.expr | None:
    tensor, dimension, *bounds = args if len(args) > 1 else [*args, ast.Constant(0)]
    index: list[ast.expr]
    match dimension:
        case ast.Constant(int() as before) if before < 64:
            index = [*[ast.Slice()] * before, _slice(bounds)]
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as back)) if 0 < back < 64:
            index = [ast.Constant(...), _slice(bounds), *[ast.Slice()] * (back - 1)]
        case _:
            return None
    return expression("_0[_1]", tensor, ast.Tuple(index, ast.Load()) if index[1:] else index[0])
