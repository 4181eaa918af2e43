"""Writes exported-<release>.zip: what `torch.export.save` writes (torch 2.1 and later).

Each case is NAME.pt, the file, and NAME.calls, a list of (args, kwargs, outputs) in the order in
which the eager model was called. Usage: python write_exported.py FOLDER
"""
import collections
import copy
import dataclasses
import io
import os
import sys
import warnings
import zipfile

import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils import _pytree as pytree

RELEASE = torch.__version__.split("+")[0].split(".post")[0]
Pair = collections.namedtuple("Pair", ["low", "high"])


@dataclasses.dataclass
class Scores:
    best: torch.Tensor
    rest: list


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.module = nn.Sequential(nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2))
        self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 2)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.second(F.gelu(self.first(self.module(x)), approximate="tanh"))


class Structure(nn.Module):
    def forward(self, inputs, steps, *, gain, mode):
        total = inputs["a"] * steps + inputs["b"][1] * gain
        return {"total": total, "rest": [inputs["b"][0].neg(), (total.sum(),)]}


class Keywords(nn.Module):
    def forward(self, pair, *, gain):
        return {"total": pair[0] * gain, "rest": [pair[1].neg()]}


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.norm = nn.BatchNorm1d(3)

    def forward(self, x):
        self.total.add_(x.sum(0))
        return self.norm(x) + self.total


class Constants(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.randn(3, 4).t()[1:]
        self.register_buffer("scale", torch.randn(3), persistent=False)

    def forward(self, x):
        return x @ self.table * self.scale + torch.tensor([1.0, 2.0, 3.0])


class Dynamic(nn.Module):
    def forward(self, x, y):
        return (x + y).reshape(x.shape[0] * 3) / x.shape[0]


class Derived(nn.Module):
    def forward(self, x, y):
        return x[1::2] + y


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("gain", torch.randn(3))

    def forward(self, x):
        from functorch.experimental.control_flow import cond

        return cond(x.sum() > 0, lambda x, g: x.sin() * g, lambda x, g: x.cos() - g, [x, self.gain])


def calls(*arguments):
    return [(each if isinstance(each, tuple) else (each,), {}) for each in arguments]


def rows(count=2):
    return torch.randn(count, 3)


def layers():
    return Layers().eval(), calls(torch.randn(1, 2, 6, 6)), {}


def structure():
    inputs = {"a": rows(), "b": [rows(), rows()]}
    return Structure(), [((inputs, 3), {"gain": rows(), "mode": "fast"})], {}


def keywords():
    return Keywords(), [(([rows(), rows()],), {"gain": rows()})], {}


def buffer_mutation():
    return Counter().train(), calls(rows(), rows(), rows()), {}


def input_mutation():
    return Function(lambda x: x.mul_(2) + 1), calls(rows()), {}


def constants():
    return Constants(), calls(rows()), {}


def arguments():
    def run(x):
        values, places = x.max(1)
        first, second = x.split([1, 2], 1)
        masked = torch.where(x > 0, x, -x).masked_fill(x < 0, float("-inf")).clamp(max=0.5)
        made = torch.arange(3, dtype=torch.int32) + torch.full((3,), -2.0).to(torch.float64)
        both = (x > 0) & (x < 1)
        return values, second, masked, made, both, x[:, places], x.chunk(1)[0], (-2) ** places

    return Function(run), calls(rows()), {}


def attention():
    layer = nn.TransformerEncoderLayer(4, 2, 4, dropout=0.0, batch_first=True)
    return layer.eval(), calls(torch.randn(1, 3, 4)), {}


def dynamic():
    first = (rows(4), rows(4))
    if hasattr(torch.export, "Dim"):
        count = torch.export.Dim("count", min=3, max=8)
        options = {"dynamic_shapes": ({0: count}, {0: count})}
    else:
        x, y = (torch.export.dynamic_dim(each, 0) for each in first)
        options = {"constraints": [x >= 3, x <= 8, y == x]}
    return Dynamic(), calls(first, (rows(7), rows(7))), options


def derived():
    half = torch.export.Dim("half", max=8)
    options = {"dynamic_shapes": ({0: 2 * half}, {0: half})}
    return Derived(), calls((rows(6), rows(3)), (rows(10), rows(5))), options


def guarded():
    options = {"dynamic_shapes": ({0: torch.export.Dim.AUTO},)}
    model = Function(lambda x: x * 2 if x.shape[0] % 3 == 1 else x)
    if tuple(map(int, RELEASE.split(".")[:2])) < (2, 9):
        raise NotImplementedError("the file would not hold the condition")
    return model, calls(rows(4), rows(7)), options


def data_dependent():
    return Function(lambda x: x[x > 0].sum() + x.nonzero().shape[0]), calls(rows(), rows()), {}


def cond():
    return Branches(), calls(rows().abs(), -rows().abs()), {}


def mapped():
    from functorch.experimental.control_flow import map

    return Function(lambda x: map(lambda row, y: row.sin() + y, x, x.sum(0))), calls(rows()), {}


def loop():
    from torch._higher_order_ops.while_loop import while_loop

    def run(x):
        return while_loop(lambda y: y.sum() < 50, lambda y: (y * 2,), (x.abs(),))[0]

    return Function(run), calls(rows(), rows() / 9), {}


def modes():
    def run(x):
        with torch.no_grad():
            y = x.sin()
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return y @ x.t(), y

    return Function(run), calls(rows()), {}


def no_grad():
    def run(x):
        with torch.no_grad():
            y = x.sin()
        return y + x

    return Function(run), calls(rows()), {}


def classes():
    if Scores not in pytree.SUPPORTED_NODES:
        torch.export.register_dataclass(Scores, serialized_type_name="acme.Scores")
        pytree._register_namedtuple(Pair, serialized_type_name="acme.Pair")

    def run(x):
        return Scores(x.low + x.high, [Pair(x.high, x.low), collections.OrderedDict(a=x.low * 2)])

    return Function(run), [((Pair(rows(), rows()),), {})], {}


CASES = [layers, structure, keywords, buffer_mutation, input_mutation, constants, arguments,
         attention, dynamic, derived, guarded, data_dependent, cond, mapped, loop, modes, no_grad,
         classes]
#: These are written a second time, with their mutations as outputs and in core operators.
DECOMPOSED = [layers, buffer_mutation, input_mutation]


def plain(value):
    if dataclasses.is_dataclass(value):
        value = tuple(vars(value).values())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def exported(make):
    """A case's program, and what its eager model gives."""
    torch.manual_seed(0)
    model, inputs, options = make()
    eager = copy.deepcopy(model)
    with torch.no_grad():
        results = [(plain(a), k, plain(eager(*copy.deepcopy(a), **k))) for a, k in inputs]
    return torch.export.export(model, *inputs[0], **options), results


def written(program):
    # Stack traces quote torch's source and name this machine's paths.
    for module in program.graph_module.modules():
        for node in module.graph.nodes if hasattr(module, "graph") else ():
            for key in ("stack_trace", "from_node"):
                node.meta.pop(key, None)
    file = io.BytesIO()
    torch.export.save(program, file, extra_files={"labels.txt": "cat\ndog"})
    return file.getvalue()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    path = os.path.join(sys.argv[1], "exported-%s.zip" % RELEASE)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as bundle:
        for make, suffix in [(m, "") for m in CASES] + [(m, "_decomposed") for m in DECOMPOSED]:
            name = make.__name__ + suffix
            try:
                program, results = exported(make)
                data = written(program.run_decompositions() if suffix else program)
            except Exception as error:
                print("left out %s: %s" % (name, " ".join(repr(error).split())[:150]))
                continue
            recorded = io.BytesIO()
            torch.save(results, recorded)
            bundle.writestr(name + ".pt", data)
            bundle.writestr(name + ".calls", recorded.getvalue())
