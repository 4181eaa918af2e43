"""A hook finds its target by meaning, and changes nothing else."""

import pytest
import torch

import modelarchive
from modelarchive.testing import assert_migrates, migrate_source

pytestmark = pytest.mark.usefixtures("acme_2_hooks")
X = torch.tensor([[1.0, 2.0], [3.0, 4.0]])


def migrated(text):
    return migrate_source(text, saved_with="acme==1.0")


@pytest.mark.parametrize(
    ("head", "call"),
    [
        ("import acme", "acme.scale(x, 3)"),
        ("import acme", "acme.scale(x, k=3)"),
        ("import acme as a", "a.scale(x, 3)"),
        ("import acme.maths", "acme.maths.scale(x, 3)"),
        ("import acme.maths as m", "m.scale(x, 3)"),
        ("from acme import maths", "maths.scale(x, 3)"),
        ("from acme import scale", "scale(x, 3)"),
        ("from acme import scale as s, clip", "s(x, 3)"),
        ("from acme import (\n    clip,\n    scale,\n)", "scale(x, 3)"),
        ("from acme import *", "scale(x, 3)"),
        ("import acme\ns = acme.scale", "s(x, 3)"),
        ("import acme", "getattr(acme, 'scale')(x, 3)"),
        ("import acme", "acme.scale(acme.scale(x, 1.5))"),
        ("import acme", "[acme.scale(row, 3) for row in [x]][0]"),
        ("import acme", "(lambda k=acme.scale(1, 3): x * k)()"),
        ("import acme", "next(map(acme.scale, [x], [3]))"),
        ("import acme\nfrom functools import partial", "partial(acme.scale, k=3)(x)"),
        ("import acme\nTABLE = {'a': acme.scale}", "TABLE['a'](x, k=3)"),
        ("import importlib", "importlib.import_module('acme').scale(x, 3)"),
        ("import acme", "x.doubled() + x"),
        ("import torch", "torch.Tensor.doubled(x) + x"),
        ("import acme", "acme.pool(x.expand(3, 2, 2), axis=0)"),
        ("import acme", "acme.pool(*[x.expand(3, 2, 2)])"),
        ("import acme", "acme.clip(x) * x * 3"),
    ],
)
def test_every_spelling_is_reached(head, call):
    text = f"{head}\n\n\ndef f(x):\n    return {call}\n"
    result = assert_migrates(text, saved_with="acme==1.0", inputs=[X], outputs=X * 3)
    assert not result.report.warnings


@pytest.mark.parametrize(
    "text",
    [
        "def scale(x, k): return x\ny = scale(1, 2)\n",
        "import acme\ndef f(acme): return acme.scale(1)\n",
        "import acme\ndef f(x):\n    acme = x\n    return acme.scale(1)\n",
        "from acme import *\ndef scale(x): return x\ny = scale(1)\n",
        "import acme\ntext = 'acme.scale(x)'  # acme.scale(x)\n",
        "class A:\n    def doubled(self): return 1\n    def f(self): return self.doubled()\n",
        "import acme\ndef f(x): return acme.clip(x, high=2)\n",
    ],
)
def test_what_is_not_the_target_stays(text):
    assert migrated(text).source == text


def test_a_newer_file_stays():
    text = "import acme\ny = acme.clip(1)\n"
    assert migrate_source(text, saved_with="acme==2.0").source == text


def test_untouched_bytes_and_comments_stay():
    text = (
        "import acme\r\nx  =  1 ;y=2\t# é\r\nz = acme.scale(\r\n    x,  # input\r\n    3,\r\n)\r\n"
    )
    assert migrated(text).source == text.replace("scale", "rescale").replace("3", "factor=3")


def test_a_method_is_rewritten_only_for_tensors():
    class Other:
        def doubled(self):
            return "its own"

    f = migrated("def f(x):\n    return x.doubled()\n").load().f
    assert f(Other()) == "its own"
    assert torch.equal(f(X), X * 2)
    assert torch.equal(torch.fx.symbolic_trace(f)(X), X * 2)
    assert not hasattr(torch.Tensor, "doubled")


def test_arguments_are_evaluated_in_their_old_order():
    @modelarchive.register_functional_loader("acme.minus", saved_with="acme<2")
    def _(call):
        call.target, call.args = "operator.sub", call.args[::-1]

    text = "import acme\ndef f(xs): return acme.minus(xs.pop(), xs.pop())\n"
    assert migrated(text).load().f([10, 1]) == 9


def test_bind_names_the_arguments_however_they_are_spelled():
    seen = []
    modelarchive.register_functional_loader("acme.mix")(
        lambda call: seen.append(call.bind("a", "b", c=3))
    )
    migrated("import acme\nacme.mix(1, 2)\nacme.mix(b=2, a=1, c=3)\n")
    assert seen == [{"a": 1, "b": 2, "c": 3}] * 2


def test_starred_arguments_are_reported():
    report = migrated("import acme\ndef f(a): return acme.clip(*a)\n").report
    assert any("model.py:2" in each and "*args" in each for each in report.warnings)


def test_a_rewrite_is_held_against_todays_signature():
    @modelarchive.register_functional_loader("acme.stretch", saved_with="acme<2")
    def _(call):
        call.target = "acme.rescale"

    with pytest.raises(modelarchive.MigrationError, match=r"model.py:2.*does not take"):
        migrated("import acme\ndef f(x): return acme.stretch(x, 2)\n")


def test_a_hook_that_raises_is_named_with_its_place():
    modelarchive.register_functional_loader("acme.bad", id="mine")(lambda call: 1 / 0)
    with pytest.raises(modelarchive.MigrationError, match=r"model.py:3.*ZeroDivision.*mine") as e:
        migrated("import acme\n\nacme.bad()\n")
    assert "Repair the hook" in e.value.remedy
    assert "refused" not in e.value.remedy


def test_a_hook_can_warn_or_refuse():
    modelarchive.register_functional_loader("acme.reduce")(lambda call: call.warn("It drifted."))
    modelarchive.register_functional_loader("acme.lost")(lambda call: call.refuse("No way."))
    assert "It drifted." in migrated("import acme\nacme.reduce(1)\n").report.warnings[0]
    with pytest.raises(modelarchive.MigrationError, match="No way"):
        migrated("import acme\nacme.lost()\n")


@pytest.mark.parametrize("kind", ["call", "import"])
def test_a_refusal_is_not_called_a_fault(kind):
    if kind == "call":
        modelarchive.register_functional_loader("acme.lost")(lambda call: call.refuse("No way."))
    else:
        modelarchive.import_hook(lambda meta: meta.refuse("No way."), per="module")
    with pytest.raises(modelarchive.MigrationError, match="No way") as e:
        migrated("import acme\nacme.lost()\n")
    assert "Follow its advice" in e.value.remedy
    assert "Repair" not in e.value.remedy


def test_an_operator_is_a_target():
    @modelarchive.register_functional_loader("operator.truediv", when=(int, int))
    def _(call):
        call.target = "operator.floordiv"

    f = migrated("def f(a, b): return a / b, 7 / 2\n").load().f
    assert (f(7, 2), f(7.0, 2)) == ((3, 3), (3.5, 3))


def test_an_adapter_works_as_a_value_and_under_stars():
    @modelarchive.adapter("acme.shift", saved_with="acme<2")
    def shift(x, by=1):
        return x + by

    result = migrated("import acme\ng = [acme.shift]\ndef f(*a): return acme.shift(*a) + g[0](0)\n")
    assert result.load().f(1, 2) == 4
    assert "def shift(x, by=1):" in "".join(result.sources.values())


def test_a_later_hook_migrates_an_adapter():
    @modelarchive.adapter("acme.triple", saved_with="acme<1.5")
    def triple(x):
        import acme

        return acme.scale(x, 3)

    assert migrated("import acme\ndef f(x): return acme.triple(x)\n").load().f(2) == 6


@pytest.mark.parametrize(
    "head",
    ["import acme.old.nn as m", "from acme.old import nn as m", "import acme.old\nm = acme.old.nn"],
)
def test_a_renamed_module_takes_its_members_along(head):
    modelarchive.rename("acme.old.nn", "acme.maths", saved_with="acme<2")
    assert migrated(f"{head}\ndef f(x): return m.rescale(x, factor=2)\n").load().f(2) == 4


def test_what_is_left_of_a_dropped_import_is_reported():
    modelarchive.rename("lost.known", "math.sqrt")
    result = migrated("import lost\ndef f(x): return lost.known(x)\ndef g(): lost.other()\n")
    assert result.load().f(4) == 2
    assert any("model.py:3: lost" in warning for warning in result.report.warnings)


def test_a_name_with_no_hook_gets_a_warning_and_a_hook_to_paste():
    text = "import acme\ndef f(x): return acme.gather(x)\n"
    report = migrated(text).report
    assert "model.py:2: acme.gather is gone" in report.warnings[0]
    exec(report.suggestions[0].replace("its.new.name", "acme.reduce"), {"__name__": "pasted"})
    assert torch.equal(migrated(text).load().f(X), X.sum(0))


def test_constructor_calls_and_subclasses_follow_a_module_hook():
    text = """
        import acme

        class Mine(acme.Gate):
            def __init__(self):
                super().__init__(t=2)

        def f():
            return acme.Gate(t=3).level, Mine().level, isinstance(Mine(), acme.Gate)
    """
    assert migrated(text).load().f() == (3, 2, True)
