"""Python for the operators that the TorchScript interpreter implements or Python spells otherwise.

In a template, `_0` is the first argument, `*_1` the second and those after it, and `**_` the
keywords. The first template that uses exactly the arguments given is taken. Names other than
`torch`, `F`, standard modules and built-ins are defined in `runtime.py`.
"""

from __future__ import annotations

import ast
import copy
import functools
import re
from collections.abc import Mapping, Sequence

Table = dict[str, str]


def _same(names: str, template: str) -> Table:
    return {name: template.replace("NAME", name.rpartition("::")[2]) for name in names.split()}


def _in(namespace: str, table: Table) -> Table:
    return {f"{namespace}::{name}": template for name, template in table.items()}


_CASTS = ("Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double")

#: Right for tensors and for numbers, lists and strings alike.
OPERATORS = _in(
    "aten",
    {
        "add": "_0 + _1",
        "sub": "_0 - _1",
        "mul": "_0 * _1",
        "div": "_0 / _1",
        "remainder": "_0 % _1",
        "neg": "-_0",
        "eq": "_0 == _1",
        "ne": "_0 != _1",
        "lt": "_0 < _1",
        "le": "_0 <= _1",
        "gt": "_0 > _1",
        "ge": "_0 >= _1",
    },
)

#: For operands that are not tensors.
ON_PLAIN_VALUES = OPERATORS | _in(
    "aten",
    {
        **_same("acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh", "math.NAME(*_0)"),
        **_same("degrees erf erfc exp expm1 fabs factorial floor fmod frexp", "math.NAME(*_0)"),
        **_same("gamma gcd isfinite isinf isnan ldexp lgamma log log10 log1p", "math.NAME(*_0)"),
        **_same("modf radians sin sinh sqrt tan tanh", "math.NAME(*_0)"),
        **_same("abs all any bin chr divmod hex oct ord sorted sum", "NAME(*_0)"),
        **_same("append clear copy extend get insert pop popitem", "_0.NAME(*_1)"),
        # With bounds, TorchScript's take -1 for the very end.
        **_same("count endswith find index rfind rindex startswith", "_0.NAME(_1)"),
        **_same("remove reverse setdefault update capitalize center", "_0.NAME(*_1)"),
        **_same("expandtabs isalnum isalpha isdecimal isdigit islower", "_0.NAME(*_1)"),
        **_same("isnumeric isspace istitle isupper join ljust lower lstrip", "_0.NAME(*_1)"),
        **_same("partition replace rjust rpartition rstrip", "_0.NAME(*_1)"),
        **_same("split splitlines strip swapcase title upper zfill", "_0.NAME(*_1)"),
        **_same("items keys values", "list(_0.NAME())"),
        "add_": "operator.iadd(_0, _1)",
        "mul_": "operator.imul(_0, _1)",
        "floordiv": "_0 // _1",
        "mathremainder": "math.remainder(_0, _1)",
        "pow": "float(_0) ** _1",
        "round": "float(round(_0))",
        "select": "_0[_1]",
        "slice": "_0[_1]",
        "sort": "_0.sort(); _0.sort(reverse=_1)",
    },
)

#: For tensors, where Python's function of the same name is missing or takes other arguments.
ON_TENSORS = _in(
    "aten",
    {
        **{f"_cast_{to}": f"_0.{to.lower()}(); _0.{to.lower()}(_unused_1)" for to in _CASTS},
        "_convolution": "torch.convolution(_0, _1, _2, _3, _4, _5, _6, _7, _8, *_unused_9)",
        **_same("adaptive_avg_pool2d adaptive_avg_pool3d", "F.NAME(_0, _1)"),
        **_same("max_pool1d max_pool2d max_pool3d", "F.NAME(*_0)"),
        **{
            f"max_pool{n}d_with_indices": f"F.max_pool{n}d(*_0, return_indices=True)" for n in "123"
        },
        "broadcast_tensors": "list(torch.broadcast_tensors(*_0_))",
        "cpu": "_0.cpu()",
        "cuda": "_0.cuda()",
        "detach": "_0.detach()",
        "einsum": "torch.einsum(_0, _1)",
        "mH": "_0.mH",
        "mT": "_0.mT",
        "numpy_T": "_0.T",
        "pad": "F.pad(*_0)",
        "size": "list(_0.size()); _0.size(_1)",
        "split": "list(torch.split(*_0))",
        "stride": "list(_0.stride()); _0.stride(_1)",
    },
)

#: For any operands.
ALWAYS = {
    **_in(
        "aten",
        {
            **_same("dict len list str", "NAME(*_0)"),
            **_same("is_autocast_cpu_enabled is_autocast_enabled", "torch.NAME()"),
            **_same("as_tensor device manual_seed set_grad_enabled tensor", "torch.NAME(*_0, **_)"),
            "Bool": "bool(_0)",
            "Float": "float(_0)",
            "Int": "int(_0)",
            "FloatImplicit": "float(_0)",
            "IntImplicit": "int(_0)",
            "__and__": "_0 & _1",
            "__or__": "_0 | _1",
            "__xor__": "_0 ^ _1",
            "__lshift__": "_0 << _1",
            "__rshift__": "_0 >> _1",
            "__not__": "not _0",
            "__is__": "_0 is _1",
            "__isnot__": "_0 is not _1",
            "Complex": "complex(*_0)",
            "Delete": "del _0[_1]",
            "ScalarImplicit": "_0.item()",
            "Size": "list(_0)",
            "__contains__": "_1 in _0",
            "__derive_index": "_1 + _0 * _2",
            "__getitem__": "_0[_1]",
            "__interpolate": "F.interpolate(*_0)",
            "__range_length": "len(range(_0, _1, _2))",
            "__round_to_zero_floordiv": "int(_0 / _1)",
            "__upsample": "F.interpolate(*_0)",
            "__upsample_bilinear": "F.interpolate(_0, _1, _2, 'bilinear', True)",
            "__upsample_nearest": "F.interpolate(_0, _1, _2, 'nearest')",
            "_get_tracing_state": "False",
            "_infer_size": "list(torch.broadcast_shapes(_0, _1))",
            "_list_to_tensor": "torch.tensor(_0, dtype=torch.int32)",
            "_no_grad_embedding_renorm_": "torch.embedding_renorm_(_0.detach(), _1, _2, _3)",
            "_pack_sequence": "(_0, _1, _2, _3)",
            "_set_item": "_0[_1] = _2",
            "_tensor_to_list": "_0.tolist()",
            "_unwrap_optional": "_0",
            "backward": "torch.autograd.backward(*_0)",
            "grad": "list(torch.autograd.grad(_0, _1, _2, _3, _4, allow_unused=_5)); "
            "list(torch.autograd.grad(*_0))",
            "format": "_0.format(*_1)",
            "has_torch_function": "bool(*_unused_0)",
            "is_grad_enabled": "torch.is_grad_enabled()",
            "is_scripting": "True",
            "list_with_default": "list(_0, _unused_1)",
            "percentFormat": "_0 % (*_1,)",
            "wait": "_0",
            "warn": "warnings.warn(_0, *_unused_1, **_unused)",
        },
    ),
    **_in(
        "prim",
        {
            **_same("data device grad index is_cpu is_cuda is_meta is_mkldnn is_mps", "_0.NAME"),
            **_same("is_nested is_quantized is_sparse is_sparse_csr is_xpu", "_0.NAME"),
            **_same("itemsize nbytes requires_grad type", "_0.NAME"),
            **_same("abs id max min", "NAME(*_0)"),
            "Bool": "bool(_0)",
            "Float": "float(_0)",
            "Int": "int(_0)",
            "ImplicitTensorToNum": "_0.item()",
            "ModuleContainerIndex": "submodule(_0, _1)",
            "ModuleDictIndex": "submodule(_0, _1)",
            "NumToTensor": "number_tensor(_0)",
            "StringIndex": "_0[_1]",
            "TupleUnpack": "_0",
            "dtype": "dtype_code(_0.dtype)",
            "layout": "layout_code(_0.layout)",
            "rangelist": "list(range(_0))",
            "shape": "list(_0.size())",
            "unchecked_unwrap_optional": "_0",
        },
    ),
    **_in(
        "prepacked",
        {
            **_same("conv2d_clamp_prepack conv2d_transpose_clamp_prepack", "(*_0,)"),
            "linear_clamp_prepack": "(*_0,)",
            "conv2d_clamp_run": "clamped(F.conv2d, _0, _1)",
            "conv2d_transpose_clamp_run": "clamped(conv2d_transpose, _0, _1)",
            "linear_clamp_run": "clamped(F.linear, _0, _1)",
        },
    ),
    "torchvision::_cuda_version": "-1",
}

#: `_2`; `_unused_2`, which is accepted and left out; `_2_`, which is unpacked at run time.
_SLOT = re.compile(r"_(unused_)?(\d)(_)?")


@functools.cache
def _parsed(templates: str) -> list[ast.stmt]:
    return ast.parse(templates).body


def fill(
    templates: str, args: Sequence[ast.expr], kwargs: Mapping[str, ast.expr] | None = None
) -> ast.expr | ast.stmt | None:
    """The first of `templates`, which `;` separates, that fits. None if none does."""
    for template in _parsed(templates):
        filling = _Filling(args, kwargs or {})
        try:
            code = filling.visit(copy.deepcopy(template))
        except IndexError:
            continue
        if filling.used == set(range(len(args))) and (filling.used_keywords or not kwargs):
            return code.value if isinstance(code, ast.Expr) else code
    return None


def expression(template: str, *args: ast.expr) -> ast.expr:
    code = fill(template, args)
    assert isinstance(code, ast.expr)
    return code


class _Filling(ast.NodeTransformer):
    def __init__(self, args: Sequence[ast.expr], kwargs: Mapping[str, ast.expr]) -> None:
        self.args, self.kwargs = args, kwargs
        self.used: set[int] = set()
        self.used_keywords = False

    def visit_Name(self, node: ast.Name) -> ast.expr | None:
        slot = _SLOT.fullmatch(node.id)
        if slot is None:
            return node
        argument = self.args[int(slot[2])]
        self.used.add(int(slot[2]))
        return None if slot[1] else argument

    def visit_Starred(self, node: ast.Starred) -> ast.AST | list[ast.expr]:
        slot = _SLOT.fullmatch(getattr(node.value, "id", ""))
        if slot is None or slot[3]:
            return self.generic_visit(node)
        self.used.update(range(int(slot[2]), len(self.args)))
        return [] if slot[1] else list(self.args[int(slot[2]) :])

    def visit_keyword(self, node: ast.keyword) -> ast.AST | list[ast.keyword]:
        if node.arg is not None:
            return self.generic_visit(node)
        self.used_keywords = True
        unused = getattr(node.value, "id", "") == "_unused"
        return [] if unused else [ast.keyword(*keyword) for keyword in self.kwargs.items()]
