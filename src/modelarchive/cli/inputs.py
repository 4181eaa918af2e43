"""`--input`: an example that is made from its shapes."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from modelarchive.proof.example import Example

if TYPE_CHECKING:
    import numpy as np
    import torch

_NUMBER = r"-?\d{1,18}(?:\.\d{1,18})?"
_INPUT = re.compile(
    rf"""
    (?: (?P<name>[^\W\d]\w*) = )?
    [(\[]? (?P<shape> \d{{1,10}} (?: [,x] \d{{1,10}} )* ) ,? [)\]]?
    (?: : (?:torch\.)? (?P<dtype>[a-z]\w*) )?
    (?: : (?P<low>{_NUMBER}) \.\. (?P<high>{_NUMBER}) )?
    """,
    re.VERBOSE | re.ASCII,
)
_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "int": "int64"}
_ALIASES |= {"long": "int64", "byte": "uint8"}
_FLOATS = ("float16", "float32", "float64")
_INTEGERS = ("bool", "uint8", "int8", "int16", "int32", "int64")
_MOST_ELEMENTS = 1 << 28
_MOST_DIMENSIONS = 32


def example_of(inputs: Sequence[str], path: str = "") -> Example:
    """One call, with an argument for each of `inputs`. The same text gives the same numbers."""
    import numpy as np

    # NumPy keeps this generator's streams the same in every release.
    random = np.random.RandomState(0)
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for text in inputs:
        match = _INPUT.fullmatch(text.replace(" ", ""))
        if match is None:
            raise ValueError(
                f"--input takes [NAME=]SHAPE[:DTYPE][:LOW..HIGH], as 1,3,224,224 or "
                f"ids=1,16:int:0..999, not {text!r}."
            )
        if match["name"] in kwargs:
            raise ValueError(f"--input names {match['name']} twice. Give it once.")
        try:
            tensor = _drawn(match, random)
        except ValueError as fault:
            raise ValueError(f"--input {text!r} cannot be made: {fault}.") from None
        if match["name"]:
            kwargs[match["name"]] = tensor
        else:
            args.append(tensor)
    return Example(tuple(args), kwargs, path=path)


def _drawn(match: re.Match[str], random: np.random.RandomState) -> torch.Tensor:
    import numpy as np
    import torch

    shape = [int(size) for size in re.split("[,x]", match["shape"])]
    dtype = _ALIASES.get(match["dtype"], match["dtype"] or "float32")
    if dtype not in _FLOATS + _INTEGERS:
        raise ValueError(f"its dtype is not one of {', '.join(_FLOATS + _INTEGERS)}")
    if not 0 < math.prod(shape) <= _MOST_ELEMENTS or len(shape) > _MOST_DIMENSIONS:
        raise ValueError(f"a shape has from 1 to {_MOST_ELEMENTS:,} elements, in a few dimensions")
    low, high = match["low"] or "0", match["high"] or "1"
    if float(low) > float(high):
        raise ValueError("its range is empty, since the lower end comes first")
    if dtype in _FLOATS:
        if max(-float(low), float(high)) > float(np.finfo(dtype).max):
            raise ValueError(f"its range is too wide for {dtype}")
        is_normal = match["low"] is None
        values = (
            random.randn(*shape) if is_normal else random.uniform(float(low), float(high), shape)
        )
        return torch.from_numpy(values.astype(dtype))
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if "." in low + high or not least <= int(low) <= int(high) <= most:
        raise ValueError(f"the range of {dtype} is of whole numbers from {least} to {most}")
    return torch.from_numpy(random.randint(int(low), int(high) + 1, shape, np.int64).astype(dtype))
