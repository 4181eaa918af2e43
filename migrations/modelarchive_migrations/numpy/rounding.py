"""`floor`, `ceil` and `trunc` turned integers into floats."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from modelarchive import register_functional_loader
from modelarchive.hooks import Call, Expression

if TYPE_CHECKING:
    import numpy as np


def as_inexact(values: Any) -> Any:
    # A tensor has a dtype that is not NumPy's, and makes its own result.
    dtype = values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biu":
        return np.asanyarray(values, np.promote_types(dtype, np.float16))
    return values


def floor(values: Any, *args: Any, **kwargs: Any) -> Any:
    return np.floor(as_inexact(values), *args, **kwargs)


def ceil(values: Any, *args: Any, **kwargs: Any) -> Any:
    return np.ceil(as_inexact(values), *args, **kwargs)


def trunc(values: Any, *args: Any, **kwargs: Any) -> Any:
    return np.trunc(as_inexact(values), *args, **kwargs)


_ADAPTERS = {"numpy.floor": floor, "numpy.ceil": ceil, "numpy.trunc": trunc}


@register_functional_loader(*_ADAPTERS, saved_with="numpy<2.1")
def _(call: Call) -> None:
    """Gives floats for integers."""
    values = call.args[0] if call.is_explicit and call.args else None
    kind = values.type if isinstance(values, Expression) else type(values).__name__
    if kind != "float":
        call.target = _ADAPTERS[str(call.target)]
        call.check_guess_at_run_time()
