"""An edit needs evidence where it has a cost: it rules out a carried library's installed release,
and brings a warning if the Python is a guess."""

import io
import sys
import warnings

import pytest

import modelarchive
from modelarchive.container import write_archive
from modelarchive.releases import Release
from support.capture import X, net, save_from_repo
from support.libraries import layer, library, save_gain

pytestmark = pytest.mark.skipif(sys.version_info < (3, 11), reason="nothing has changed yet")

TOP = """
import enum, random
class Act(str, enum.Enum):
    RELU = "relu"
def pick(act: Act, name):
    return {{"relu": 2, "layer": 3}}.get(f"{{{0}}}", 1) + random.randint(len(name), int(4.0) + 1)
"""


def as_if_from(saved, python):
    contents = saved.contents
    for history in [contents.history, *(module.history for module in contents.modules())]:
        history.written_for = history.written_for | {"python": python}
    write_archive(contents, old := io.BytesIO(), compression=None)
    return io.BytesIO(old.getvalue())


@pytest.mark.parametrize(("shown", "gain", "is_installed"), [("name", 8, True), ("act", 7, False)])
def test_an_enum_is_edited_only_if_a_member_is_formatted(tmp_path, shown, gain, is_installed):
    files = layer('return x * pick(Act.RELU, "layer")', TOP.format(shown))
    old = as_if_from(save_gain(tmp_path / "then", files), Release("3.10.13"))
    with library(tmp_path / "now", files) as imported:
        model = modelarchive.load(old, trust=True)
        assert isinstance(model, imported().Gain) == is_installed
    assert model(X).equal(X * gain)


def load_with_a_guess(tmp_path, forward, init):
    files = {"net.py": net(forward, TOP.format("name"), init)}
    guess = Release("3.10", "inferred", earliest="3.8")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", modelarchive.ArchiveWarning)
        model = modelarchive.load(as_if_from(save_from_repo(tmp_path, files), guess), trust=True)
        output = model(X)
    return output, [str(w.message) for w in caught if w.category is modelarchive.ArchiveWarning]


@pytest.mark.parametrize(("value", "count"), [("Act.RELU", 1), ('"relu"', 0)])
def test_a_guess_is_a_warning_only_if_a_member_may_be_formatted(tmp_path, value, count):
    forward = 'return x * len(f"{self.mode}") * len(Act)'
    output, said = load_with_a_guess(tmp_path, forward, f"self.mode = [{value}][0]")
    assert output.equal(X * 4)
    assert len(said) == count, said


@pytest.mark.skipif(sys.version_info < (3, 12), reason="`sum` has not changed yet")
@pytest.mark.parametrize(("shares", "gain", "count"), [("[0.1] * 10", 0, 1), ("[1, 2]", 3, 0)])
def test_a_guess_about_sum_is_a_warning_only_if_the_sums_differ(tmp_path, shares, gain, count):
    forward = "return x * int(sum(self.shares))"
    output, said = load_with_a_guess(tmp_path, forward, f"self.shares = {shares}")
    assert output.equal(X * gain)
    assert len(said) == count, said
