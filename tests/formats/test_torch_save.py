"""The three containers of torch.save. Where torch can still read a file, it is the oracle."""

import io
import pickle
import struct
import tarfile
import warnings
import zipfile
from collections import OrderedDict

import pytest
import torch

import modelarchive
from modelarchive.graph.walk import globals_in
from support.formats import contents_of, torch_saved, value_of
from support.objects import assert_same

LEGACY = {"_use_new_zipfile_serialization": False}


def tensors():
    grid = torch.arange(12.0).reshape(3, 4)
    tagged, parameter = grid.clone(), torch.nn.Parameter(grid.clone())
    tagged.tag = parameter.tag = "kept"
    scales, zeros = torch.tensor([0.1, 0.2, 0.3]), torch.tensor([0, 1, 2])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            "view": grid.t()[1:],
            "scalar": torch.tensor(3),
            "empty": torch.zeros(0, 2),
            "bfloat16": grid.bfloat16(),
            "conjugate": torch.tensor([1 + 2j]).conj(),
            "tagged": tagged,
            "parameter": parameter,
            "frozen": torch.nn.Parameter(grid, requires_grad=False),
            "meta": torch.empty(2, 3, device="meta"),
            "coo": grid.to_sparse(),
            "csr": grid.to_sparse_csr(),
            "per_tensor": torch.quantize_per_tensor(grid, 0.1, 3, torch.quint8),
            "per_channel": torch.quantize_per_channel(grid, scales, zeros, 0, torch.qint8),
        }


@pytest.mark.parametrize("options", [{}, LEGACY, {"pickle_protocol": 4, **LEGACY}])
@pytest.mark.parametrize("name", tensors())
def test_tensors(name, options):
    tensor = tensors()[name]
    data = torch_saved([tensor], **options)
    (found,) = value_of(data)
    if tensor.is_meta:
        assert (found.shape, found.is_meta) == (tensor.shape, True)
    else:
        assert_same(found, tensor)
    assert vars(found) == vars(tensor)
    assert not [g for g in globals_in(contents_of(data)[0].graph) if "rebuild" in g.name.qualname]


def test_views_of_one_storage_in_two_dtypes():
    base = torch.arange(4.0)
    first, second, small = value_of(torch_saved([base, base[2:], base.to(torch.float8_e5m2)]))
    first += 1
    assert second.tolist() == [3.0, 4.0]
    assert small.float().tolist() == [0.0, 1.0, 2.0, 3.0]


def test_a_generator_goes_on_with_its_stream():
    generator = torch.Generator().manual_seed(5)
    found = value_of(torch_saved(generator))
    assert torch.rand(2, generator=found).tolist() == torch.rand(2, generator=generator).tolist()


def repacked(data, edit=lambda name, body: (name, body), compression=zipfile.ZIP_STORED):
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(packed, "w", compression) as new:
        for name in old.namelist():
            new.writestr(*edit(name, old.read(name)))
    return packed.getvalue()


@pytest.mark.parametrize("folder", ["", "a/b/"])
def test_a_zip_that_was_unpacked_and_packed_again(folder):
    def move(name, body):
        return name.replace("archive/", folder), body

    data = repacked(torch_saved(torch.arange(5)), move, zipfile.ZIP_DEFLATED)
    assert value_of(data).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("tensor", "width"),
    [(torch.tensor([1.5, -2.0]), 4), (torch.tensor([1 + 2j]), 4), (torch.tensor([258]), 8)],
)
def test_a_big_endian_zip(tensor, width):
    def swap(name, body):
        if "/data/" in name:
            return name, b"".join(body[i : i + width][::-1] for i in range(0, len(body), width))
        return name, b"big" if name.endswith("byteorder") else body

    assert torch.equal(value_of(repacked(torch_saved(tensor), swap)), tensor)


def test_a_flipped_bit_fails_the_crc(tmp_path):
    data = torch_saved(torch.full((8,), 0x55, dtype=torch.uint8))
    damaged = data.replace(b"\x55" * 8, b"\x55" * 7 + b"\x54")
    with pytest.raises(modelarchive.CorruptArchiveError, match="data/0 does not match its CRC"):
        value_of(damaged)
    with pytest.raises(modelarchive.CorruptArchiveError, match="CRC"):
        modelarchive.migrate(io.BytesIO(damaged), tmp_path / "new.marz")
    assert not list(tmp_path.iterdir())


def test_a_storage_that_is_too_short_for_its_tensor():
    def shorten(name, body):
        return name, body[:-4] if "/data/" in name else body

    with pytest.raises(modelarchive.CorruptArchiveError, match=r"tensor at w .* 16 bytes .* 12"):
        contents_of(repacked(torch_saved({"w": torch.ones(4)}), shorten))


def test_a_truncated_legacy_file_says_how_long_it_should_be():
    data = torch_saved([torch.ones(900), torch.ones(900)], **LEGACY)
    with pytest.raises(modelarchive.CorruptArchiveError, match=f"1,000 bytes of .* {len(data):,}"):
        contents_of(data[:1000])


# No release from before 1.0 can be installed any more, so their layouts are spelled out here.
class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


class Reference:
    def __init__(self, identifier):
        self.identifier = identifier


def pickled(*values):
    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return value.identifier if type(value) is Reference else None

    file = io.BytesIO()
    for value in values:
        Pickler(file, 2).dump(value)
    return file.getvalue()


SIX_FLOATS = struct.pack("<q6f", 6, *range(6))


def legacy_file(root):
    return pickled(0x1950A86A20F9469CFC6C, 1001, {}, root, ["7"]) + SIX_FLOATS


def old_tensor(offset, shape, strides, view=None):
    storage = Reference(("storage", torch.FloatStorage, "7", "cuda:0", 6, view))
    return Call(torch._utils._rebuild_tensor, (storage, offset, shape, strides))


def test_tensors_and_variables_from_before_0_4():
    data = old_tensor(0, (2,), (1,))
    root = {
        "view": old_tensor(1, (2,), (1,), view=("8", 3, 3)),
        "empty": old_tensor(0, (), ()),
        "parameter": Call(torch.nn.Parameter, (data,), (False, False, None)),
        "variable": Call(torch.Tensor, (data,), (True, False, None)),
        "earliest": Call(torch.nn.Parameter, (), (data, None, None, True, False)),
    }
    file = legacy_file(root).replace(b"torch\nTensor", b"torch.autograd.variable\nVariable")
    found = value_of(file)
    assert (found["view"].tolist(), found["empty"].shape) == ([4.0, 5.0], (0,))
    kinds = [(type(found[key]), found[key].requires_grad) for key in list(root)[2:]]
    assert kinds == [(torch.nn.Parameter, False), (torch.Tensor, True), (torch.nn.Parameter, True)]
    assert contents_of(file)[0].history.written_for["torch"].before == "0.4"


def test_0_4_0_pickled_parameters_as_tensors():
    storage = Reference(("storage", torch.FloatStorage, "7", "cpu", 6, None))
    weight = Call(torch._utils._rebuild_tensor_v2, (storage, 0, (6,), (1,), True, None))
    module = Call(torch.nn.Identity, (), {"_parameters": OrderedDict(weight=weight)})
    assert type(value_of(legacy_file(module)).weight) is torch.nn.Parameter


def test_the_tar_container(tmp_path):
    members = {
        "pickle": pickled({"whole": Reference("1"), "part": Reference("2")}),
        "tensors": pickled(2, (1, 10, torch.FloatTensor))
        + struct.pack("<ii5q", 2, 0, 3, 2, 1, 3, 0)
        + pickled((2, 11, torch.FloatTensor))
        + struct.pack("<ii3q", 1, 0, 2, 1, 1),
        "storages": pickled(1, (10, "cpu", torch.FloatStorage))
        + SIX_FLOATS
        + pickled([(11, 10, 3, 3)]),
    }
    file = tmp_path / "old.pt"
    with tarfile.open(file, "w", format=tarfile.PAX_FORMAT) as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    found = {name: tensor.tolist() for name, tensor in value_of(file).items()}
    assert found == {"whole": [[0, 3], [1, 4], [2, 5]], "part": [4, 5]}
    assert found == {k: t.tolist() for k, t in torch.load(file, weights_only=False).items()}
    assert contents_of(file)[0].origin == "torch-tar"
    first, between, last = value_of(file.read_bytes() + pickled("a" * 9) + file.read_bytes())
    assert (first["part"].tolist(), between, last["part"].tolist()) == ([4, 5], "a" * 9, [4, 5])
    with pytest.raises(modelarchive.CorruptArchiveError, match="truncated"):
        contents_of(file.read_bytes()[:1700])
