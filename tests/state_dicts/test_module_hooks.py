"""Module hooks convert a state dict under `build=`, by the release that wrote the weights."""

from collections import OrderedDict

import pytest
import torch
from torch import nn

import modelarchive
from modelarchive import register_module_loader
from modelarchive.testing import scoped_hooks
from support.hooks import ACME_1, ACME_2, installed, register_acme_2, write_distribution
from support.state_dicts import built, model_of, undated

X = torch.tensor([[1.0, -2.0], [0.5, 3.0]])
WIDE = torch.tensor([[1.0, 2.0, 3.0], [-4.0, 5.0, 6.0]])
SQUARE = torch.tensor([[1.0, 2.0], [-3.0, 4.0]])
#: Release 1 computed `x @ weight`.
DENSE = """
    import torch

    class Dense(torch.nn.Module):
        _version = 2

        def __init__(self, outputs=2, scale=1.0):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(outputs, 2))
            self.scale, self.layout, self.outputs = scale, "oi", outputs

        def forward(self, x):
            return x @ self.weight.t() * self.scale

    class Versioned(Dense):
        def _load_from_state_dict(self, state, prefix, metadata, *args):
            if metadata.get("version", 1) < 2:
                state[prefix + "weight"] = state[prefix + "weight"].t()
            super()._load_from_state_dict(state, prefix, metadata, *args)

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.dense = Dense()

        def forward(self, x):
            return self.dense(x)
"""


@pytest.fixture(autouse=True)
def _own_hooks():
    with scoped_hooks():
        yield


def net(expression):
    return {"net.py": f"import acme\nfrom torch import nn\ndef make():\n    return {expression}\n"}


@pytest.fixture
def build(tmp_path):
    def build(state, expression="acme.Dense()", **options):
        options = {"saved_with": "acme==1.0", **options}
        files = net(expression) if isinstance(expression, str) else expression
        return built(tmp_path, state, "net:make()", files, **options)

    with installed(tmp_path, "2.0", {"acme/__init__.py": DENSE}):
        yield build


def on_dense(hook, saved_with="acme<2"):
    register_module_loader("acme.Dense", saved_with=saved_with)(hook)


def transpose(module):
    module.tensors["weight"] = module.tensors["weight"].t()


def gives(report, expected):
    return torch.equal(model_of(report)(X), expected)


RENAMED = """
    import acme
    from torch import nn

    class Sharp(acme.{0}):
        def forward(self, x):
            return super().forward(x) ** 2

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.gate, self.sharp = acme.{0}({1}=0.25), Sharp()
            self.sharp.{2} = self.gate.{2}

        def forward(self, x):
            return self.gate(x) + self.sharp(x)
"""


@pytest.mark.parametrize("is_ported", [False, True])
def test_a_hook_renames_the_class_an_attribute_and_a_tied_weight(tmp_path, is_ported):
    names = ("Threshold", "level", "weight") if is_ported else ("Gate", "t", "w")
    text = RENAMED.format(*names).replace("self.sharp.w = self.gate.w\n", "\n")
    state = {"module.gate.w": WIDE, "module.sharp.w": WIDE}
    with installed(tmp_path, "1.0", ACME_1) as load:
        gate, sharp = load("acme").Gate(t=0.25), load("acme").Gate()
        gate.w.data = sharp.w.data = WIDE
        expected = gate(X) + sharp(X) ** 2
    with installed(tmp_path, "2.0", ACME_2):
        register_acme_2()
        report = built(
            tmp_path,
            {"critic": {"a": WIDE, "b": WIDE, "c": WIDE}, "policy": state},
            "net:Net",
            {"net.py": text},
            saved_with="acme==1.0",
            source_for="acme==2.0" if is_ported else None,
        )
        model = model_of(report)
    assert torch.equal(model(X), expected)
    assert (model.sharp.weight is model.gate.weight) == is_ported
    assert not report.warnings
    assert [c.description for c in report.changes if c.file == "gate"] == ["set weight; removed w"]


def in_place(module):
    module.tensors["weight"].t_()


def by_registry(module):
    parameters = module.state["_parameters"]
    parameters["weight"] = parameters.pop("weight").t()


def by_a_stable_attribute(module):
    old = module.tensors["weight"].flatten()
    module.tensors["weight"] = old.view(-1, module.state.get("outputs", 1)).t()


def unless_it_has_the_new_attribute(module):
    if "layout" not in module.state:
        transpose(module)
        module.state["layout"] = "oi"


def if_it_has_the_old_attribute(module):
    if "gain" in module.state:
        transpose(module)
        module.state["scale"] = module.state.pop("gain")


def with_attributes_from_lost_ones(module):
    transpose(module)
    module.state["scale"] = float(module.state.pop("gain"))
    module.state["outputs"] = 5 if module.state.pop("wide") else 4


@pytest.mark.parametrize("source_for", [None, "acme==2.0"])
@pytest.mark.parametrize(
    "hook",
    [
        with_attributes_from_lost_ones,
        transpose,
        in_place,
        by_registry,
        by_a_stable_attribute,
        unless_it_has_the_new_attribute,
        if_it_has_the_old_attribute,
    ],
)
def test_a_square_weight_is_transposed_once(build, hook, source_for):
    on_dense(hook)
    report = build({"weight": SQUARE}, "acme.Dense(scale=3.0)", source_for=source_for)
    assert gives(report, X @ SQUARE * 3)
    assert "outputs" not in report.changes[-1].description
    assert not report.warnings


def test_weights_of_the_new_release_are_left_alone(build):
    on_dense(transpose)
    report = build({"weight": SQUARE}, saved_with="acme==2.0", source_for="acme==1.0")
    assert gives(report, X @ SQUARE.t())
    assert not report.warnings


def test_hooks_run_oldest_first(build):
    on_dense(transpose)
    on_dense(lambda module: module.tensors.update(weight=module.tensors.pop("w")), "acme<1.5")
    assert gives(build({"w": WIDE}, "acme.Dense(3)"), X @ WIDE)
    report = build({"weight": WIDE}, "acme.Dense(3)")
    assert gives(report, X @ WIDE)
    assert "fit without the hook" in report.warnings[0]


def test_a_tensor_is_added_and_another_becomes_an_attribute(build):
    def hook(module):
        module.state["scale"] = float(module.tensors.pop("gain"))
        module.tensors["weight"] = torch.eye(2)

    on_dense(hook)
    assert gives(build({"gain": torch.tensor(7.0)}, source_for="acme==2.0"), X * 7)


def test_a_parent_renames_its_child_whose_own_hook_follows(build):
    @register_module_loader("acme.Block", saved_with="acme<2")
    def _(module):
        module.state["_modules"]["dense"] = module.state["_modules"].pop("fc")

    on_dense(transpose)
    report = build({"fc.weight": SQUARE}, "acme.Block()")
    assert gives(report, X @ SQUARE)
    assert not report.warnings


def test_a_layer_that_converts_by_version_does_not_do_so_again(build):
    state = OrderedDict(weight=SQUARE)
    state._metadata = {"": {"version": 1}}
    assert gives(build(state, "acme.Versioned()"), X @ SQUARE)
    on_dense(transpose)
    assert gives(build(state, "acme.Versioned()"), X @ SQUARE)


@pytest.mark.parametrize("saved_with", ["acme==1.0", None])
@pytest.mark.parametrize("is_old", [True, False])
def test_a_layer_whose_shape_shows_its_form_decides_for_a_square_one(build, saved_with, is_old):
    on_dense(transpose)
    state = {"0.weight": SQUARE, "1.weight": WIDE}
    state = {key: value if is_old else value.t() for key, value in state.items()}
    report = build(state, "nn.Sequential(acme.Dense(), acme.Dense(3))", saved_with=saved_with)
    assert gives(report, X @ SQUARE @ WIDE)
    about_hooks = [
        warning for warning in report.warnings if "Dense" in warning or "hook" in warning
    ]
    assert len(about_hooks) == (bool(saved_with) and not is_old)


def test_an_unknown_release_that_matters_is_a_warning(build):
    on_dense(transpose)
    report = build({"weight": SQUARE}, saved_with=None)
    assert gives(report, X @ SQUARE)
    assert any("acme.Dense changed in acme 2" in warning for warning in report.warnings)


def by_an_old_value(module):
    if module.state["layout"] == "io":
        transpose(module)
        module.state["layout"] = "oi"


def by_a_lost_flag(module):
    if module.state.pop("transposed"):
        transpose(module)


def by_a_lost_number(module):
    module.tensors["weight"].mul_(module.state.pop("gain"))


def by_a_converted_number(module):
    module.tensors["weight"] = module.tensors["weight"] * float(module.state.pop("gain"))


def in_other_units(module):
    module.state["scale"] *= 10


def only_for_instances(module):
    if module.is_instance:
        module.target = "acme.Versioned"
        transpose(module)


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (by_an_old_value, "depends on the old value of layout"),
        (by_a_lost_flag, "depends on the old value of transposed"),
        (by_a_lost_number, "needs the old value of gain"),
        (by_a_converted_number, "depends on the old value of gain"),
        (in_other_units, "changes scale in a saved layer"),
        (only_for_instances, "makes it a acme.Versioned"),
    ],
)
def test_what_a_state_dict_cannot_settle_is_a_warning_on_every_load(build, hook, message):
    on_dense(hook)
    report = build({"weight": SQUARE})
    assert any(message in warning for warning in report.warnings)
    with pytest.warns(modelarchive.ArchiveWarning) as caught:
        modelarchive.load(report.path, trust=True)
    assert any(message in str(warning.message) for warning in caught)


def test_an_old_default_is_set_unless_the_source_is_ported(build):
    on_dense(lambda module: module.state.setdefault("scale", 2.0))
    report = build({"weight": SQUARE})
    assert gives(report, X @ SQUARE.t() * 2)
    assert not report.warnings
    assert gives(build({"weight": SQUARE}, "acme.Dense(scale=3.0)"), X @ SQUARE.t() * 3)
    report = build({"weight": SQUARE}, source_for="acme==2.0")
    assert gives(report, X @ SQUARE.t())
    assert "gives it scale=1.0" in report.warnings[0]


def test_a_refusal_stops_the_migration(build):
    on_dense(lambda module: module.is_instance and module.refuse("retrain it"))
    with pytest.raises(modelarchive.MigrationError, match="retrain it"):
        build({"weight": SQUARE})


def test_tied_weights_that_come_to_differ(build):
    files = net("tied(nn.Sequential(acme.Dense(), nn.Linear(2, 2, bias=False)))")
    files["net.py"] += "def tied(net):\n    net[1].weight = net[0].weight\n    return net\n"
    [warning] = build(
        {"0.weight": SQUARE, "1.weight": -SQUARE}, files, saved_with="acme==2.0"
    ).warnings
    assert "0.weight and 1.weight are one tensor in the model" in warning
    on_dense(transpose)
    report = build({"0.weight": SQUARE, "1.weight": SQUARE}, files)
    assert gives(report, X @ SQUARE @ SQUARE.t())
    assert report.warnings == [
        "0.weight and 1.weight were one tensor, and a hook has made them separate."
    ]


def test_a_class_that_became_one_of_torchs(build):
    @register_module_loader("acme.Affine", saved_with="acme<2")
    def _(module):
        module.target = "torch.nn.Linear"
        transpose(module)

    old, new = "acme.Affine(2, 2, False)", "nn.Linear(2, 2, False)"
    for expression, expected in [(old, X @ SQUARE), (new, X @ SQUARE.t())]:
        report = build({"weight": SQUARE}, expression)
        assert gives(report, expected)
        assert not report.warnings
    state = {"0.weight": SQUARE, "1.weight": WIDE}
    report = build(state, f"nn.Sequential({new}, acme.Affine(2, 3, False))")
    assert gives(report, X @ SQUARE.t() @ WIDE)
    [warning] = report.warnings
    assert warning.startswith("0: The file does not say whether this was a acme.Affine")


@pytest.mark.parametrize(("release", "expected"), [("2.0", X @ SQUARE), ("1.5", X @ SQUARE.t())])
def test_a_carried_library_gets_the_hooks_up_to_its_release(tmp_path, release, expected):
    write_distribution(tmp_path / "repo", "acme", release, {"acme/__init__.py": DENSE})
    on_dense(transpose)
    options = {"saved_with": "acme==1.0", "source_for": f"acme=={release}"}
    report = built(tmp_path, {"weight": SQUARE}, "net:make", net("acme.Dense()"), **options)
    assert gives(report, expected)


def test_a_class_of_the_source_itself(tmp_path):
    register_module_loader("net.Dense")(transpose)
    report = built(tmp_path, {"weight": SQUARE}, "net:Dense", {"net.py": DENSE})
    assert gives(report, X @ SQUARE)
    assert not report.warnings
    register_module_loader("net.Dense", revision=2, replace=True)(transpose)
    again = modelarchive.migrate(report.path)
    assert gives(again, X @ SQUARE)
    assert "Migrate the original file again" in again.warnings[0]


IMAGES = torch.arange(100.0).reshape(2, 2, 5, 5).sin() * 3 + 1
STATS = {"0.running_mean": torch.tensor([4.0, -1.0]), "0.running_var": torch.tensor([0.5, 9.0])}


def normalised(tmp_path, layer, state=STATS, **options):
    text = f"from functools import partial\nfrom torch import nn\nnet = nn.Sequential({layer}(2))"
    report = built(tmp_path, undated(state), "net:net", {"net.py": text}, **options)
    return model_of(report)(IMAGES), report.warnings


@pytest.mark.parametrize("source_for", [None, "torch==1.0"])
@pytest.mark.parametrize(
    "layer",
    [
        "nn.InstanceNorm2d",
        "partial(nn.InstanceNorm2d, track_running_stats=True)",
        "(lambda n: nn.InstanceNorm2d(n, track_running_stats=True))",
    ],
)
def test_instance_norm_of_torch_0_3_ignores_its_statistics(tmp_path, layer, source_for):
    outputs, warnings = normalised(
        tmp_path, layer, saved_with="torch==0.3.1", source_for=source_for
    )
    assert torch.equal(outputs, nn.functional.instance_norm(IMAGES))
    assert not warnings


@pytest.mark.parametrize(
    ("saved_with", "more"),
    [
        ("torch==0.4.0", {}),
        ("torch==0.1.12", {}),
        ("torch==0.3.1", {"0.num_batches_tracked": X[0, 0]}),
    ],
)
def test_instance_norm_that_used_its_statistics_still_does(tmp_path, saved_with, more):
    layer = "partial(nn.InstanceNorm2d, track_running_stats=True)"
    outputs, _ = normalised(
        tmp_path, layer, STATS | more, saved_with=saved_with, source_for="torch==1.0"
    )
    assert torch.equal(outputs, nn.functional.batch_norm(IMAGES, *STATS.values()))


def test_instance_norm_of_an_unknown_release(tmp_path):
    """Its statistics show that it is old, unless the source has a use for them."""
    outputs, _ = normalised(tmp_path, "nn.InstanceNorm2d")
    assert torch.equal(outputs, nn.functional.instance_norm(IMAGES))
    layer = "partial(nn.InstanceNorm2d, track_running_stats=True)"
    outputs, [warning] = normalised(tmp_path, layer)
    assert torch.equal(outputs, nn.functional.batch_norm(IMAGES, *STATS.values()))
    assert "InstanceNorm2d changed in torch 0.4" in warning
    assert not normalised(tmp_path, layer, STATS | {"0.num_batches_tracked": X[0, 0]})[1]


def test_a_batch_norm_that_stopped_tracking_uses_each_batch(tmp_path):
    text = "from torch import nn\nnet = nn.Sequential(nn.BatchNorm2d(2, affine=False))\n"
    text += "net[0].track_running_stats = False"
    state = STATS | {"0.num_batches_tracked": torch.tensor(5)}
    report = built(tmp_path, undated(state), "net:net", {"net.py": text}, saved_with="torch==1.4")
    expected = nn.functional.batch_norm(IMAGES, None, None, training=True)
    assert torch.equal(model_of(report)(IMAGES), expected)


def test_a_port_that_lost_an_old_default_is_a_warning(tmp_path):
    text = "from torch import nn\nnet = nn.Sequential(nn.PReLU(), nn.Upsample(9, mode='bilinear'))"
    options = {"saved_with": "torch==0.3.1", "source_for": "torch==2.1"}
    [warning] = built(
        tmp_path, undated({"0.weight": X[0, :1]}), "net:net", {"net.py": text}, **options
    ).warnings
    assert warning.startswith("1: The source gives it align_corners=None")
