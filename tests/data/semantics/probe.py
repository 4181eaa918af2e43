"""The inputs of the probes, and how a result is written down. Runs on Python 2.7 and 3."""
import operator
import sys

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

inf, nan = float("inf"), float("nan")


def grad(fn, a):
    a = a.clone().requires_grad_()
    fn(a).sum().backward()
    return a.grad


def seeded(fn):
    torch.manual_seed(0)
    return fn()


def wave(shape):
    """Numbers from -1 to 1 that depend on the shape alone, and on no sampler."""
    steps = np.arange(1, 1 + int(np.prod(shape)))
    return np.sin(steps * steps * 0.7 + len(shape) + sum(shape)).reshape(shape)


def made_by(function, dtype):
    return lambda *shape: torch.from_numpy(np.array(function(wave(shape)), dtype=dtype))


def filled(layer):
    for number, (_, weight) in enumerate(sorted(layer.named_parameters())):
        weight.data.copy_(torch.from_numpy(np.sin(wave(weight.shape) * 3 + number)))
    return layer.eval()


#: Each makes a tensor of the shape that it is given.
MAKERS = dict(
    real=made_by(lambda w: w * 2, "float32"),
    other=made_by(lambda w: np.cos(w * 5), "float32"),
    prob=made_by(lambda w: 0.5 + 0.45 * np.sin(w * 3), "float32"),
    signs=made_by(lambda w: np.where(w > 0, 1, -1), "float32"),
    bits=made_by(lambda w: w > 0.4, "float32"),
    labels=made_by(lambda w: (w + 1) * 1.49, "int64"),
)


def inputs():
    T = torch.tensor
    return dict(
        torch=torch, F=F, nn=nn, np=np, T=T, inf=inf, nan=nan, grad=grad, seeded=seeded,
        operator=operator, filled=filled,
        i=T([7, -7, 2, 3]),
        j=T([2, 2, 4, 1]),
        f=T([-2.5, -0.5, 0.5, 3.5]),
        u=T([0, 3, 200], dtype=torch.uint8),
        b=T([1, 0, 1, 0], dtype=torch.uint8),
        n=T([1, nan, 3]),
        t=T([1.0, 3, 3, 1, 3, 1]),
        m=T([[1, -2, 3], [4, 0.5, -6]]),
        x=torch.arange(16.0).view(1, 1, 4, 4),
        g=T([[[[-1, -1], [0.6, -0.3]], [[0.9, 0.2], [1, 1]]]]),
        **MAKERS
    )


def describe(value):
    """`value` in the notation of the census: dtype, shape, six elements, and the sum of more."""
    if isinstance(value, (tuple, list)):
        return "; ".join(describe(item) for item in value)
    if isinstance(value, torch.Tensor):
        value = value.detach().numpy()
    if isinstance(value, (np.ndarray, np.generic)):
        flat = np.asarray(value, dtype=float).reshape(-1)
        shown = ["%.5g" % item for item in flat[:6]]
        shown += ["..sum=%.5g" % flat.sum()] * (len(flat) > 6)
        return "%s[%s] %s" % (value.dtype, ",".join(map(str, value.shape)), ",".join(shown))
    kind = type(value).__name__.replace("long", "int")
    return "py:%s %s" % (kind, "%.5g" % value if kind in ("int", "float", "bool") else repr(value))


def run(probe):
    """The result of statements, separated by "; ", of which the last is an expression."""
    names = inputs()
    statements = probe.split("; ")
    try:
        for statement in statements[:-1]:
            exec(statement, names)
        return describe(eval(statements[-1], names))
    except Exception:
        return "n/a"


if __name__ == "__main__":
    for line in [torch.__version__] + [run(line.strip()) for line in sys.stdin]:
        print(line)
