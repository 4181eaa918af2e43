"""Inert contents for tests of the file format, and ways to damage an archive."""

import io
import json
import zipfile
from contextlib import contextmanager
from functools import cache

import numpy as np

from modelarchive import container
from modelarchive.container.manifest import seal, to_json
from modelarchive.contents import Codebase, Contents, History, SourceModule
from modelarchive.files.inputs import Input
from modelarchive.graph.nodes import Global, Graph, MemoryStorage, Name, Object, Tensor
from modelarchive.graph.places import tensor_names
from modelarchive.graph.walk import with_parts
from modelarchive.graph.writer import write_pickle
from modelarchive.limits import DEFAULT_LIMITS
from modelarchive.releases import Release
from modelarchive.tensors.layouts import contiguous_strides

COMPRESSIONS = ["zstd", None]


def node(array, **fields):
    array = np.asarray(array)
    storage = MemoryStorage(array.tobytes())
    return Tensor(array.dtype.name, array.shape, storage, contiguous_strides(array.shape), **fields)


def weights(*shape, seed=0):
    return node(np.random.default_rng(seed).standard_normal(shape, dtype=np.float32))


def model(large=False):
    """A model that uses every field. With `large`, two tensors have several chunks."""
    net = Name("net", "Net", "src")
    first = weights(*((700, 800) if large else (8, 6)), seed=1)
    state = {
        "first": first,
        "tied": first,
        "column": Tensor("float32", (8,), first.storage, (6,), offset=1),
        "second": weights(*((300_000,) if large else (40,)), seed=2),
        "steps": node(np.arange(5), kind="array"),
    }
    history = History(
        {"torch": Release("1.1.0", "inferred", "1.0", "1.2", ("it names _thnn",))},
        {"pack/b": 2, "pack/a": 1},
    )
    modules = [
        SourceModule("net", "net.py", "import pkg\r\nclass Net: ...\r\n", history, original="old"),
        SourceModule("pkg", "pkg/__init__.py", "# coding: latin-1\n'é'\n", encoding="latin-1"),
    ]
    code = Codebase({m.name: m for m in modules}, {"pkg/a.txt": b"1 2"}, {"apex"}, {"cv2"})
    adapters = Codebase({"net": SourceModule("net", "net.py", "", role="adapter")})
    return Contents(
        Graph(Object(Global(net), new=True, state=state)),
        history=History({"python": Release("3.6.9")}, {"pack/a": 1}, ["a doubt"]),
        codebases={"src": code, "src_2": adapters},
        classes={net: (Name("torch.nn", "Module"),)},
        requirements={"pyyaml": ("yaml", "_yaml")},
        examples=Graph([{"inputs": weights(3, seed=3)}]),
        original_graph=Graph({"first": node_like(first), "gone": weights(4, seed=4)}),
        metadata={"epoch": 3, "note": "é},\n\udc80"},
        origin="torch-legacy",
    )


def node_like(tensor):
    return Tensor(tensor.dtype, tensor.shape, tensor.storage, tensor.strides)


def written(contents, compression="zstd"):
    file = io.BytesIO()
    container.write_archive(contents, file, compression=compression)
    return file.getvalue()


def input_of(data, limits=DEFAULT_LIMITS):
    return Input(io.BytesIO(data), "x.marz", limits=limits)


def read(data):
    return container.read_contents(input_of(data))


def bytes_of(storage):
    target = bytearray(storage.nbytes)
    storage.read_into(memoryview(target))
    return bytes(target)


def tensor_values(graph, bytes_of=bytes_of):
    """Each tensor's layout and bytes, under each of its names."""
    return {
        name: [
            (t.dtype, t.shape, t.strides, t.offset, t.storage and bytes_of(t.storage))
            for t in with_parts([tensor])
        ]
        for tensor, names in tensor_names(graph).items()
        for name in names
    }


def everything(contents):
    """Plain values that are equal only for equal contents. It reads every byte."""
    once = cache(bytes_of)
    graphs = [
        (tensor_values(graph, once), write_pickle(graph, lambda tensor: repr(tensor.kind)))
        for graph in (contents.graph, contents.examples, contents.original_graph)
        if graph is not None
    ]
    code = {
        folder: vars(codebase) | {"modules": {n: vars(m) for n, m in codebase.modules.items()}}
        for folder, codebase in contents.codebases.items()
    }
    others = {name: bytes_of(storage) for name, storage in contents.unknown_members.items()}
    replaced = {"graph": graphs, "examples": None, "original_graph": None, "codebases": code}
    return vars(contents) | replaced | {"unknown_members": others}


def span(data, name):
    """Where a member's data is, by another reader than ours."""
    info = zipfile.ZipFile(io.BytesIO(data)).getinfo(name)
    at = info.header_offset
    lengths = np.frombuffer(data, "<u2", 2, at + 26)
    start = at + 30 + int(lengths.sum())
    return range(start, start + info.file_size)


def flipped(data, *positions, bit=0):
    damaged = bytearray(data)
    for position in positions:
        damaged[position] ^= 1 << bit
    return bytes(damaged)


def middle(data, name):
    where = span(data, name)
    return where[len(where) // 2]


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def with_manifest(data, edit, members=None):
    """The archive as a faulty or a later writer would make it: edited, and sealed again."""
    members = members_of(data) | (members or {})
    manifest = json.loads(members["manifest.json"])
    del manifest["seal"]
    edit(manifest)
    sealed = seal({name: to_json(value) for name, value in manifest.items()})
    return zipped(members | {"manifest.json": sealed})


@contextmanager
def room_for(size):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
