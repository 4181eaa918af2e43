"""A live `ExportedProgram`, and its module, are stored as source that runs."""

import copy
import runpy

import pytest
import torch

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
