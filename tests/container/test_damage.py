"""Damage is harmless or reported, and a manifest that lies is refused."""

import copy
import io
import json
import random
import struct
import zipfile
from functools import reduce
from operator import getitem

import pytest

from modelarchive import container
from modelarchive.container.manifest import digest_of
from modelarchive.errors import ArchiveError, CorruptArchiveError, UnsupportedFormatError
from modelarchive.files.inputs import open_input
from modelarchive.limits import Limits
from support.container import (
    COMPRESSIONS,
    bytes_of,
    everything,
    flipped,
    input_of,
    members_of,
    middle,
    model,
    node,
    read,
    span,
    weights,
    with_manifest,
    written,
    zipped,
)

each_compression = pytest.mark.parametrize("compression", COMPRESSIONS)


def assert_never_wrong(data, positions, rng):
    expected = everything(read(data))
    for position in positions:
        damaged = flipped(data, position, bit=rng.randrange(8))
        assert container.is_archive(input_of(damaged))
        assert container.find_damage(input_of(damaged)), position
        try:
            found = everything(read(damaged))
        except CorruptArchiveError:
            continue
        assert found == expected, position


@each_compression
def test_flips(compression):
    data, rng = written(model(), compression), random.Random(0)
    assert_never_wrong(data, rng.sample(range(len(data)), 500), rng)


@pytest.mark.slow
@each_compression
def test_a_flip_in_every_byte_and_10_000_in_a_large_file(compression):
    data, rng = written(model(), compression), random.Random(1)
    assert_never_wrong(data, range(len(data)), rng)
    data = written(model(large=True), compression)
    inside = [span(data, name) for name in members_of(data) if len(span(data, name)) > 1 << 20]
    anywhere = rng.sample(range(len(data)), 5000)
    ends = [at for at in range(len(data)) if not any(at in blob for blob in inside)]
    assert_never_wrong(data, anywhere + rng.choices(ends, k=5000), rng)


@each_compression
def test_every_truncation_is_refused(compression):
    data = written(model(), compression)
    for size in range(len(data)):
        with pytest.raises(CorruptArchiveError, match="truncated"):
            read(data[:size])
    assert container.is_archive(input_of(data[:100]))


@each_compression
def test_damage_names_its_member_and_costs_no_other(compression):
    data = written(model(large=True), compression)
    name = "tensors/second" + (".npy" if compression is None else "")
    row = container.read_manifest(input_of(data))["members"][name]["pieces"][0]
    header = zipfile.ZipFile(io.BytesIO(data)).getinfo(name).header_offset
    for position in (middle(data, name), span(data, "pieces.bin")[row * 36 + 9], header):
        state = read(flipped(data, position)).graph.root.state
        with pytest.raises(CorruptArchiveError, match=f"(?s){name}: .*salvage"):
            bytes_of(state["second"].storage)
        assert bytes_of(state["first"].storage) == bytes_of(weights(700, 800, seed=1).storage)


def test_all_damaged_members_are_listed():
    data = written(model())
    names = ["graph.pkl", "src/net.py", "tensors/first", "tensors/second"]
    damaged = flipped(data, *(middle(data, name) for name in names))
    assert [p.partition(":")[0] for p in container.find_damage(input_of(damaged))] == names
    with pytest.raises(CorruptArchiveError, match=r"(?s)graph\.pkl.*src/net\.py"):
        read(damaged)


def test_a_damaged_header_cannot_shift_a_mapping(tmp_path):
    data = written(model(), None)
    header = zipfile.ZipFile(io.BytesIO(data)).getinfo("tensors/first.npy").header_offset
    (tmp_path / "x").write_bytes(flipped(data, header + 28, bit=6))
    with open_input(tmp_path / "x") as input, pytest.raises(CorruptArchiveError, match="first"):
        container.read_contents(input).graph.root.state["first"].storage.mapped()


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("manifest.json", b"float32", b"int32"), ("src/net.py", b"pkg", b"sys")],
)
def test_an_edit_with_a_zip_tool_is_noticed(name, old, new):
    members = members_of(written(model()))
    with pytest.raises(CorruptArchiveError, match=f"{name}: .*digest"):
        read(zipped(members | {name: members[name].replace(old, new)}))


def test_added_missing_and_repeated_members_are_noticed():
    members = members_of(written(model()))
    assert container.find_damage(input_of(zipped(members | {"x": b""}))) == [
        "x: the manifest does not list it"
    ]
    twice = zipped(members | {"src/net.pY": b""}).replace(b"net.pY", b"net.py")
    with pytest.raises(CorruptArchiveError, match="twice"):
        read(twice)
    del members["tensors/first"]
    assert "tensors/first: it is missing" in container.find_damage(input_of(zipped(members)))[0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"version": "2.0", "tensors": 0}, "'2.0'"), ({"required_features": ["deltas"]}, "deltas")],
)
def test_a_later_format_is_refused_by_name(fields, message):
    members = members_of(written(model()))
    manifest = json.dumps(json.loads(members["manifest.json"]) | fields)
    with pytest.raises(UnsupportedFormatError, match=f"(?s){message}.*Upgrade"):
        read(zipped(members | {"manifest.json": manifest}))


def setting(path, value):
    return lambda manifest: reduce(getitem, path[:-1], manifest).__setitem__(path[-1], value)


NET = ("codebases", "src", "modules", "net")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("tensors", "first", "shape"), [8, 7], "reaches 224 bytes"),
        (("tensors", "column", "offset"), 6, "reaches 196 bytes"),
        (("tensors", "column", "strides"), [-1], "not a list of sizes"),
        (("tensors", "first", "shape"), [2] * 100_000, "its shape"),
        (("tensors", "first", "dtype"), "object", "dtype 'object' is unknown"),
        (("tensors", "first", "storage"), "graph.pkl", "not listed as a blob"),
        (("members", "tensors/first", "nbytes"), 1 << 60, "contradict"),
        (("members", "tensors/first", "nbytes"), 1 << 10, "tensors/first: a"),
        (("members", "graph.pkl", "size"), 1 << 19, "it lists"),
        (("members", "../x"), {"size": 0, "digest": digest_of(b"")}, "inside its folder"),
        ((*NET, "path"), "/etc/net.py", "inside its folder"),
        ((*NET, "member"), "src/pkg/a.txt", "two files"),
        ((*NET, "encoding"), "zlib", "not text in 'zlib'"),
        ((*NET, "encoding"), "no_such_module", "not text in"),
    ],
)
def test_a_manifest_that_contradicts_the_file(path, value, message):
    with pytest.raises(CorruptArchiveError, match=message):
        everything(read(with_manifest(written(model()), setting(path, value))))


def paths_in(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


def test_no_value_anywhere_gives_a_bare_error():
    data = written(model())
    paths = list(paths_in(container.read_manifest(input_of(data))))[1:]
    rng, refused = random.Random(0), 0
    for path in paths:
        values = rng.sample([None, -1, 1 << 62, 0.5, "", "x", [], [[]], [7, 7], {}, {"x": {}}], 3)
        edits = [setting(path, copy.deepcopy(value)) for value in values]
        for edit in [*edits, lambda m, path=path: reduce(getitem, path[:-1], m).pop(path[-1])]:
            try:
                written(read(with_manifest(data, edit)), None)
            except ArchiveError:
                refused += 1
    assert refused > 2 * len(paths)


@pytest.mark.parametrize("text", [b"", b"[]", b"\xff", b"[" * 100_000, b"1" * 10_000, b"{}"])
def test_a_manifest_that_is_not_one(text):
    with pytest.raises(CorruptArchiveError, match=r"manifest\.json"):
        read(zipped(members_of(written(model())) | {"manifest.json": text}))


@pytest.mark.parametrize("limit", ["manifest_bytes", "members", "expansion"])
def test_limits_name_themselves(limit):
    contents = model()
    contents.graph.root.state["zeros"] = node([0.0] * 100_000)
    with pytest.raises(CorruptArchiveError, match=f"Limits\\({limit}="):
        container.read_contents(input_of(written(contents), Limits(**{limit: 10})))


def test_a_directory_that_is_only_claimed():
    data = bytearray(written(model()))
    struct.pack_into("<QQ", data, data.rindex(b"PK\6\6") + 32, 1 << 40, 1 << 50)
    with pytest.raises(CorruptArchiveError, match="end record"):
        read(bytes(data))


def test_a_repacked_archive_cannot_expand_past_the_limit():
    members = members_of(written(model())) | {"x": bytes(1 << 20)}
    with pytest.raises(CorruptArchiveError, match="expansion"):
        container.read_contents(
            input_of(zipped(members, zipfile.ZIP_DEFLATED), Limits(expansion=10))
        )
