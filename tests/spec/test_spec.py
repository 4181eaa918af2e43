"""The spec, its reader, its schema and the library agree with each other and with the twins."""

import hashlib
import io
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import torch

import modelarchive
from modelarchive import container
from modelarchive.container import schema
from modelarchive.files.inputs import open_input
from modelarchive.tensors import codec
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.tensors.layouts import LAYOUT_PARTS
from support.container import COMPRESSIONS, bytes_of, members_of, model, written, zipped
from support.repos import repo

SPEC = Path(__file__).parents[2] / "spec"
SCHEMA = json.loads((SPEC / "manifest.schema.json").read_text())
small = runpy.run_path(str(SPEC / "reader.py"))
Reader = small["Reader"]
expected = runpy.run_path(str(SPEC / "reference/write.py"))["expected"]

NAMES = ["chunks-zstd", "dtypes-npy", "dtypes-zstd", "layouts-npy", "layouts-zstd", "model-zstd"]
NAMES += ["library-zstd", "reduction-zstd", "step-0", "step-1", "step-2"]
each_reference = pytest.mark.parametrize(
    "path", [SPEC / f"reference/{name}.marz" for name in NAMES], ids=NAMES
)


def twin_of(path):
    return json.loads(path.with_suffix(".json").read_text())


def assert_matches(reader, entry, twin):
    assert (entry["dtype"], entry["shape"]) == (twin["dtype"], twin["shape"])
    assert entry.get("parts", {}).keys() == twin.get("parts", {}).keys()
    for name, part in twin.get("parts", {}).items():
        assert_matches(reader, entry["parts"][name], part)
    if "sha256" in twin:
        elements = reader.elements(entry)
        assert hashlib.sha256(elements.tobytes()).hexdigest() == twin["sha256"]
        if "values" in twin and entry["dtype"] in small["NUMPY_DTYPES"]:
            assert elements.ravel().tolist() == twin["values"]


@each_reference
def test_the_small_reader_gives_the_twin(path):
    reader, twin = Reader(str(path)), twin_of(path)
    jsonschema.validate(reader.manifest, SCHEMA)
    assert reader.sources() == twin["sources"]
    assert reader.tensors().keys() == twin["tensors"].keys()
    for name, entry in reader.tensors().items():
        assert_matches(reader, entry, twin["tensors"][name])


@each_reference
@pytest.mark.filterwarnings("ignore")
def test_the_library_gives_the_twin(path):
    if "dtypes" in path.name and not hasattr(torch, "uint16"):
        pytest.skip("this torch has no uint16")
    with open_input(path) as input:
        assert container.find_damage(input) == []
    loaded = modelarchive.load(path, trust=True, check=bool(twin_of(path)["sources"]))
    tensors = loaded if type(loaded) is dict else loaded.state_dict()
    assert {name: expected(value) for name, value in tensors.items()} == twin_of(path)["tensors"]


@pytest.mark.parametrize("offset", [1.0, 0.0])
def test_the_reference_s_library_gives_way_to_an_installed_one_that_is_the_same(tmp_path, offset):
    files = runpy.run_path(str(SPEC / "reference/write.py"))["LIBRARY"]
    with repo(tmp_path / "site-packages", files) as imported:
        imported("gainlib").OFFSET = offset
        model = modelarchive.load(SPEC / "reference/library-zstd.marz", trust=True, check=True)
        assert isinstance(model, imported("gainlib").Gain) == (offset == 1.0)


def test_the_small_reader_stands_alone():
    script = """import runpy, sys
sys.modules.update(torch=None, modelarchive=None)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
    command = [sys.executable, "-c", script, SPEC / "reader.py", SPEC / "reference/model-zstd.marz"]
    assert "head.bias float32 [5]" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_what_is_written_today_follows_the_spec(compression):
    data = written(model(large=True), compression)
    reader, state = Reader(io.BytesIO(data)), model(large=True).graph.root.state
    jsonschema.validate(reader.manifest, SCHEMA)
    for name, entry in reader.tensors().items():
        assert reader.storage(entry["storage"]) == bytes_of(state[name].storage)
    assert reader.sources()["pkg"] == "# coding: latin-1\n'é'\n"
    altered = Reader(io.BytesIO(zipped(members_of(data) | {"src/net.py": b""})))
    with pytest.raises(ValueError, match="digest"):
        altered.sources()


def test_packed_elements_lie_as_the_spec_says():
    values = torch.tensor([1.0, 2.0, 3.0, 0.0, 2.0])
    for dtype in (torch.quint4x2, torch.quint2x4):
        file = io.BytesIO()
        modelarchive.save({"q": torch.quantize_per_tensor(values, 1.0, 0, dtype)}, file)
        reader = Reader(file)
        assert reader.elements(reader.tensors()["q"]).tolist() == values.tolist()


def test_the_worked_example_of_a_piece():
    piece = bytes.fromhex(re.search(r"```\n(.*)\n```", (SPEC / "blobs.md").read_text("utf-8"))[1])
    chunk = memoryview(bytearray(4))
    codec.decode(memoryview(piece), chunk)
    assert chunk == small["decode"](piece, 4)
    assert (np.frombuffer(chunk, "<u2").astype("u4") << 16).view("f4").tolist() == [1.0, -2.0]


def test_the_worked_example_of_a_difference():
    piece = bytes.fromhex(re.findall(r"```\n(.*)\n```", (SPEC / "bases.md").read_text("utf-8"))[-1])
    old = np.array([0x4000, 0xBF80, 0x3F80], "<u2").tobytes()
    chunk = memoryview(bytearray(old))
    codec.decode(memoryview(piece), chunk, lambda chunk: None)
    assert chunk == small["decode"](piece, 6, old)
    assert np.frombuffer(chunk, "<u2").tolist() == [0x4003, 0xBF81, 0x3F80]


def test_the_references_have_each_width_of_distance_and_both_kinds_of_borrowing():
    reader = Reader(str(SPEC / "reference/step-2.marz"))
    deltas = [name for name, member in reader.manifest["members"].items() if "against" in member]
    assert {reader.pieces(name)[0][:2] for name in deltas} == {bytes([n, 2]) for n in (1, 2, 4, 8)}
    assert sorted(map(len, reader.manifest["base"]["blobs"].values())) == [1, 2]


@pytest.mark.parametrize(
    ("shape", "published"),
    [
        (schema.MANIFEST, SCHEMA),
        (schema.TENSOR, SCHEMA["$defs"]["tensor"]),
        (schema.CODEBASE, SCHEMA["$defs"]["codebase"]),
        (schema.MODULE, SCHEMA["$defs"]["module"]),
        (schema.LIBRARY, SCHEMA["$defs"]["library"]),
        (schema.HISTORY, SCHEMA["$defs"]["history"]),
    ],
)
def test_the_schema_and_the_chapters_have_the_library_s_fields(shape, published):
    assert shape.shapes.keys() == published["properties"].keys()
    assert shape.required == set(published.get("required", []))
    chapters = ("manifest.md", "tensors.md", "libraries.md")
    text = "".join((SPEC / name).read_text("utf-8") for name in chapters)
    assert [name for name in shape.shapes if not re.search(f'[`"]{name}[`"]', text)] == []


def test_the_schema_has_the_library_s_dtypes_and_layouts():
    fields = SCHEMA["$defs"]["tensor"]["properties"]
    assert (fields["dtype"]["enum"], fields["layout"]["enum"]) == ([*DTYPES], [*LAYOUT_PARTS])
