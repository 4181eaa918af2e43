"""What the functions, methods and layers of Python, NumPy and torch return."""

from __future__ import annotations

import re
from collections.abc import Sequence

from modelarchive.hooks.operands.kinds import Kind, of_any_rank, of_arithmetic, with_dimensions


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


COMPARISONS = _words("eq ne lt le gt ge isnan isinf isfinite isclose")
INTEGER_CASTS = _words("long int short char byte bool")
FLOAT_CASTS = _words("float double half")

_BUILTINS = {
    **dict.fromkeys(_words("len int bool ord isinstance hasattr callable"), Kind.INT),
    **dict.fromkeys(_words("str repr list tuple dict set sorted zip map"), Kind.OTHER),
    "float": Kind.FLOAT,
    "range": Kind.SHAPE,
}
_WHOLE_MATH = _words("floor ceil trunc gcd lcm prod comb perm factorial isqrt")
_SAME = _words(
    "abs neg clone contiguous detach cpu cuda t transpose permute flip roll triu tril "
    "masked_fill masked_scatter scatter scatter_add index_fill index_add index_copy fill "
    "zero copy floor ceil round trunc sign relu dropout dropout2d dropout3d requires_grad "
    "zeros_like ones_like empty_like full_like uniform normal bernoulli narrow pad"
)
_SHAPED = _words("view reshape unsqueeze expand repeat flatten unfold index_select masked_select")
_RERANKED = _words("squeeze select gather take view_as reshape_as expand_as matmul dot")
_TOTALS = _words("sum prod cumsum cumprod")
_OF_FLOATS = _words(
    "exp log log2 log10 log1p expm1 sqrt rsqrt sin cos tan tanh sigmoid erf softmax log_softmax "
    "softplus leaky_relu elu selu gelu prelu glu normalize rand_like randn_like"
)
_REDUCED_FLOATS = _words("mean std var norm logsumexp dist cosine_similarity pairwise_distance")
_ARITHMETIC = _words("add sub mul div pow fmod remainder clamp clamp_min clamp_max")
_ONLY_IN_TORCH = _words("unsqueeze permute contiguous masked_fill type_as expand_as eq ne gt lt")
_INDICES = _words("argmax argmin argsort nonzero multinomial randperm one_hot")
_FLOAT_FACTORIES = _words("zeros ones empty rand randn eye linspace logspace Tensor FloatTensor")
_FLOAT_FUNCTION = re.compile(
    r"conv(_transpose)?\dd|linear|bilinear|(batch|layer|group|instance)_norm|embedding"
    r"|(adaptive_)?avg_pool\dd|grid_sample|affine_grid"
)
_NEUTRAL_FUNCTION = re.compile(r"max_pool\dd|interpolate|upsample\w*|pixel_shuffle|mm|bmm")
_FLOAT_LAYER = re.compile(
    r"Conv(Transpose)?\dd|Linear|Bilinear|(Sync)?(Batch|Layer|Group|Instance)Norm(\dd)?|Embedding"
    r"|(Adaptive)?AvgPool\dd|Sigmoid|Tanh|(Log)?Softmax|Softplus|(Leaky|P)ReLU|[SG]?ELU|GRUCell"
)
_NEUTRAL_LAYER = re.compile(
    r"ReLU6?|Dropout(\dd)?|Identity|Flatten|MaxPool\dd|Upsampl\w+|PixelShuffle|\w+Pad\dd"
)


def of_function(name: str, args: Sequence[Kind], keywords: dict[str, Kind]) -> Kind:
    """What the function with this dotted name returns."""
    module, _, last = name.rpartition(".")
    first = args[0] if args else Kind.ANY
    if module in ("", "builtins"):
        return _of_builtin(last, args)
    if module == "math" and last in ("isnan", "isinf", "isfinite", "isclose", "frexp", "modf"):
        return Kind.INT | Kind.OTHER
    if module == "math":
        return Kind.NUMBER if last in _WHOLE_MATH else Kind.FLOAT
    if module == "numpy" and last in _words("sqrt log log2 exp power prod ceil floor"):
        return Kind.NUMPY if all(arg in Kind.NUMBER | Kind.SHAPE for arg in args) else Kind.ANY
    if name in ("numpy.array", "numpy.asarray"):
        return Kind.NUMPY
    if name.startswith("torch.") and last in ("Parameter", "Variable"):
        return first if first in Kind.TENSOR else Kind.TENSOR
    if module == "torch.nn" or module.startswith("torch.nn.modules."):
        return of_layer(last, args, "return_indices" in keywords)
    if module not in ("torch", "torch.nn.functional"):
        return Kind.ANY
    if "dtype" in keywords or "out" in keywords:
        return Kind.TENSOR
    if last in _FLOAT_FACTORIES:
        return Kind.FLOATS if args and first in Kind.INT else Kind.FLOATING
    if last == "arange":
        # Before 0.4.1 it was always a float tensor.
        return Kind.INTS | Kind.FLOATS
    if last in ("tensor", "as_tensor", "from_numpy", "full", "where", "einsum"):
        return Kind.TENSOR
    if last in ("cat", "stack"):
        return with_dimensions(first if first in Kind.TENSOR else Kind.TENSOR)
    if _FLOAT_FUNCTION.fullmatch(last):
        return Kind.FLOATS
    if not first & Kind.TENSOR:
        return Kind.ANY
    if _NEUTRAL_FUNCTION.fullmatch(last) and "return_indices" not in keywords:
        return with_dimensions(first & Kind.TENSOR)
    return of_method(last, first & Kind.TENSOR, args[1:], keywords)


def of_method(name: str, owner: Kind, args: Sequence[Kind], keywords: dict[str, Kind]) -> Kind:
    """What `owner.name(...)` returns. Some names are taken to be torch's on any owner."""
    name = name.removesuffix("_")
    tensor = owner & Kind.TENSOR
    if name == "size":
        return Kind.INT if args or keywords else Kind.SHAPE
    if name in ("dim", "ndimension", "numel", "nelement"):
        return Kind.INT
    if name == "item":
        return Kind.FLOAT if owner in Kind.FLOATING else Kind.NUMBER | owner & Kind.NUMPY
    if name == "numpy":
        return Kind.NUMPY
    if not tensor:
        return Kind.ANY
    if name in INTEGER_CASTS:
        return Kind.BYTES if name == "byte" else Kind.INTS
    if name in FLOAT_CASTS:
        return Kind.FLOATING if owner & (Kind.INTEGRAL | Kind.FLOAT_0D) else Kind.FLOATS
    if name == "topk" or (
        name in ("max", "min") and owner in Kind.TENSOR and list(args) == [Kind.INT]
    ):
        return Kind.PAIR
    if name in _ONLY_IN_TORCH:
        owner = tensor
    if owner not in Kind.TENSOR:
        return Kind.ANY
    if "dtype" in keywords:
        return Kind.TENSOR
    if name == "type_as" and args and args[0] in Kind.FLOATING:
        return Kind.FLOATING
    if name in ("to", "type_as"):
        return Kind.TENSOR
    if name in COMPARISONS:
        return Kind.MASK
    if name in _INDICES:
        return Kind.INTS | Kind.OTHER if "as_tuple" in keywords else Kind.INTS
    if name in _ARITHMETIC:
        other = args[0] if args else Kind.ANY
        return of_arithmetic(owner, other) & Kind.TENSOR
    if name in _OF_FLOATS:
        return owner if owner in Kind.FLOATING else Kind.FLOATING
    if name in _REDUCED_FLOATS:
        return Kind.FLOATING
    if name in _TOTALS:
        return of_any_rank(owner & Kind.FLOATING) | (Kind.INTS if owner & Kind.INTEGRAL else owner)
    if name in _SAME:
        return owner
    if name in _SHAPED:
        return with_dimensions(owner)
    return of_any_rank(owner) if name in _RERANKED else Kind.ANY


def of_attribute(name: str, owner: Kind) -> Kind:
    if name == "shape":
        return Kind.SHAPE
    if name == "ndim":
        return Kind.INT
    if name in ("dtype", "device"):
        return Kind.OTHER
    return owner if name in ("data", "T") and owner in Kind.TENSOR else Kind.ANY


def of_calling(callee: Kind, args: Sequence[Kind]) -> Kind:
    """What a value returns when it is called."""
    if callee == Kind.LAYER:
        return Kind.FLOATS
    if callee in Kind.LAYER | Kind.NEUTRAL_LAYER and args:
        return args[0] | Kind.FLOATS if callee & Kind.LAYER else args[0]
    return Kind.ANY


def _of_builtin(name: str, args: Sequence[Kind]) -> Kind:
    if name in ("abs", "min", "max", "round", "sum") and args:
        if all(arg in Kind.INT | Kind.SHAPE for arg in args) and name != "round":
            return Kind.INT
        if all(arg in Kind.NUMBER for arg in args):
            return Kind.NUMBER
    return _BUILTINS.get(name, Kind.ANY)


def of_layer(name: str, args: Sequence[Kind], returns_indices: bool) -> Kind:
    """A layer of `torch.nn`. `args` are the layers in it."""
    if _FLOAT_LAYER.fullmatch(name):
        return Kind.LAYER
    if _NEUTRAL_LAYER.fullmatch(name) and not returns_indices:
        return Kind.NEUTRAL_LAYER
    if name == "Sequential":
        for layer in reversed(args):
            if layer != Kind.NEUTRAL_LAYER:
                return Kind.LAYER if layer == Kind.LAYER else Kind.OTHER
    return Kind.OTHER
