"""A method that was replaced on an instance is pickled by its name alone."""

import textwrap
import warnings

import pytest
import torch

import modelarchive
from support.repos import repo, write_files

X = torch.tensor([[1.0, -2.0], [-0.5, 3.0]])
NET = """
import functools
import types
import torch
from torch import nn

class Base(nn.Module):
    def forward(self, x):
        return x + 100

class Net(Base):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(2, 2)
        self.set_up()

    def set_up(self):
        pass

    def forward(self, x):
        return self.fc(x)

    def relu6(self, x):
        return self.fc(x).clamp(0, 6)
"""


@pytest.fixture
def migrate(tmp_path):
    """Saves what `make` returns. Gives the report, the loaded model and the old outputs."""

    def migrate(code, others=None, module="zoo", later=None, **options):
        files = {"zoo.py": NET + textwrap.dedent(code), **(others or {})}
        with repo(tmp_path / "then", files) as load:
            model = load(module).make()
            expected = model(X)
            torch.save(model, tmp_path / "old.pt")
        source = write_files(tmp_path / "repo", files | (later or {}))
        report = modelarchive.migrate(tmp_path / "old.pt", source=source, **options)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", modelarchive.ArchiveWarning)
            return report, modelarchive.load(report.path, trust=True), expected

    return migrate


RECOVERED = {
    "nested": """
        def make():
            def forward(self, x, k=2):
                return self.fc(torch.relu(x)) * k
            model = Net()
            model.forward = types.MethodType(forward, model)
            return model
    """,
    "descriptor, on a submodule": """
        def doubled(self, x):
            return 2 * nn.functional.linear(x, self.weight)
        def make():
            model = nn.Sequential(Net(), Net())
            for net in model:
                bound = doubled.__get__(net.fc, nn.Linear)
                setattr(net.fc, "forward", bound)
            return model
    """,
    "lambda": """
        def make():
            model = Net()
            model.forward = types.MethodType(lambda self, x: -self.fc(x), model)
            return model
    """,
    "closure": """
        def patch(model):
            import math
            scale, old = 3, model.forward
            def helper(x):
                return model.fc(x) * math.pi
            @torch.no_grad()
            def forward(self, x):
                return old(x) * scale + helper(x)
            model.forward = types.MethodType(forward, model)
            return model
        def make():
            return patch(Net())
    """,
    "wraps": """
        def make():
            model = Net()
            old = model.forward
            @functools.wraps(model.forward)
            def shifted(self, x):
                return old(x) + 1
            model.forward = types.MethodType(shifted, model)
            return model
    """,
    "made by a function": """
        def scaling(k):
            def forward(self, x):
                return self.fc(x) * k
            return forward
        def make():
            model = Net()
            model.forward = types.MethodType(scaling(5), model)
            return model
    """,
    "passed to a helper": """
        def bind(model, function):
            setattr(model, function.__name__, types.MethodType(function, model))
            return model
        def forward(self, x):
            return self.fc(x).exp()
        def make():
            return bind(Net(), forward)
    """,
    "passed to a helper, and named as one of the class's": """
        def bind(model, function):
            model.forward = types.MethodType(function, model)
            return model
        def relu6(self, x):
            return self.fc(x).exp()
        def make():
            return bind(Net(), relu6)
    """,
    "another class's": """
        def make():
            model = Net()
            model.forward = types.MethodType(Base.forward, model)
            return model
    """,
    "inherited": """
        class make(Net):
            def set_up(self):
                self.plain = super().forward
            def forward(self, x):
                return self.plain(x) + 1
    """,
    "a script's globals": """
        model = Net()
        old = model.forward
        def forward(self, x):
            '''Adds
        the bias again.'''
            return old(x) + model.fc.bias
        model.forward = types.MethodType(forward, model)
        def make():
            return model
    """,
    "told apart by the class": """
        def other():
            def forward(self, x):
                return x
            model = Base()
            model.forward = types.MethodType(forward, model)
        def make():
            def forward(self, x):
                return x * 2
            model = Net()
            model.forward = types.MethodType(forward, model)
            return model
    """,
    "told apart by what they read": """
        def for_convolutions(model):
            def forward(self, x):
                return self.conv(x)
            model.forward = types.MethodType(forward, model)
        def for_dense(model):
            def forward(self, x):
                return self.fc(x) * 2
            model.forward = types.MethodType(forward, model)
            return model
        def make():
            return for_dense(Net())
    """,
    "told apart by the order of children": """
        def early(model):
            model.act = nn.ReLU()
            model.last = model.fc
            def forward(self, x):
                return self.last(self.act(x))
            model.forward = types.MethodType(forward, model)
        def late(model):
            model.last = model.fc
            model.act = nn.ReLU()
            def forward(self, x):
                return self.act(self.last(x))
            model.forward = types.MethodType(forward, model)
            return model
        def make():
            return late(Net())
    """,
    "told apart by what else they replace": """
        def plain(model):
            model.last = model.fc
            def forward(self, x):
                return self.last(x)
            model.forward = types.MethodType(forward, model)
        def in_parts(model):
            model.last = model.fc
            del model.fc
            def logits(self, x):
                return self.last(x) * 2
            def forward(self, x):
                return self.logits(x) + 1
            model.logits = types.MethodType(logits, model)
            model.forward = types.MethodType(forward, model)
            return model
        def make():
            return in_parts(Net())
    """,
    "an ordinary attribute": """
        class make(Net):
            def set_up(self):
                self.act = self.relu6
            def forward(self, x):
                return self.act(x)
    """,
    "another of its own": """
        class make(Net):
            def set_up(self):
                self.forward = self.relu6
    """,
    "itself": """
        class make(Net):
            def set_up(self, fused=False):
                self.forward = self.relu6 if fused else self.forward
    """,
    "a private method": """
        class make(Net):
            def set_up(self):
                self.forward = self.__twice
            def __twice(self, x):
                return self.fc(x) * 2
    """,
    "a decorated method": """
        def negated(function):
            def wrapper(self, x):
                return -function(self, x)
            return wrapper
        class make(Net):
            def set_up(self):
                self.forward = self.negative
            @negated
            def negative(self, x):
                return self.fc(x)
    """,
    "taken before it was hidden": """
        class make(nn.Module):
            def __init__(self):
                super().__init__()
                self.net = Net()
                self.plain = self.net.forward
                self.net.forward = self.net.relu6
            def forward(self, x):
                return self.plain(x) + 10 * self.net(x)
    """,
}


@pytest.mark.parametrize("code", RECOVERED.values(), ids=RECOVERED)
def test_the_old_outputs_come_back(migrate, code):
    report, model, expected = migrate(code)
    assert torch.equal(model(X), expected)
    assert not report.warnings


def test_a_recovered_method_is_migrated_and_can_be_saved_again(migrate, tmp_path):
    code = RECOVERED["nested"].replace("self.fc(torch.relu(x)) * k", "x.long() / k")
    report, model, _ = migrate(code, saved_with="torch==1.4")
    assert any("Recovered the method forward from zoo.py:" in note for note in report.notes)
    modelarchive.save(model, tmp_path / "again.marz")
    again = modelarchive.load(tmp_path / "again.marz", trust=True)
    assert again(X).tolist() == model(X).tolist() == [[0, -1], [0, 1]]


def test_a_script_that_the_file_does_not_name_is_not_run(migrate):
    script = textwrap.dedent("""
        import types
        import zoo
        GAIN = 4
        def forward(self, x):
            return self.fc(x) * GAIN
        def make():
            model = zoo.Net()
            model.forward = types.MethodType(forward, model)
            return model
    """)
    training = "def main():\n    make()(None).backward()\nmain()\n"
    later = {"train.py": script + training}
    report, model, expected = migrate("", {"train.py": script}, "train", later)
    assert torch.equal(model(X), expected)
    assert not report.warnings


def test_python_2_source(migrate):
    old = """
    import new
    def make():
        def forward(self, x):
            print "called", 1
            return self.fc(x) * (7 / 2)
        model = Net()
        model.forward = new.instancemethod(forward, model, Net)
        return model
    """
    code = RECOVERED["nested"].replace("self.fc(torch.relu(x)) * k", "self.fc(x) * 3")
    _, model, expected = migrate(code, later={"zoo.py": NET + textwrap.dedent(old)})
    assert torch.equal(model(X), expected)


LOST = {
    "uses the variable k": """
        def patch(model, k):
            def forward(self, x):
                return self.fc(x) * k
            model.forward = types.MethodType(forward, model)
        def make():
            model = nn.Sequential(Net())
            patch(model[0], 3)
            return model
    """,
    "uses the variable net": """
        def make():
            model = nn.Sequential(Net())
            for net in model:
                def forward(self, x):
                    return net.fc(x) * 2
                net.forward = types.MethodType(forward, net)
            return model
    """,
    "uses the variable fc": """
        net = Net()
        fc = net.fc
        def forward(self, x):
            return fc(x) * 2
        net.forward = types.MethodType(forward, net)
        def make():
            return nn.Sequential(net)
    """,
    "may be from any of zoo.py:29, zoo.py:33": """
        def double(model):
            def forward(self, x):
                return self.fc(x) * 2
            model.forward = types.MethodType(forward, model)
        def triple(model):
            def forward(self, x):
                return self.fc(x) * 3
            model.forward = types.MethodType(forward, model)
        def make():
            model = nn.Sequential(Net())
            triple(model[0])
            return model
    """,
    "may be from any of": """
        def make():
            def forward(self, x):
                return x
            net = Net()
            old = net.forward
            net.forward = types.MethodType(forward, net)
            net.forward = old
            return nn.Sequential(net)
    """,
}


@pytest.mark.parametrize(("reason", "code"), LOST.items(), ids=LOST)
def test_what_is_not_certain_is_a_warning_on_every_load(migrate, reason, code):
    report, model, _ = migrate(code)
    [warning] = report.warnings
    assert warning.startswith("The method 0.forward was set on the instance")
    assert reason in warning
    assert torch.equal(model(X), model[0].fc(X))
    with pytest.warns(modelarchive.ArchiveWarning, match=r"0\.forward"):
        modelarchive.load(report.path, trust=True)


def test_a_method_that_neither_the_class_nor_the_source_has_is_left_out(migrate):
    report, model, _ = migrate(RECOVERED["descriptor, on a submodule"], later={"zoo.py": NET})
    [warning] = report.warnings
    assert "The method 0.fc.forward, 1.fc.forward was set" in warning
    assert "no such function, so it is left out" in warning
    assert "forward" not in vars(model[0].fc)
