"""A live `ExportedProgram`, and its module, are stored as source that runs."""

import collections
import copy
import dataclasses
import io
import runpy

import pytest
import torch
from torch.utils import _pytree as pytree

import modelarchive
from support.exported import assert_gives
from support.traced import DATA, archived, round_trip, sources

WRITER = runpy.run_path(str(DATA / "write_exported.py"))


def exported(case):
    return WRITER["exported"](WRITER[case])


def test_a_program_runs_and_shares_its_weights_with_its_model():
    model, x = torch.nn.Sequential(torch.nn.Linear(4, 2)).eval(), torch.ones(3, 4)
    program = torch.export.export(model, (x,))
    file = archived({"model": model, "program": program})
    assert "torch.ops.aten.linear.default(" in "".join(sources(file).values())
    loaded = modelarchive.load(file, trust=True)
    assert torch.equal(loaded["program"].module()(x), model(x))
    assert torch.equal(loaded["program"](x), model(x))
    assert loaded["program"].state_dict(keep_vars=True)["0.weight"] is loaded["model"][0].weight
    with pytest.raises(AssertionError, match=r"dim\(\) == 2"):
        loaded["program"](torch.ones(3, 4, 4))
    with pytest.raises(modelarchive.CaptureError, match="Save the ExportedProgram"):
        archived(torch.export.unflatten(program))


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["layers", "structure", "buffer_mutation", "constants", "guarded", "cond", "modes"]
)
def test_a_program_gives_the_outputs_of_its_eager_model(case):
    program, calls = exported(case)
    forms = [program, program.module()]
    forms += [program.run_decompositions()] * (case == "buffer_mutation")
    for loaded in list(map(round_trip, forms)):
        assert_gives(loaded, calls)


@pytest.mark.slow
def test_its_conditions_are_kept_without_torchs_guards():
    program, calls = exported("derived")
    loaded = round_trip(program.module(check_guards=False))
    assert_gives(loaded, calls)
    with pytest.raises(AssertionError, match=r"// 2 == y\.size"):
        loaded(torch.ones(2, 3), torch.ones(3, 3))
    with pytest.raises(AssertionError, match="% 3 == 1"):
        round_trip(exported("guarded")[0])(torch.ones(5, 3))


class Masked(torch.nn.Module):
    def forward(self, ids, mask=None, types=None):
        return ids + 2 * mask - types


@dataclasses.dataclass
class Batch:
    x: torch.Tensor
    weights: torch.Tensor | None = None


class Box:
    def __init__(self, value):
        self.value = value


Pair = collections.namedtuple("Pair", ["low", "high"])


class Through(torch.nn.Module):
    def forward(self, given):
        if isinstance(given, Batch):
            return Pair(Batch(given.x * 2 if given.weights is None else given.x), [given.x])
        if isinstance(given, dict):
            return sum(given["all"]) / given["all"][0].dim()
        return Box(given * 2)


def from_file(program):
    torch.export.save(program, file := io.BytesIO())
    file.seek(0)
    return modelarchive.load(file, trust=True)


@pytest.mark.slow
def test_keywords_cannot_be_swapped():
    ids, mask, types = torch.randn(3, 2)
    program = torch.export.export(Masked(), (ids,), {"types": types, "mask": mask})
    module = program.module()
    # A graph pass makes a plain module of it.
    passed = torch.fx.GraphModule(module, module.graph)
    for loaded in (round_trip(round_trip(program)), round_trip(passed)):
        assert torch.equal(loaded(ids, mask=mask, types=types), ids + 2 * mask - types)
        with pytest.raises(TypeError, match="positional"):
            loaded(ids, mask, types)
        with pytest.raises(AssertionError, match=r"mask\.size"):
            loaded(ids, mask=mask[:1], types=types)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The program returned")
def test_a_dataclass_needs_no_registration_once_it_is_stored():
    torch.export.register_dataclass(Batch, serialized_type_name="acme.Batch")
    pytree._register_namedtuple(Pair, serialized_type_name="acme.OtherPair")
    x = torch.ones(2)
    program = torch.export.export(Through(), (Batch(x),))
    live = round_trip(program)
    result = live(Batch(x))
    assert dataclasses.is_dataclass(result.low)
    assert result.low.weights is None
    torch.testing.assert_close((result.low.x, result.high), (x * 2, [x]))
    for loaded in (live, from_file(program)):
        with pytest.raises(AssertionError, match=r"given\.weights is None"):
            loaded(Batch(x, x))
        with pytest.raises(AssertionError, match=r"given\.x\.dim"):
            loaded(Batch(torch.ones(2, 2)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*LeafSpec")
def test_classes_that_only_torchs_registry_knows():
    x = torch.ones(2)
    given = collections.OrderedDict(all=[x, x])
    loaded = round_trip(torch.export.export(Through(), (given,)))
    assert torch.equal(loaded(given), x * 2)
    with pytest.raises(AssertionError, match=r"dim\(\) == 1"):
        loaded(collections.OrderedDict(all=[torch.ones(2, 2)] * 2))
    # As when the script that exports the model registers the class.
    script = {"__name__": "__main__", "Box": Box}
    functions = eval("lambda box: ([box.value], None), lambda values, _: Box(*values)", script)
    pytree.register_pytree_node(Box, *functions)
    report = modelarchive.save(torch.export.export(Through(), (x,)), io.BytesIO())
    assert "returns a Box" in report.warnings[0]


@pytest.mark.slow
def test_several_programs_in_one_file_and_examples_in_a_new_process(tmp_path):
    from torch.export.pt2_archive._package import package_pt2

    programs = {case: exported(case) for case in ("modes", "cond", "mapped", "loop")}
    package_pt2(tmp_path / "all.pt2", exported_programs={k: v[0] for k, v in programs.items()})
    loaded = modelarchive.load(tmp_path / "all.pt2", trust=True)
    examples = [
        modelarchive.Example(copy.deepcopy(args), outputs=outputs, path=case)
        for case, (_, calls) in programs.items()
        for args, _, outputs in calls
    ]
    # A live one is called through its module, and must be left as it was.
    loaded["live"], ((args, _, outputs), *_) = exported("buffer_mutation")
    examples.append(modelarchive.Example(args, outputs=outputs, path="live"))
    report = modelarchive.save(loaded, tmp_path / "all.marz", examples=examples, check=True)
    assert not report.warnings
    assert not loaded["live"].state_dict["total"].any()
