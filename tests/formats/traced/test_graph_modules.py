"""A `torch.fx.GraphModule` is stored as source, and comes back as a GraphModule."""

import copy
import dataclasses
import io
import operator
import pickle
from collections import namedtuple

import pytest
import torch
from torch import fx, nn
from torch.fx.experimental.proxy_tensor import make_fx

import modelarchive
from modelarchive.testing import scoped_hooks
from support.traced import archived, flat, recorded, recorded_cases, round_trip, sources

X = torch.tensor([[1.5, -2.0, 3.0], [0.5, 4.0, -6.0]])
Pair = namedtuple("Pair", ["low", "high"])


@dataclasses.dataclass
class Result:
    value: torch.Tensor


torch.export.register_dataclass(Result, serialized_type_name="traced.Result")


@fx.wrap
def positive_part(x):
    return x if x.sum() > 0 else -x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
        self.gain = nn.Parameter(torch.randn(3))

    def forward(self, x, shift: float = 0.5):
        y = self.body(x) * self.gain + shift + torch.ones(3)
        return torch.relu(y).view(y.size(0), -1)[..., 1:].clamp(max=float("inf")).to("cpu").T


def steps(module):
    return [(node.op, node.target) for node in module.graph.nodes]


def assert_same_outputs(loaded, module, *args, **kwargs):
    torch.testing.assert_close(loaded(*args, **kwargs), module(*args, **kwargs))


def test_the_graph_and_the_state_come_back():
    module = fx.symbolic_trace(Net().eval())
    module.note = "kept"
    loaded = round_trip(module)
    assert isinstance(loaded, fx.GraphModule)
    assert (type(loaded).__name__, loaded.note, loaded.training) == ("Net", "kept", False)
    assert steps(loaded) == steps(module)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())
    assert_same_outputs(loaded, module, X)
    assert_same_outputs(loaded, module, X, shift=2.0)


def test_the_source_is_plain_python():
    module = fx.symbolic_trace(lambda x: torch.relu(x).add(1) // 2)
    assert list(sources(archived(module)).values()) == [
        "import torch\n\n\n"
        "def forward(self, x):\n"
        "    relu = torch.relu(x)\n"
        "    add = relu.add(1)\n"
        "    floordiv = add // 2\n"
        "    return floordiv\n"
    ]


def pickled(module):
    return pickle.loads(pickle.dumps(module))


@pytest.mark.parametrize("again", [round_trip, copy.deepcopy, pickled, fx.symbolic_trace])
def test_a_loaded_module_is_an_ordinary_one(again):
    module = fx.symbolic_trace(Net().eval())
    assert_same_outputs(round_trip(again(round_trip(module))), module, X)


def test_an_edit_of_the_loaded_graph_is_saved():
    loaded = round_trip(fx.symbolic_trace(lambda x: torch.relu(x)))
    next(node for node in loaded.graph.nodes if node.target is torch.relu).target = torch.neg
    loaded.recompile()
    torch.testing.assert_close(round_trip(loaded)(X), -X)


@pytest.mark.parametrize("again", [lambda module: module, round_trip, copy.deepcopy, pickled])
def test_a_wrapped_function_stays_a_leaf(again):
    module = fx.symbolic_trace(lambda x: Pair(positive_part(x), x))
    loaded = round_trip(again(round_trip(module)))
    assert loaded(-X)._fields == Pair._fields
    for x in (X, -X):
        torch.testing.assert_close(tuple(loaded(x)), tuple(module(x)))


def test_in_place_operators_and_variable_arguments():
    graph = fx.Graph()
    inputs = graph.placeholder("*inputs")
    x = graph.call_function(operator.getitem, (inputs, 0))
    graph.call_function(operator.setitem, (x, (0, slice(1, None)), 7))
    total = graph.call_function(operator.iadd, (x, 1))
    graph.output(graph.call_function(pow, (-2, total)))
    module = fx.GraphModule(nn.Module(), graph)
    mine, theirs = X.round(), X.round()
    torch.testing.assert_close(round_trip(module)(mine), module(theirs))
    torch.testing.assert_close(mine, theirs)


def test_a_call_on_constants_runs_each_time():
    loaded = round_trip(make_fx(lambda x: x + torch.rand(3, dtype=torch.float64))(X))
    assert torch.ops.aten.rand.default in dict(map(reversed, steps(loaded)))
    assert not torch.equal(loaded(X), loaded(X))


def test_pytrees_become_plain_code():
    def run(x):
        return {"sum": x["a"] + x["b"][1], "rest": (x["b"][0],)}

    module = fx.symbolic_trace(run, concrete_args={"x": {"a": fx.PH, "b": [fx.PH, fx.PH]}})
    assert "pytree" not in "".join(sources(archived(module)).values())
    assert_same_outputs(round_trip(module), module, {"b": [X, X * 2], "a": X})


def test_an_exported_module_keeps_its_assumptions():
    module = torch.export.export(Net().eval(), (X,), {"shift": 2}).module()
    loaded = round_trip(module).eval()
    assert_same_outputs(loaded, module, X, shift=2)
    with pytest.raises(AssertionError, match="shift == 2"):
        loaded(X, shift=3)
    with pytest.raises(AssertionError, match=r"x.size\(\)\[0\] == 2"):
        loaded(X[:1], shift=2)


def test_higher_order_operators_dynamic_shapes_and_registered_outputs():
    class Branching(nn.Module):
        def forward(self, x):
            with torch.no_grad():
                y = x.flatten() * x.size(0)
            return Result(torch.cond(x.sum() > 0, torch.sin, torch.cos, (y,)))

    shapes = {"x": {0: torch.export.Dim("rows")}}
    module = torch.export.export(Branching(), (X,), dynamic_shapes=shapes).module()
    loaded = round_trip(module)
    for x in (X, -X.repeat(2, 1)):
        torch.testing.assert_close(loaded(x).value, module(x).value)


class Doubling(fx.GraphModule):
    def twice(self, x):
        return self(self(x))


def test_a_subclass_keeps_its_methods():
    module = Doubling(nn.Module(), fx.symbolic_trace(lambda x: x + 1).graph)
    torch.testing.assert_close(round_trip(module).twice(X), X + 2)


def test_a_function_without_a_name_is_refused():
    graph = fx.Graph()
    graph.output(graph.call_function(lambda x: x, (graph.placeholder("x"),)))
    with pytest.raises(modelarchive.CaptureError, match=r"(?s)inner.*<lambda>.*top level"):
        archived({"inner": fx.GraphModule(nn.Module(), graph)})


def test_an_adapter_is_a_leaf_and_outlives_its_hook():
    file = archived(fx.symbolic_trace(lambda x: torch.tanh(x).sin() + 1))
    migrated = io.BytesIO()
    with scoped_hooks():
        modelarchive.adapter("torch.tanh", "torch.Tensor.sin")(by_sign)
        modelarchive.migrate(file, migrated)
    migrated.seek(0)
    loaded = modelarchive.load(migrated, trust=True)
    for module in (loaded, round_trip(loaded), round_trip(copy.deepcopy(loaded)), pickled(loaded)):
        assert isinstance(module, fx.GraphModule)
        torch.testing.assert_close((module(X), module(-X)), (X * 4 + 1, -X * 9 + 1))


def by_sign(x):
    return x * 2 if x.sum() > 0 else x * 3


@pytest.mark.parametrize(("bundle", "case"), recorded_cases("graphs-*.zip"))
def test_files_of_old_releases(bundle, case):
    file, inputs, outputs = recorded(bundle, case)
    if case == "pytrees":
        inputs = [{"a": inputs[0], "b": inputs[1:]}]
    loaded = modelarchive.load(file, trust=True)
    for module in (loaded, round_trip(loaded)):
        torch.testing.assert_close(flat(module(*inputs)), outputs, equal_nan=True)


def with_code(code, imports="import torch"):
    module = fx.symbolic_trace(lambda x: x)
    rebuild, (body, _) = module.__reduce__()

    class Forged:
        def __reduce__(self):
            return rebuild, (body | {"_code": code}, imports)

    return io.BytesIO(pickle.dumps(Forged()))


@pytest.mark.parametrize(
    ("code", "imports"),
    [("def forward(self, x", ""), ("x = 1", ""), ("def forward(self): pass", "print('ran')")],
)
def test_code_that_fx_never_wrote_is_refused_unrun(code, imports, capsys):
    with pytest.raises(modelarchive.CorruptArchiveError, match="code of a GraphModule"):
        modelarchive.load(with_code(code, imports), trust=True)
    assert not capsys.readouterr().out


def test_a_graph_needs_trust():
    with pytest.raises(modelarchive.UntrustedArchiveError):
        modelarchive.load(with_code("def forward(self, x):\n    return x"))
