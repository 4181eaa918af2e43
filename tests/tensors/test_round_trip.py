"""Everything that holds numbers comes back exactly."""

import argparse
import collections
import datetime
import pathlib
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays
from torch import nn

import modelarchive
from modelarchive.tensors.dtypes import DTYPES, QUANTIZED
from support.objects import assert_same, round_trip, saved
from support.repos import repo

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|prototype|experimental|deprecated).*")

both_ways = pytest.mark.parametrize("compression", ["zstd", None])


def test_the_format_knows_every_dtype_of_this_torch():
    dtypes = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    sizes = {str(dtype).removeprefix("torch."): dtype.itemsize for dtype in dtypes}
    assert sizes == {name: DTYPES[name].itemsize for name in sizes}


@both_ways
def test_every_dtype(compression):
    names = [name for name in DTYPES if name not in QUANTIZED and hasattr(torch, name)]
    noise = torch.randint(0, 256, (3, 64), dtype=torch.uint8)
    tensors = {
        n: (noise % 2 if n == "bool" else noise.clone()).view(getattr(torch, n)) for n in names
    }
    assert_same(round_trip(tensors, compression=compression), tensors)


@both_ways
def test_strides_and_odd_shapes(compression):
    image = torch.randn(2, 3, 4, 5)
    tensors = [
        image.to(memory_format=torch.channels_last),
        torch.randn(4, 6).t(),
        torch.randn(10)[3:9:2],
        torch.randn(3, 1).expand(3, 7),
        torch.tensor(2.5),
        torch.empty(0, 3),
        torch.randn(3, requires_grad=True),
        torch.empty(4, 5, device="meta").t(),
        nn.Parameter(torch.empty(2, device="meta")),
        nn.Parameter(torch.arange(3), requires_grad=False),
    ]
    assert_same(round_trip(tensors, compression=compression), tensors)


def test_conjugate_and_negative_views_keep_their_values():
    z = torch.randn(4, dtype=torch.complex64)
    back = round_trip([z, z.conj(), z.conj().imag])
    assert torch.equal(back[1], z.conj())
    assert torch.equal(back[2], -z.imag)


@both_ways
def test_views_share_storage_and_equal_tensors_do_not(compression):
    base = torch.zeros(4, 4)
    whole, row, as_ints, twin, array = round_trip(
        [base, base[1], base.view(torch.int32), base.clone(), base.numpy()[2:]],
        compression=compression,
    )
    whole += 1
    assert row.tolist() == [1] * 4
    assert as_ints[0, 0] == 0x3F800000
    assert array.sum() == 8
    assert twin.sum() == 0


def test_tied_weights_stay_one_parameter():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    back = round_trip(model)
    assert back[1].weight is back[0].weight
    assert_same(back.state_dict(), model.state_dict())


@pytest.mark.parametrize("dtype", [torch.qint8, torch.quint8, torch.qint32, torch.quint4x2])
def test_quantized_per_tensor(dtype):
    tensor = torch.quantize_per_tensor(torch.rand(3, 5), 0.1, 2, dtype)
    back = round_trip(tensor)
    assert (back.q_scale(), back.q_zero_point(), back.dtype) == (0.1, 2, dtype)
    assert torch.equal(back.dequantize(), tensor.dequantize())


@pytest.mark.parametrize("zero_points", [torch.tensor([0, 1, 2]), torch.tensor([0.5, 1, 2])])
def test_quantized_per_channel(zero_points):
    scales = torch.tensor([0.1, 0.2, 0.3])
    tensor = torch.quantize_per_channel(torch.randn(2, 3), scales, zero_points, 1, torch.quint8)
    back = round_trip(tensor)
    assert (back.qscheme(), back.q_per_channel_axis()) == (tensor.qscheme(), 1)
    assert torch.equal(back.dequantize(), tensor.dequantize())


def test_a_dynamically_quantized_model():
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(4, 3)))
    x = torch.randn(2, 4)
    assert torch.equal(round_trip(model, trust=True)(x), model(x))


@both_ways
def test_sparse_layouts(compression):
    dense = torch.randn(4, 6).relu()
    repeated = torch.sparse_coo_tensor([[1, 1, 0]], [1.0, 2.0, 3.0], (3,), check_invariants=True)
    unsorted = torch.sparse_csr_tensor([0, 2], [2, 0], [1.0, 2.0], (1, 3), check_invariants=False)
    tensors = [
        dense.to_sparse(),
        repeated,
        unsorted,
        dense.to_sparse(1),
        dense.to_sparse_csr(),
        dense.to_sparse_csc(),
        dense.to_sparse_bsr((2, 3)),
        dense.to_sparse_bsc((2, 3)),
        nn.Parameter(dense.to_sparse()),
        dense.to_mkldnn(),
    ]
    back = round_trip(tensors, compression=compression)
    assert_same(back, tensors)
    assert (back[0].is_coalesced(), back[1].is_coalesced()) == (True, False)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.sparse_coo_tensor([[7]], [1.0], (3,), check_invariants=False),
        lambda: torch.sparse_csr_tensor([0, 2], [9, 0], [1.0, 2.0], (1, 3), check_invariants=False),
    ],
)
def test_sparse_indices_outside_the_tensor_are_refused(make):
    with pytest.raises(modelarchive.CorruptArchiveError, match="cannot build"):
        round_trip(make())


def test_nested_tensors():
    parts = [torch.randn(2, 3), torch.randn(4, 3)]
    back = round_trip(torch.nested.nested_tensor(parts))
    assert all(map(torch.equal, back.unbind(), parts))


def test_bare_storages():
    tensor = torch.arange(4, dtype=torch.uint8)
    back, storage = round_trip([tensor, tensor.untyped_storage()])
    assert (storage.tolist(), storage.data_ptr()) == ([0, 1, 2, 3], back.data_ptr())


def test_attributes_and_subclasses_of_tensors(tmp_path):
    source = "import torch\nclass Image(torch.Tensor): pass\nclass Gain(torch.nn.Parameter): pass"
    with repo(tmp_path / "repo", {"kinds.py": source}) as imported:
        plain = nn.Parameter(torch.ones(2))
        plain.no_decay, plain.me = True, plain
        image = torch.ones(2).as_subclass(imported("kinds").Image)
        image.mode = "rgb"
        file = saved([plain, image, imported("kinds").Gain(torch.ones(1))])
    plain, image, gain = modelarchive.load(file, trust=True)
    assert (plain.no_decay, plain.me is plain) == (True, True)
    assert (type(image).__name__, image.mode, image.tolist()) == ("Image", "rgb", [1, 1])
    assert (type(gain).__name__, gain.requires_grad, gain.is_leaf) == ("Gain", True, True)


def test_tensors_stay_resizable_on_both_sides():
    tensor = torch.zeros(2)
    assert round_trip(tensor).resize_(100).shape == tensor.resize_(100).shape


def test_a_freed_storage_is_refused_by_its_place():
    tensor = torch.ones(8)
    tensor.untyped_storage().resize_(0)
    with pytest.raises(modelarchive.CaptureError, match=r"(?s)shard.*freed"):
        saved({"shard": tensor})


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    arrays.arrays(arrays.nested_dtypes(max_leaves=3), arrays.array_shapes(min_dims=0, min_side=0))
)
def test_any_array(array):
    assert_same(round_trip([array, array.T, array.dtype]), [array, array.T, array.dtype])


def test_arrays_of_objects_and_scalars():
    ragged = np.empty((2, 1), object)
    ragged[:, 0] = [[1, 2], torch.ones(2)]
    scalars = [np.float16(1.5), np.bool_(True), np.str_(""), np.str_("é"), np.datetime64("2019")]
    assert_same(round_trip([ragged, *scalars, np.float32]), [ragged, *scalars, np.float32])


def test_arrays_keep_their_order_flags_and_overlap():
    base = np.arange(12.0).reshape(3, 4)
    frozen = np.broadcast_to(np.arange(2), (3, 2))
    wanted = [base, base[:, 1], np.asfortranarray(base), base[::-1], frozen]
    back = round_trip(wanted)
    assert_same(back, wanted)
    assert np.shares_memory(back[0], back[1])
    assert back[2].flags.f_contiguous
    assert [array.flags.writeable for array in back] == [True, True, True, True, False]


def test_a_slice_of_an_array_does_not_bring_the_rest():
    data = np.random.default_rng(0).random((10_000, 10))
    assert len(saved(data[:2]).getvalue()) < data.nbytes / 10


def test_generators_go_on_where_they_were():
    def draws(sources):
        return [
            torch.rand(3, generator=sources[0]).tolist(),
            *(source.random() for source in sources[1:]),
            sources[2].standard_normal(),
            sources[1].spawn(1)[0].random(),
        ]

    sources = [
        torch.Generator().manual_seed(1),
        np.random.default_rng(2),
        np.random.RandomState(3),
        np.random.Generator(np.random.Philox(4)),
        random.Random(5),
    ]
    draws(sources)
    assert draws(round_trip(sources)) == draws(sources)


@pytest.mark.parametrize("optimizer", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "NAdam"])
def test_training_resumes_from_a_whole_checkpoint_without_trust(optimizer):
    def train(state):
        for _ in range(3):
            state["optimizer"].zero_grad()
            state["model"](torch.randn(4, 3, generator=state["rng"])).square().sum().backward()
            state["optimizer"].step()
            state["scheduler"].step()
        return state["model"].state_dict()

    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.GELU(), nn.Linear(4, 1))
    made = getattr(torch.optim, optimizer)(model.parameters(), lr=0.1)
    state = {
        "optimizer": made,
        "model": model,
        "scheduler": torch.optim.lr_scheduler.MultiStepLR(made, [2, 4]),
        "rng": torch.Generator().manual_seed(0),
        "args": argparse.Namespace(out=pathlib.Path("runs"), device=torch.device("cpu")),
        "log": collections.defaultdict(list, loss=[0.5]),
        "when": datetime.datetime.now(datetime.timezone.utc),
        "misc": [
            torch.__version__,
            torch.Size([2]),
            torch.bfloat16,
            torch.channels_last,
            torch.tanh,
        ],
    }
    train(state)
    back = round_trip(state)
    for key in ("args", "log", "when", "misc"):
        assert_same(back[key], state[key])
    assert_same(train(back), train(state))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda x: [x], lambda x: x[0]),
        (lambda x: (x,), lambda x: x[0]),
        (lambda x: {"next": x}, lambda x: x["next"]),
        (lambda x: argparse.Namespace(next=x), lambda x: x.next),
    ],
    ids=["list", "tuple", "dict", "object"],
)
def test_a_graph_20000_deep(wrap, unwrap):
    deep = torch.ones(1)
    for _ in range(20_000):
        deep = wrap(deep)
    file = saved(deep)
    with modelarchive.open(file) as archive:
        assert (len(archive.tensors), archive.code_digest[:7]) == (1, "sha256:")
    file.seek(0)
    back = modelarchive.load(file)
    for _ in range(20_000):
        back = unwrap(back)
    assert back.tolist() == [1]


def test_cycles():
    model = nn.Sequential(nn.Linear(2, 2))
    vars(model[0])["parents"] = (model,)
    back = round_trip(model)
    assert back[0].parents[0] is back
