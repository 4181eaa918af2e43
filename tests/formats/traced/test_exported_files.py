"""`.pt2` files that earlier releases wrote are read as source, and give their models' outputs."""

import ast
import copy
import io
import json
import re
import zipfile

import pytest
import torch

import modelarchive
from modelarchive.testing import scoped_hooks
from support.exported import assert_gives, exported_file, recorded_calls
from support.traced import edited, recorded_cases, round_trip, sources

RELEASES = ["2.1.2", "2.3.1", "2.6.0", "2.8.0", "2.10.0", "2.14.1"]
#: It has the present layout, and is not ahead of the torch that runs the tests.
RECENT = "2.10.0"
AHEAD = "It was written with torch"
pytestmark = pytest.mark.filterwarnings(f"ignore:{AHEAD}")


def loaded(release, case):
    return modelarchive.load(exported_file(release, case), trust=True)


def rows(count=2):
    return torch.ones(count, 3)


def changed(case, change, release=RECENT):
    """A case's file, after `change` has edited the JSON of its program."""

    def edit(name, data):
        if not name.endswith(("model.json", "program.json")):
            return data
        program = json.loads(data)
        change(program)
        return json.dumps(program)

    return edited(exported_file(release, case), edit)


def nodes(program):
    return program["graph_module"]["graph"]["nodes"]


@pytest.mark.parametrize(
    ("bundle", "case"),
    [
        pytest.param(*each, marks=[pytest.mark.slow] * (RECENT not in each[0]))
        for each in recorded_cases("exported-*.zip")
    ],
)
def test_a_file_gives_the_outputs_of_its_eager_model(bundle, case):
    release = bundle.removeprefix("exported-").removesuffix(".zip")
    archive = io.BytesIO()
    report = modelarchive.migrate(exported_file(release, case), archive)
    assert sum(AHEAD not in warning for warning in report.warnings) == (case == "classes")
    archive.seek(0)
    assert_gives(modelarchive.load(archive, trust=True).module(), recorded_calls(release, case))


@pytest.mark.parametrize("release", RELEASES)
def test_each_layout_has_its_weights_its_release_and_its_extra_files(release):
    with modelarchive.open(exported_file(release, "layers")) as archive:
        names = set(archive.tensors)
        assert archive.manifest["history"]["written_for"]["torch"]["version"].startswith(
            release[:-2]
        )
    program = loaded(release, "layers")
    assert names == program.state_dict().keys() == program.module().state_dict().keys()
    assert_gives(program, recorded_calls(release, "layers"))
    migrated = io.BytesIO()
    modelarchive.migrate(exported_file(release, "layers"), migrated)
    assert zipfile.ZipFile(migrated).read("src/extra/labels.txt") == b"cat\ndog"


@pytest.mark.slow
def test_a_program_trains_moves_and_is_saved_again():
    program = loaded(RECENT, "layers")
    assert program.first.weight is program.second.weight
    ((args, _, _),) = recorded_calls(RECENT, "layers")
    program(*args).sum().backward()
    assert program.state_dict(keep_vars=True)["module.0.weight"].grad is not None
    for again in (round_trip(program), round_trip(program.module()), copy.deepcopy(program)):
        assert_gives(again, recorded_calls(RECENT, "layers"))
    counter = loaded(RECENT, "buffer_mutation").double()
    assert counter.module().total.dtype == counter.total.dtype == torch.float64
    assert not loaded(RECENT, "constants").state_dict()


@pytest.mark.parametrize("release", ["2.3.1", RECENT])
def test_a_mutated_input_is_written_to(release):
    x = rows()
    loaded(release, "input_mutation_decomposed")(x)
    assert torch.equal(x, rows() * 2)


@pytest.mark.parametrize("release", ["2.1.2", RECENT])
def test_a_branch_can_be_taken_with_autograd_on(release):
    program = loaded(release, "cond")
    (gain,) = program.buffers()
    torch.testing.assert_close(program(rows().requires_grad_()), rows().sin() * gain)


NESTED = {"a": rows(), "b": [rows(), rows()]}
KEYWORDS = {"gain": rows(), "mode": "fast"}


@pytest.mark.parametrize(
    ("release", "case", "args", "kwargs", "condition"),
    [
        ("2.1.2", "constants", (rows(5),), {}, r"size\(\)\[0\] == 2"),
        ("2.1.2", "dynamic", (rows(4), rows(1)), {}, r"\[0\] == arg_0.size"),
        ("2.3.1", "derived", (rows(7), rows(3)), {}, "% 2 == 0"),
        ("2.3.1", "dynamic", (rows(9), rows(9)), {}, "<= 8"),
        ("2.8.0", "derived", (rows(2), rows(3)), {}, "// 2 == y.size"),
        ("2.8.0", "dynamic", (rows(2), rows(2)), {}, ">= 3"),
        ("2.8.0", "constants", (torch.ones(2, 3, 3),), {}, r"dim\(\) == 2"),
        (RECENT, "guarded", (rows(5),), {}, "% 3 == 1"),
        (RECENT, "structure", (NESTED, 4), KEYWORDS, "steps == 3"),
        (RECENT, "structure", (NESTED, 3), KEYWORDS | {"mode": "slow"}, "mode == 'fast'"),
        (RECENT, "structure", (NESTED | {"b": [rows()] * 3}, 3), KEYWORDS, r"len\(inputs\['b'\]"),
    ],
)
def test_inputs_that_it_was_not_exported_for_are_refused(release, case, args, kwargs, condition):
    with pytest.raises(AssertionError, match=condition):
        loaded(release, case)(*args, **kwargs)


def test_keywords_are_passed_by_name():
    """Their order is that of the call that was exported, so by position they could be swapped."""
    program = loaded(RECENT, "keywords")
    for each in (program, copy.deepcopy(program.module())):
        with pytest.raises(TypeError, match="positional"):
            each([rows(), rows()], rows())
    file = edited(exported_file(RECENT, "keywords"), lambda _, data: data.replace(b"gain", b"len"))
    with pytest.raises(AssertionError, match=r"len\(keywords\) == 1"):
        modelarchive.load(file, trust=True)([rows(), rows()], len=rows(), bias=rows())


def test_a_guard_of_a_strict_export_is_checked():
    guard = "(L['flat_args'][0].size()[0] % 3) == 1"
    file = changed("guarded", lambda program: program.update(guards_code=[guard]))
    with pytest.raises(AssertionError, match="% 3 == 1"):
        modelarchive.load(file, trust=True)(rows(5))


def first_calling(target, **arguments):
    """A file whose input passes through `target` first."""
    x = {"as_tensor": {"name": "x"}}
    inputs = [{"name": k, "arg": arg, "kind": 1} for k, arg in ({"self": x} | arguments).items()]
    node = {"target": f"torch.ops.{target}", "inputs": inputs, "outputs": [x]}

    def change(program):
        nodes(program)[:] = [node]
        program["graph_module"]["graph"]["outputs"] = [x]

    return changed("input_mutation", change)


@pytest.mark.parametrize("number", [complex(1, float("inf")), complex(-0.0, -1), 2 + 1j])
def test_a_complex_constant_is_exact(number):
    value = {"as_complex": {"real": number.real, "imag": number.imag}}
    program = modelarchive.load(first_calling("aten.fill.Scalar", value=value), trust=True)
    assert repr(program(rows().cfloat())[0, 0].item()) == repr(number)


def test_a_custom_operator_asks_for_its_library():
    hint = "acme::bump.* is not registered. Import its library"
    assert re.search(
        hint, modelarchive.migrate(first_calling("acme.bump"), io.BytesIO()).warnings[0]
    )
    with pytest.raises(modelarchive.MigrationError, match="Import the library that defines it"):
        modelarchive.load(first_calling("acme.bump"), trust=True)
    assert "is gone" in modelarchive.migrate(first_calling("aten.bump"), io.BytesIO()).warnings[0]


@pytest.mark.slow
def test_the_operators_of_a_quantized_program_are_imported():
    numbers = {name: {"as_int": n} for name, n in [("zero", 0), ("min", -128), ("max", 127)]}
    arguments = {"scale": {"as_float": 0.5}, **numbers, "dtype": {"as_scalar_type": 2}}
    file = first_calling("quantized_decomposed.quantize_per_tensor.default", **arguments)
    assert "import torch.ao.quantization" in sources(file)["traced_model"]
    assert torch.equal(modelarchive.load(file, trust=True)(rows()), rows().char() * 2)


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_a_mark_in_another_file_makes_no_program():
    scripted, bundle = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as new, zipfile.ZipFile(exported_file(RECENT, "cond")) as old:
        for name in old.namelist():
            new.writestr(f"first/{name}", old.read(name))
            new.writestr(f"second/{name}", old.read(name))
    bundle.seek(0)
    with pytest.raises(modelarchive.UnsupportedFormatError, match="merely holds"):
        modelarchive.migrate(bundle, io.BytesIO())
    torch.jit.save(torch.jit.script(torch.nn.Flatten(0)), scripted, {"archive_format": "mine"})
    scripted.seek(0)
    assert modelarchive.load(scripted, trust=True)(rows()).shape == (6,)


def test_classes_that_the_file_only_names_become_named_tuples():
    with pytest.warns(modelarchive.ArchiveWarning, match="returned a acme.Scores"):
        program = loaded(RECENT, "classes")
    result = program((rows(), rows() * 2))
    assert torch.equal(result.best, rows() * 3)
    assert torch.equal(result.rest[0].low, rows() * 2)


@pytest.mark.parametrize("release", ["2.1.2", RECENT])
def test_op_hooks_reach_into_a_branch(release):
    with scoped_hooks():

        @modelarchive.register_op_loader("aten::sin", saved_with="torch<2.11")
        def was_tanh(call):
            call.target = "torch.ops.aten.tanh.default"

        program = loaded(release, "cond")
    (gain,) = program.buffers()
    torch.testing.assert_close(program(rows()), rows().tanh() * gain)


def test_a_gpu_in_the_graph_follows_the_tensors():
    def move(program):
        x, device = {"as_tensor": {"name": "x"}}, {"as_device": {"type": "cuda", "index": 1}}
        arguments = {"self": x, "device": device, "dtype": {"as_scalar_type": 7}}
        inputs = [{"name": name, "arg": arg, "kind": 1} for name, arg in arguments.items()]
        nodes(program).insert(
            0, {"target": "torch.ops.aten.to.device", "inputs": inputs, "outputs": [x]}
        )

    program = modelarchive.load(changed("constants", move), trust=True, map_location="cpu")
    assert_gives(program, recorded_calls(RECENT, "constants"))


def test_it_is_read_without_trust_and_not_loaded():
    assert (
        "torch.ops.aten.conv2d.default(" in sources(exported_file(RECENT, "layers"))["traced_model"]
    )
    with pytest.raises(modelarchive.UntrustedArchiveError):
        modelarchive.load(exported_file(RECENT, "layers"))


@pytest.mark.parametrize(
    "name",
    [
        'a"); PLANTED(); ("',
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("a'\nPLANTED()", "in", "len", "graph", "shape_env")
        ),
    ],
)
def test_any_name_stays_a_name(name):
    def renamed(case, *old_names):
        def edit(member, data):
            for old in old_names if member.endswith(".json") else ():
                new = json.dumps(name)
                for _ in range(3):  # Keys of inputs are JSON inside JSON inside JSON.
                    data = data.replace(old.encode(), new.encode())
                    old, new = json.dumps(old)[1:-1], json.dumps(new)[1:-1]
            return data

        file = edited(exported_file(RECENT, case), edit)
        for text in sources(file).values():
            used = (getattr(n, "id", getattr(n, "attr", "")) for n in ast.walk(ast.parse(text)))
            assert "PLANTED" not in used
        return modelarchive.load(file, trust=True)

    for case, old in [("cond", '"gain"'), ("cond", '"true_graph_0"'), ("constants", '"x"')]:
        assert_gives(renamed(case, old), recorded_calls(RECENT, case))
    ((args, kwargs, outputs),) = recorded_calls(RECENT, "keywords")
    assert_gives(renamed("keywords", '"gain"'), [(args, {name: kwargs["gain"]}, outputs)])


@pytest.mark.parametrize(
    "target",
    [
        "torch.load",
        "os.system",
        "torch.ops.load_library.__call__",
        "torch.ops.aten.__class__",
        "torch.ops.aten.sin.default(print(1))",
        "torch.ops.aten.sin.default\n",
        "_operator.attrgetter",
    ],
)
def test_only_operators_are_called(target):
    file = changed("constants", lambda program: nodes(program)[0].update(target=target))
    with pytest.raises(modelarchive.UnsupportedFormatError, match="not an operator"):
        modelarchive.migrate(file, io.BytesIO())


@pytest.mark.parametrize(
    "guard", ["PLANTED()", "L['x'].PLANTED()", "L['x'].__class__", "[PLANTED for _ in L['x']]", "("]
)
def test_a_guard_that_is_no_condition_is_left_out_with_a_warning(guard):
    file = changed("guarded", lambda program: program.update(guards_code=[guard]))
    assert sources(file) == sources(changed("guarded", lambda p: p.update(guards_code=[])))
    assert "is not checked" in modelarchive.migrate(file, io.BytesIO()).warnings[0]


def test_a_guard_with_branches_is_checked():
    guard = "3 <= L['x'].size()[0] < 6 or max(1, 2, math.floor(L['x'].size()[0] / 2)) == 5"
    file = changed("guarded", lambda program: program.update(guards_code=[guard]))
    program = modelarchive.load(file, trust=True)
    assert [len(program(rows(count))) for count in (3, 5, 11)] == [3, 5, 11]
    with pytest.raises(AssertionError, match="exported for"):
        program(rows(6))


def test_everything_without_a_translation_is_named_at_once():
    def spoil(program):
        nodes(program)[0]["inputs"][0]["arg"] = {"as_custom_obj": {"name": "a", "class_fqn": "b"}}
        nodes(program)[1]["inputs"][0]["arg"] = {"as_scalar_type": 99}

    with pytest.raises(modelarchive.UnsupportedFormatError, match=r"(?s)C\+\+ class.*numbers 99"):
        modelarchive.migrate(changed("constants", spoil), io.BytesIO())


def test_files_that_cannot_be_read_say_why():
    def refusal(file):
        with pytest.raises(modelarchive.ArchiveError) as caught:
            modelarchive.migrate(file, io.BytesIO())
        return str(caught.value)

    def with_members(edit):
        return edited(exported_file(RECENT, "layers"), edit)

    compiled = with_members(lambda name, data: None if "/models/" in name else data)
    with zipfile.ZipFile(compiled, "a") as zipped:
        zipped.writestr("archive/data/aotinductor/model/abc.wrapper.so", b"\x7fELF")
    compiled.seek(0)
    assert "AOTInductor" in refusal(compiled)
    hollow = with_members(lambda name, data: b"" if "/weight_" in name else data)
    assert "weights without values" in refusal(hollow)
    short = with_members(lambda name, data: data[:4] if "/weight_" in name else data)
    assert "is damaged" in refusal(short)
    assert "schema 9" in refusal(changed("layers", lambda p: p["schema_version"].update(major=9)))
    assert "before 2.3" in refusal(changed("layers", lambda p: p.update(schema_version=2), "2.1.2"))
    assert "when it fails" in refusal(
        with_members(lambda n, data: None if "/models/" in n else data)
    )
    assert "is damaged" in refusal(changed("layers", lambda program: nodes(program).pop(0)))
