"""An operand's type comes from the saved object, or from a test at run time."""

import pytest
import torch

from modelarchive.releases import Release
from support.capture import X, as_if_saved_with, net, save_from_repo

INIT = (
    "self.rate = 0.5; self.fc = nn.Linear(4, 4); "
    "self.head = nn.Sequential(nn.Linear(4, 4), nn.ReLU()); "
    "self.register_buffer('b', torch.ones(4))"
)


def migrated(tmp_path, forward, init=INIT, top="import math"):
    saved = save_from_repo(tmp_path, {"net.py": net(forward, top, init)})
    return as_if_saved_with(saved, Release("1.1.0"))


@pytest.mark.parametrize(
    "forward",
    [
        "return self.fc(x) * self.rate + x",
        "h = torch.relu(self.fc(x)); h += x; return self.head(h) / math.sqrt(h.size(0))",
        "return self.fc(x).clamp(min=1e-6)",
        "return x / self.b",
    ],
)
def test_what_the_saved_object_rules_out_is_left_alone(tmp_path, forward):
    saved = migrated(tmp_path, forward)
    assert forward in saved.sources["net"]
    saved.assert_comes_back()


@pytest.mark.parametrize(
    ("init", "top"),
    [
        ("self.k = 2.0; tune(self)", "def tune(model): vars(model)['k'] = 2"),
        ("self.k = torch.tensor(2)", ""),
        ("self.k = nn.Parameter(torch.ones(1)); Net.reset(self)", ""),
    ],
)
def test_the_constructor_is_not_believed(tmp_path, init, top):
    forward = "return (x * 3).long() / self.k\n    def reset(self): del self.k; self.k = 2"
    forward = forward if "reset" in init else forward.partition("\n")[0]
    outputs = migrated(tmp_path, forward, init, top).load()(X)
    assert (outputs.tolist(), outputs.dtype) == ([-1, 0, 1, 3], torch.int64)


def test_an_attribute_that_a_method_sets_may_be_anything(tmp_path):
    forward = "return x.long() / self.b\n    def use(self, b): self.b = b"
    model = migrated(tmp_path, forward).load()
    model.use(torch.full((4,), 2))
    assert model(X * 3).tolist() == [-1, 0, 1, 3]


def test_a_long_chain_of_assignments(tmp_path):
    forward = "h = self.fc(x)\n" + "        h = h / 1\n" * 600 + "        return h"
    assert forward in migrated(tmp_path, forward).sources["net"]
