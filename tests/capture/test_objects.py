"""The walk over live objects: what pickle stores, what it cannot, and `strip=`."""

import collections
import copyreg
import dataclasses
import enum
import functools
import operator
import pathlib
import re
import threading
import types
import typing
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

import modelarchive
from modelarchive.graph.walk import globals_in
from support.capture import X, save


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        assert x is not None
        return self.function(x)

    def halve(self, x):
        return x / 2

    @classmethod
    def negate(cls, x):
        return -x


class Tagged(torch.Tensor):
    pass


class Slotted:
    __slots__ = ("value",)


class ByCopyreg:
    def __init__(self, value):
        self.value, self.lock = value, threading.Lock()


copyreg.pickle(ByCopyreg, lambda obj: (ByCopyreg, (obj.value,)))


class Item:
    def __init__(self, number):
        self.number = number


def recursive():
    def power(x, n=2):
        return x if n == 0 else power(x * 2, n - 1)

    return power


def local_kinds():
    class Mode(enum.Enum):
        DOUBLE = 2

    class Pair(NamedTuple):
        a: int
        b: int = 3

    @dataclasses.dataclass(frozen=True)
    class Config:
        mode: Mode
        pair: Pair = dataclasses.field(default=Pair(1))

    config, point = Config(Mode.DOUBLE), collections.namedtuple("Point", "x")(5)
    return lambda x: x * config.mode.value * config.pair.b * point.x * isinstance(config, Config)


def local_class(base, gain):
    class Scaled(base):
        __hidden = gain + 1

        def forward(self, x):
            return super().forward(x) * gain * self.__hidden

    return Scaled


def with_own_forward():
    model = Apply(None)
    model.forward = types.MethodType(lambda self, x: self.halve(x), model)
    return model


def with_hooks():
    model, seen = nn.Linear(4, 4), []
    model.register_forward_pre_hook(lambda module, args: (args[0] + 1,))

    def hook(module, args, output):
        seen.append(module is model)
        return output * seen[-1]

    model.register_forward_hook(hook)
    return model


MODELS = {
    "lambdas on one line": lambda: Apply([lambda x: x + 1, lambda x: x + 2][1]),
    "defaults": lambda: nn.Sequential(*(Apply(lambda x, k=k: x * k) for k in (2, 3))),
    "recursive closure": lambda: Apply(recursive()),
    "local enum, dataclass and named tuples": lambda: Apply(local_kinds()),
    "local classes": lambda: nn.Sequential(local_class(nn.ReLU, 2)(), local_class(nn.Tanh, 3)()),
    "partial": lambda: Apply(functools.partial(operator.mul, 3)),
    "C functions": lambda: nn.Sequential(*map(Apply, [nn.functional.gelu, torch.Tensor.abs])),
    "operator": lambda: Apply(torch.ops.aten.neg.default),
    "bound methods": lambda: nn.Sequential(Apply(Apply(None).halve), Apply(Apply.negate)),
    "a library's closure": lambda: Apply(torch.no_grad()(lambda x: x * 2)),
    "forward of one instance": with_own_forward,
    "hooks": with_hooks,
    "weight norm": lambda: parametrizations.weight_norm(nn.Linear(4, 4)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(4, 4)).eval(),
    "orthogonal": lambda: parametrizations.orthogonal(nn.Linear(4, 4)),
}


@pytest.mark.parametrize("case", MODELS)
def test_a_model_comes_back_and_saves_again(case):
    saved = save(MODELS[case]())
    again = save(saved.assert_comes_back())
    again.assert_comes_back()
    assert again.sources == saved.sources


def test_closures_that_share_a_variable_still_do():
    count = 0

    def bump():
        nonlocal count
        count += 1

    bump_loaded, read = save([bump, lambda: count]).load()
    bump_loaded()
    assert (read(), count) == (1, 0)


def test_a_compiled_module_comes_back_plain():
    plain = nn.Linear(4, 4)
    saved = save([torch.compile(plain, backend="eager"), torch.compile(lambda x: x * 2), plain])
    compiled, function, same = saved.load()
    assert compiled is same
    assert (function.__closure__, function(3)) == (None, 6)
    assert "torch.compile" in saved.report.notes[0]


def test_depth_cycles_and_sharing():
    deep, nested = [], ()
    for _ in range(20_000):
        deep, nested = [Item(deep)], (nested,)
    shared = ([],)
    shared[0].append(shared)
    loaded = save({"deep": deep, "nested": nested, "shared": [shared, shared]}).load()
    depth, inner = 0, loaded["deep"]
    while inner:
        depth, inner = depth + 1, inner[0].number
    first, second = loaded["shared"]
    assert depth == 20_000
    assert first is second is first[0][0]


def test_reduce_works_as_in_pickle():
    slotted = Slotted()
    slotted.value = 3
    values = [collections.defaultdict(list, a=[1]), collections.deque([1], 2), range(3), 1j, ...]
    values += [pathlib.Path("a/b"), types.MappingProxyType({1: 2}), type(None), bytearray(b"x")]
    by_copyreg, slotted, *loaded = save([ByCopyreg(7), slotted, *values]).load()
    assert (by_copyreg.value, slotted.value, loaded) == (7, 3, values)


def test_tensor_subclasses_and_attributes():
    tagged, weight = X.as_subclass(Tagged), nn.Parameter(X.clone())
    tagged.tag, weight.owner = "a", tagged
    loaded = save([weight]).load()[0]
    assert (type(loaded.owner).__name__, loaded.owner.tag) == ("Tagged", "a")
    assert torch.equal(loaded.owner, X)


def test_sets_do_not_depend_on_addresses_or_insertion():
    def make(order):
        layers = [nn.Linear(1, 1, device="meta") for _ in range(8)]
        items = {n: Item(n) for n in order}
        return [{layers[n] for n in order}, layers, set(items.values()), {n * 8 for n in order}]

    assert save(make(range(8))).data == save(make(range(8)[::-1])).data


def test_saving_twice_gives_the_same_bytes():
    model = with_hooks()
    first = save([model])
    first.load()
    assert save([model]).data == first.data


def test_every_problem_is_listed_with_its_path(tmp_path):
    model = nn.Sequential(collections.OrderedDict(encoder=nn.Sequential(nn.ReLU())))
    with open(tmp_path / "log", "w") as model.encoder[0].log:
        model.extras = {"lock": threading.Lock(), "rows": [(row for row in ())]}
        with pytest.raises(modelarchive.CaptureError) as caught:
            save({"model": model})
        paths = sorted(problem.partition(":")[0] for problem in caught.value.problems)
        assert paths == ["model.encoder.0.log", "model.extras.lock", "model.extras.rows.0"]
        remedies = re.findall(r"strip=\['(.*?)'\]", str(caught.value))
        assert save({"model": model}, strip=remedies).load()["model"].extras == {}


def test_strip_leaves_the_live_object_alone():
    model = nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1))
    model.cache = model[0].cache = model[1].note = model[0].note = 1
    checkpoint = {"model": model, "weights": model.state_dict(), "optimizer": threading.Lock()}
    names = ["cache", "model.0.note", "running_var", "weights.0.bias", "optimizer", "typo"]
    saved = save(checkpoint, strip=names)
    loaded = saved.load()
    first, second = loaded["model"]
    assert list(loaded) == ["model", "weights"]
    assert [hasattr(m, "cache") for m in (loaded["model"], first, model)] == [False, False, True]
    assert [hasattr(m, "note") for m in (first, second, model[0])] == [False, True, True]
    assert [hasattr(m, "running_var") for m in (second, model[1])] == [False, True]
    assert set(checkpoint["weights"]) - set(loaded["weights"]) == {"0.bias"}
    assert ["'typo' matched nothing" in warning for warning in saved.report.warnings] == [True]


def test_the_bases_of_classes_are_recorded():
    classes = {n.qualname: bases for n, bases in save([Apply(None)]).contents.classes.items()}
    assert list(map(str, classes["Apply"])) == ["torch.nn.modules.module.Module"]


def test_a_name_is_archived_from_its_own_module():
    values = [typing.Optional, typing.Union, typing.List[int]]  # noqa: UP006
    saved = save(values)
    assert saved.load() == values
    assert "torch" not in {node.name.module[:5] for node in globals_in(saved.contents.graph)}


def test_names_that_the_first_release_took_for_torchs_still_load():
    """Commit 06b6198 saved this list under torch 2.1.2."""
    path = pathlib.Path(__file__).parents[1] / "data" / "names" / "typing-as-torch.marz"
    assert list(map(str, modelarchive.load(path, trust=True))) == [
        *("typing.Any", "typing.Callable", "typing.Dict[str, int]", "typing.List[int]"),
        *("typing.Optional", "typing.Set", "typing.Tuple[int, ...]"),
        str(typing.Union[int, str]),  # noqa: UP007
    ]
