"""Each part of the TorchScript language gives what TorchScript's own interpreter gives."""

import enum
import math
from typing import Any, NamedTuple

import pytest
import torch
from torch import Tensor, nn

import modelarchive
from support.traced import script_file

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

X = torch.tensor([[1.5, -2.0, 3.0], [0.5, 4.0, -6.0]])


def plain(value):
    """Comparable with `==`, types included."""
    if isinstance(value, Tensor):
        return (value.dtype, value.requires_grad, value.tolist())
    if isinstance(value, dict):
        return [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return (isinstance(value, list), getattr(value, "_fields", ()), list(map(plain, value)))
    return (type(value), value)


def assert_translates(script, *inputs):
    loaded = modelarchive.load(script_file(script), trust=True)
    assert not any(isinstance(module, torch.jit.ScriptModule) for module in loaded.modules())
    assert plain(loaded(*inputs)) == plain(torch.jit.load(script_file(script))(*inputs))
    return loaded


EXPRESSIONS = [
    "n / 2, n // 2, n % 3, -n, n ** 2, abs(n), n << 2, n & 5, divmod(n, 2)",
    "f // 0.1, f % -0.3, f ** n, round(f * 2.5), int(f * -2.5), float(n), bool(n)",
    "min(n, f), max(n, 2), min([n, 3]), sum([n, n]), sorted([3, n]), any([n > 0, f > 0])",
    "math.floor(f / 3), math.ceil(f / 3), math.sqrt(f), math.log(8 * f, 2), math.pow(n, 2)",
    "float('inf') > f, -math.inf < f, math.isnan(f), complex(f, 2.0) * (1 + 2j)",
    "x.size(), x.shape[1:], x.size(-1), x.stride(), x.dim(), x.numel(), len(x)",
    "x.size()[::-1], x.size()[-1:], x.size()[:-1] + [n], [n] * 2, x.size() == [2, 3]",
    "x[0], x[:, 1:], x[..., ::2], x[None, :, -1], x[x > 0], x[:, [0, 2]], x[n + 7]",
    "torch.jit.annotate(List[List[float]], x.tolist())",
    "x[0, 0].item(), int(x[0, 0]), float(x[0, 1]), bool(x[0, 0]), x * x[0, 0].item()",
    "x.dtype, x.long().dtype == torch.int64, x.device.type, x.is_cuda, x.layout, x.requires_grad",
    "x.to(torch.float64), x.to(x.long()), x.to('cpu', torch.half), x.to(x.device), x.type_as(x)",
    "x.to(x.device, x.long().dtype), x.float(), x.sum(dtype=torch.int64)",
    "torch.zeros(2, dtype=x.dtype, layout=x.layout), torch.full([1], n)",
    "x.contiguous(memory_format=torch.contiguous_format)",
    "torch.result_type(x, n), torch.tensor(n), torch.tensor([f]), torch.as_tensor(x)",
    "2 - x, 2 / x, 2 ** x, x // 2, x % 2, -x, x @ x.T, ~(x > 0), (x > 0) & (x < 2), x.mT",
    "torch.add(x, 2, 3), torch.add(x, x, alpha=2), torch.sub(x, f, 2)",
    "torch.div(x, 2, rounding_mode='floor')",
    "x.split(2, 1), x.split([1, 2], 1), x.chunk(2) + [x], x.unbind(), list(x), x.max(1)[1]",
    "torch.einsum('ij,kj', x, x), torch.meshgrid([x[0], x[1]], indexing='ij'), x.norm(1, 0)",
    "torch.broadcast_tensors(x, x[0]), torch.where(x > 0), x.expand(2, -1, -1), x.flip([0])",
    "'a{}b{}'.format(n, 'é'), 'a,b'.split(','), '-'.join(['a', str(n)]), 'abc'[1:], 'b' in 'abc'",
    "'abc'.find('c', 0, -1), 'abc'.find('c'), 'abc'.endswith('c'), 'a b'.replace(' ', '')",
    "'%d!' % n, 'Ab'.lower().startswith('a'), len('abc'), ord('a') + n, 'x\\n\"y\\\\'",
    "[i * f for i in range(n, 3, 4)], {str(v): v for v in x.size()}, list(range(2))",
    "(n, f, x)[1:], (n, f)[-1], n in [1, -7]",
    "x if n > 0 and f > 0 else None, n < 0 or f < 0, not n, torch.jit.is_scripting()",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions(expression):
    unit = torch.jit.CompilationUnit(f"def run(x, n: int, f: float):\n    return {expression}\n")
    assert_translates(unit.run, X, -7, 1.0)


def containers(x: Tensor):
    items = [3, 1]
    alias = items
    alias += [2]
    items.append(5)
    items.extend([4])
    items.insert(0, items.pop())
    items[1] = 9
    del items[2]
    copy = items.copy()
    copy.sort(reverse=True)
    table = {"a": x}
    table["b"] = table.get("c", x + 1)
    table.update({"d": x})
    table.pop("a")
    return alias, copy, items.index(9), table, list(table.items()), list(table.values())


def loops(x: Tensor):
    total = 0
    for i in range(10):
        if i == 1:
            continue
        if i > 4:
            break
        while total < 2 * i:
            total += 3
    for row in x:
        if bool(row.sum() < 0):
            return row * total
    return x


def writes(x: Tensor):
    y = x.clone()
    y[0] = 2
    y[:, 1:] += x[:, :2]
    y[y < 0] = 0.5
    y *= 2
    return y


def without_gradients(x: Tensor):
    y = x.clone().requires_grad_()
    with torch.no_grad():
        frozen = y * 2
    return frozen, y * 2


def gradients(x: Tensor):
    y = x.clone().requires_grad_()
    (y * y).sum().backward()
    return y.grad, torch.autograd.grad([y.sin().sum()], [y, y * 2], allow_unused=True)


def forks(x: Tensor):
    future = torch.jit.fork(writes, x)
    return torch.jit.wait(future) + 1


def describe(value: Any) -> str:
    if torch.jit.isinstance(value, list[int]):
        return "ints"
    if torch.jit.isinstance(value, list[Tensor]):
        return "tensors"
    if isinstance(value, bool):
        return "bool"
    return "number" if isinstance(value, (int, float)) else "other"


def type_tests(x: Tensor):
    return describe([1]), describe([x]), describe(True), describe(2), describe(x)


class Mode(enum.Enum):
    ADD = 1
    SCALE = 2


class Bounds(NamedTuple):
    low: Tensor
    high: float = 2.0


class Counter:
    def __init__(self, count: int):
        self.count = count

    @property
    def twice(self) -> int:
        return 2 * self.count

    def __len__(self) -> int:
        return self.count


def own_types(x: Tensor):
    counter = Counter(3)
    counter.count += 1
    mode = Mode.ADD if x.dim() > 1 else Mode.SCALE
    return Bounds(x * counter.twice), len(counter), mode == Mode.ADD, mode.name, mode.value


def raising(x: Tensor):
    if x.dim() != 1:
        raise ValueError(f"{x.dim()} dimensions")
    return math.pi


@pytest.mark.parametrize(
    "function",
    [containers, loops, writes, without_gradients, gradients, forks, type_tests, own_types],
)
def test_functions(function):
    assert_translates(torch.jit.script(function), X)


def test_a_variable_does_not_hide_what_the_translation_uses():
    source = "def run(x):\n    list = x.size()\n    F = x.dim()\n    return list, F, x.size(), F\n"
    assert_translates(torch.jit.CompilationUnit(source).run, X)


def test_an_exception_keeps_its_class_and_message():
    loaded = assert_translates(torch.jit.script(raising), X[0])
    with pytest.raises(ValueError, match="2 dimensions"):
        loaded(X)


def test_arguments_are_converted_as_on_their_way_into_torchscript():
    def run(size: list[int], fill: float):
        return size == [2], torch.full(size, fill)

    assert_translates(torch.jit.script(run), (2,), 3)


class Holder(nn.Module):
    bounds: list[Bounds]

    def __init__(self):
        super().__init__()
        self.mode, self.counter, self.bounds = Mode.SCALE, Counter(2), [Bounds(X, 3.0)]
        self.where, self.kind, self.z, self.absent = torch.device("cpu"), torch.float64, 1j, None
        self.layers = nn.ModuleDict({"0": nn.Linear(3, 3), "tanh": nn.Tanh(), "a b": nn.ReLU()})

    def forward(self, x):
        for layer in self.layers.values():
            x = layer(x)
        x = x.to(self.where, self.kind) * self.bounds[0].high * self.counter.twice
        return x, self.mode.name, self.z, self.absent

    @torch.jit.export
    def grow(self, by: int) -> int:
        self.counter.count += by
        return self.counter.count


def test_attributes_of_every_type_and_other_methods():
    loaded = assert_translates(torch.jit.script(Holder()), X)
    assert (loaded.grow(2), loaded.grow(1)) == (4, 5)


@torch.jit.interface
class Step(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Chooser(nn.Module):
    def __init__(self):
        super().__init__()
        self.by_place = nn.ModuleList([nn.Tanh(), nn.ReLU()])
        self.by_name = nn.ModuleDict({"a": nn.Sigmoid(), "b": nn.Softsign()})

    def forward(self, x, place: int, name: str):
        first: Step = self.by_place[place]
        second: Step = self.by_name[name]
        return second.forward(first.forward(x)).sqrt()


def test_modules_chosen_at_run_time():
    assert_translates(torch.jit.script(Chooser()), X, 1, "b")


def shift_input(module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0] + 1


def scale_output(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output * inputs[0]


def test_forward_hooks_run_once():
    model = nn.Sequential(nn.Linear(3, 3))
    for module in (model, model[0]):
        module.register_forward_pre_hook(shift_input)
        module.register_forward_hook(scale_output)
    assert_translates(torch.jit.script(model), X)


def test_constants_of_a_traced_function_inside_a_script():
    offset = torch.randn(3)
    traced = torch.jit.trace(lambda x: x + offset, X)

    class Caller(nn.Module):
        def forward(self, x):
            return traced(x) * 2

    loaded = assert_translates(torch.jit.script(Caller()), X)
    assert not loaded.state_dict()
    assert loaded.to("meta")(X.to("meta")).shape == X.shape


def test_a_frozen_module():
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru, self.fc = nn.GRU(3, 2), nn.Linear(2, 2)

        def forward(self, x):
            return self.fc(self.gru(x)[0]).round(decimals=4).detach()

    assert_translates(torch.jit.freeze(torch.jit.script(Tagger().eval())), X)
