"""`--input`."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import modelarchive
from modelarchive.cli.inputs import example_of


@pytest.mark.parametrize(
    "text", ["2,3", "2x3", "(2, 3)", "[2,3]", "2,3:float", "2,3:torch.float32"]
)
def test_a_shape_gives_the_same_numbers_for_good(text):
    [tensor] = example_of([text]).args
    wanted = [[1.7640524, 0.4001572, 0.978738], [2.2408931, 1.867558, -0.9772779]]
    assert torch.equal(tensor, torch.tensor(wanted))


def test_integers_ranges_and_keywords():
    texts = ["900:int:3..7", "900:double:-1..0.5", "mask=900:bool", "pixels=9000:uint8:0..255"]
    example = example_of(texts, "ema.module")
    ids, uniform = example.args
    assert (ids.dtype, ids.unique().tolist()) == (torch.int64, [3, 4, 5, 6, 7])
    assert uniform.dtype == torch.float64
    assert -1 <= uniform.min() < -0.99 < 0.49 < uniform.max() <= 0.5
    assert example.kwargs["mask"].unique().tolist() == [False, True]
    assert len(example.kwargs["pixels"].unique()) == 256
    assert example.path == "ema.module"


def test_arguments_of_one_shape_differ():
    assert not torch.equal(*example_of(["4", "4"]).args)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["1,,3"], "takes"),
        (["-1,3"], "takes"),
        (["1,0"], "elements"),
        (["99999,99999"], "elements"),
        (["3:complex"], "dtype"),
        (["3:int:5..2"], "empty"),
        (["3:int:0..0.5"], "whole numbers"),
        (["3:uint8:0..256"], "0 to 255"),
        (["3:half:0..99999"], "too wide"),
        (["a=1", "a=2"], "twice"),
    ],
)
def test_a_bad_one_is_explained(texts, words):
    with pytest.raises(ValueError, match=words):
        example_of(texts)


PIECES = [*"0123,x:=()[]- .é\n", "..", "int", "bool", "half", "uint8", ":0..", "9" * 19]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_text_gives_finite_numbers_or_an_explanation(text):
    try:
        example = example_of([text])
    except ValueError as error:
        message = str(error)
    else:
        [tensor] = [*example.args, *example.kwargs.values()]
        message = "--input " * bool(tensor.isfinite().all())
    assert message.startswith("--input ")


def test_the_command_stores_it(run):
    torch.save({"model": torch.nn.Linear(4, 2)}, "old.pt")
    assert "--input too" in run("migrate", "old.pt", "--path", "model", status=2).stderr
    run("migrate", "old.pt", "--input", "3,4", "--path", "model", "--trust", "--no-check")
    assert modelarchive.load("old.marz", check=True)["model"].in_features == 4
