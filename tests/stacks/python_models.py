"""Small models that lean on what Python has changed, for another Python to save or replay.

`python_models.py save FOLDER NAME...` saves those models and oldest.py's, from FOLDER/repo.
`python_models.py replay FOLDER` prints, as JSON, what is wrong with each archive there.
"""

import dataclasses
import enum
import functools
import io
import itertools
import json
import math
import random
import re
import sys
import typing
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn

import modelarchive

X = torch.tensor([-1.0, 2.0, 3.0])


class Act(str, enum.Enum):
    RELU = "relu"


class Width(enum.IntEnum):
    WIDE = 2


class StringEnum(nn.Module):
    def __init__(self):
        super().__init__()
        self.act = Act.RELU

    def forward(self, x):
        return x.relu() if f"{self.act}" == "relu" else x


class IntegerEnum(nn.Module):
    def __init__(self):
        super().__init__()
        self.gains = {"Width.WIDE": 3}

    def forward(self, x):
        return x * self.gains.get(str(Width.WIDE), 1)


class ClassProperty(nn.Module):
    @classmethod
    @property
    def is_gated(cls):
        return False

    def forward(self, x):
        return x.sigmoid() if self.is_gated else x


def count_arguments(*args, gain):
    return len(args) * gain


def drawn():
    return random.randint(2, 9)


class ClassPartial(nn.Module):
    written = functools.partial(count_arguments, gain=2)
    stored = functools.partial(count_arguments, gain=drawn())

    def forward(self, x):
        return x * self.written(x) + self.stored(x)


class StoredPartial(nn.Module):
    def forward(self, x):
        return x * self.patch(x)


class Annotations(nn.Module):
    gain: int = 2
    shift: int = 3

    def forward(self, x):
        return x * len(vars(type(self)).get("__annotations__", {})) + len(self.__annotations__)


class FloatSum(nn.Module):
    def __init__(self):
        super().__init__()
        self.shares = [0.1] * 10

    def forward(self, x):
        return x + math.floor(sum(self.shares))


class Locals(nn.Module):
    def forward(self, x):
        exec("y = x * 2")
        return locals().get("y", x)


class FloatBound(nn.Module):
    def forward(self, x):
        random.seed(3)
        return x * random.randint(1, len(x) * 4 / 2) + random.sample({4, 5, 6}, 1)[0]


class LateFlags(nn.Module):
    def __init__(self):
        super().__init__()
        self.pattern = re.compile("relu(?i)")

    def forward(self, x):
        return x.relu() if self.pattern.match("ReLU") and re.match("a(?i)", "A") else x


class Iterators(nn.Module):
    def __init__(self):
        super().__init__()
        self.iterators = [
            itertools.count(2, 3),
            itertools.repeat(4, 99),
            itertools.cycle([1, 2, 3, 4, 5, 6]),
            itertools.cycle([7, 8, 9]),
            itertools.chain([1, 2, 3, 4, 5, 6], [], range(99)),
            itertools.islice(range(99), 1, None, 2),
            itertools.islice(range(99), 2, 30, 3),
        ]
        for iterator in self.iterators:
            list(itertools.islice(iterator, 4))

    def forward(self, x):
        return torch.tensor([[*itertools.islice(it, 8), 0, 0][:8] for it in self.iterators])


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = itertools.count(2, 0.5)

    def forward(self, x):
        return x * next(self.steps)


@typing.runtime_checkable
class Weighted(typing.Protocol):
    weight: torch.Tensor


class ProtocolCheck(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(3, 3), nn.Tanh()])

    def forward(self, x):
        return x * sum(isinstance(layer, Weighted) for layer in self.layers)


@dataclasses.dataclass
class Config:
    gain: int = 2


class Pair(typing.NamedTuple):
    low: float
    high: float = 2.0


class Annotated(nn.Module):
    config: Config
    limits: Pair

    def __init__(self, config):
        super().__init__()
        self.config, self.limits = config, Pair(0.0)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.clamp(*self.limits) * float(np.sum(self.config.gain))


def with_a_local_dataclass():
    @dataclasses.dataclass
    class Local:
        gain: int = 3

    return Annotated(Local())


def with_an_array_as_default():
    @dataclasses.dataclass
    class Defaults:
        gain: np.ndarray = np.arange(3)  # noqa: RUF009

    return Annotated(Defaults())


def with_a_patch():
    StoredPartial.patch = functools.partial(count_arguments, gain=5)
    return StoredPartial()


MODELS = {
    "string enum": StringEnum,
    "integer enum": IntegerEnum,
    "class property": ClassProperty,
    "class partial": ClassPartial,
    "stored partial": with_a_patch,
    "annotations": Annotations,
    "float sum": FloatSum,
    "locals": Locals,
    "float bound": FloatBound,
    "late flags": LateFlags,
    "iterators": Iterators,
    "counter": Counter,
    "protocol": ProtocolCheck,
    "annotated": lambda: Annotated(Config()),
    "local dataclass": with_a_local_dataclass,
    "array as default": with_an_array_as_default,
}


def save(folder, *names):
    from oldest import models

    sys.path.insert(0, str(folder / "repo"))
    for name, (obj, example) in models().items():
        modelarchive.save(obj, folder / f"{name}.marz", examples=[example], check=False)
    for name in names:
        # The outputs come after, since running some of these moves them on.
        modelarchive.save(model := MODELS[name](), folder / f"{name}.marz")
        np.save(folder / f"{name}.npy", model(X).detach().numpy())


def faults_of(path):
    expected = path.with_suffix(".npy")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", modelarchive.ArchiveWarning)
        model = modelarchive.load(path, trust=True, check=not expected.exists())
        faults = [str(w.message) for w in caught if w.category is modelarchive.ArchiveWarning]
    if expected.exists():
        modelarchive.save(model, again := io.BytesIO())
        copy = modelarchive.load(io.BytesIO(again.getvalue()), trust=True)
        outputs = [each(X).tolist() for each in (model, copy)]
        faults += [f"gives {each}" for each in outputs if each != np.load(expected).tolist()]
    return faults


def replay(folder):
    faults = {}
    for path in folder.glob("*.marz"):
        try:
            faults[path.stem] = faults_of(path)
        except Exception as error:
            faults[path.stem] = [f"{type(error).__name__}: {error}"]
    print(json.dumps(faults))


if __name__ == "__main__":
    {"save": save, "replay": replay}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
