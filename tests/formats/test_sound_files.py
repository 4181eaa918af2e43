"""A sound file is read, or refused for the true reason. It is never called damaged."""

import bz2
import contextlib
import copyreg
import errno
import gzip
import io
import itertools
import json
import lzma
import pickle
import struct
import subprocess
import sys
import zipfile
import zlib
from fractions import Fraction

import numpy as np
import pytest
import torch
import zstandard

import modelarchive
from modelarchive.container.entries import tensor_from
from support.formats import torch_saved, value_of
from support.repos import CORPUS

SAVED = torch_saved({"w": torch.ones(3)})


def long_window(data, **options):
    settings = zstandard.ZstdCompressionParameters(window_log=31, hash_log=10, chain_log=10)
    coder = zstandard.ZstdCompressor(compression_params=settings, **options).compressobj()
    return coder.compress(data) + coder.flush()


def in_pieces(compress, before=b"", after=b""):
    return b"".join(before + compress(part) + after for part in (SAVED[:300], SAVED[300:]))


def repacked(data, method, comment=b""):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", method) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
        new.comment = comment
    return file.getvalue()


def archive():
    modelarchive.save({"w": torch.ones(3)}, file := io.BytesIO())
    return file.getvalue()


READ = {
    "zstd --long": lambda: long_window(SAVED),
    "pzstd": lambda: in_pieces(zstandard.compress, before=struct.pack("<III", 0x184D2A50, 4, 0)),
    "bgzip": lambda: in_pieces(gzip.compress) + gzip.compress(b""),
    "pbzip2": lambda: in_pieces(bz2.compress),
    "padded xz": lambda: in_pieces(lzma.compress, after=bytes(8)),
    "zip of lzma": lambda: repacked(SAVED, zipfile.ZIP_LZMA),
    "archive with a new comment": lambda: repacked(archive(), zipfile.ZIP_DEFLATED, b"backup"),
}


@pytest.mark.parametrize("kind", READ)
def test_it_is_read(kind):
    assert modelarchive.load(io.BytesIO(READ[kind]()))["w"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress, bz2.compress, lzma.compress])
def test_a_stream_that_gives_several_chunks_from_one_feed(compress):
    value = np.zeros(9 << 20, np.uint8)
    value[-1] = 1
    limits = modelarchive.Limits(expansion=1 << 30)
    found = modelarchive.load(io.BytesIO(compress(pickle.dumps(value))), limits=limits)
    assert np.array_equal(found, value)


def deflate64():
    data = bytearray(repacked(SAVED, zipfile.ZIP_DEFLATED))
    at = -1
    while (at := data.find(b"PK\1\2", at + 1)) >= 0:
        data[at + 10] = 9
    return bytes(data)


def with_extension_code():
    copyreg.add_extension("fractions", "Fraction", 240)
    try:
        return pickle.dumps(Fraction(1, 2))
    finally:
        copyreg.remove_extension("fractions", "Fraction", 240)


def with_dictionary():
    words = zstandard.train_dictionary(1000, [b"%d sample %d" % (n, n * n) for n in range(999)])
    return zstandard.ZstdCompressor(dict_data=words).compress(SAVED)


def with_unknown_filter():
    data = bytearray(lzma.compress(SAVED))
    # The block header: its size, its flags, the filter's id, and a checksum.
    assert data[12:15] == b"\x02\x00\x21"
    data[14] = 0x3F
    data[20:24] = struct.pack("<I", zlib.crc32(data[12:20]))
    return bytes(data)


def renaming(value, old, new):
    data = torch_saved(value, _use_new_zipfile_serialization=False)
    assert old in data
    return data.replace(old, new)


def newer_dtype():
    data = torch_saved(torch.ones(1).to(torch.float8_e5m2))
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"float8_e5m2", b"float8_e9m9"))
    return file.getvalue()


REFUSED = {
    "zip method 9": deflate64,
    "zip method 12": lambda: repacked(archive(), zipfile.ZIP_BZIP2),
    "feature of zstd": with_dictionary,
    "feature of xz": with_unknown_filter,
    "kept outside": lambda: pickle.dumps(np.ones(3), 5, buffer_callback=[].append),
    "copyreg": with_extension_code,
    "protocol 6": lambda: b"\x80\x06" + pickle.dumps({"epoch": 1}, 5)[2:],
    "float8_e9m9": newer_dtype,
    "NewerStorage": lambda: renaming(torch.ones(1), b"FloatStorage", b"NewerStorage"),
    "version 4": lambda: b"\x93NUMPY\4\0" + bytes(120),
    "then a zip": lambda: b"\xf7 my own header" + SAVED,
    "is text": lambda: b"x^2 is the loss.\n",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_it_is_refused_as_unsupported(reason):
    with pytest.raises(modelarchive.UnsupportedFormatError, match=reason) as caught:
        modelarchive.load(io.BytesIO(REFUSED[reason]()))
    assert "damaged" not in str(caught.value)


def test_a_file_past_a_limit():
    limits = modelarchive.Limits(members=1)
    for data in (SAVED, SAVED * 2, archive()):
        (problem,) = modelarchive.verify(io.BytesIO(data), limits=limits).problems
        assert ("Limits(members=" in problem, "damaged" in problem) == (True, False)


class FailingDisk(io.BytesIO):
    reads_left = 0

    def read(self, size=-1):
        self.reads_left -= 1
        if self.reads_left == -1:
            raise OSError(errno.EIO, "Input/output error")
        return super().read(size)


@pytest.mark.filterwarnings("ignore:.*holds 2 objects")
@pytest.mark.parametrize("kind", [*READ, "twice"])
def test_a_read_that_fails_is_an_os_error(kind):
    data = SAVED * 2 if kind == "twice" else READ[kind]()
    for reads in itertools.count():
        file = FailingDisk(data)
        file.reads_left = reads
        with contextlib.suppress(OSError):
            modelarchive.load(file)
            if file.reads_left >= 0:
                break
    assert reads > 3


def inspected_without(modules, file):
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); import modelarchive.cli as c"
    command = [sys.executable, "-c", f"{code}; c.main()", "inspect", file, "--json"]
    done = subprocess.run(command, capture_output=True, timeout=300)
    return done.returncode, json.loads(done.stdout)


def test_a_python_that_was_built_without_bz2_and_lzma(tmp_path):
    files = {"x.pt": SAVED, "x.xz": lzma.compress(SAVED), "x.zip": READ["zip of lzma"]()}
    for (name, data), status in zip(files.items(), (0, 7, 3), strict=True):
        (tmp_path / name).write_bytes(data)
        assert inspected_without(["bz2", "lzma"], tmp_path / name)[0] == status


def test_torchscript_is_inspected_without_torch():
    file = CORPUS / "torch1.4-control-torchscript/model.pt"
    status, manifest = inspected_without(["torch"], file)
    with modelarchive.open(file) as opened:
        expected = {name: list(t["shape"]) for name, t in opened.manifest["tensors"].items()}
    assert status == 0
    assert {name: t["shape"] for name, t in manifest["tensors"].items()} == expected != {}


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
@pytest.mark.skipif(not hasattr(torch._utils, "_rebuild_nested_tensor"), reason="torch is too old")
def test_a_nested_tensor_has_its_length_as_its_shape():
    data = torch_saved({"n": torch.nested.nested_tensor([torch.ones(4), torch.ones(3)])})
    modelarchive.migrate(io.BytesIO(data), new := io.BytesIO())
    entry = json.loads(zipfile.ZipFile(new).read("manifest.json"))["tensors"]["n"]
    assert (entry["shape"], [len(each) for each in value_of(data)["n"].unbind()]) == ([2], [4, 3])
    # As the first release wrote it.
    assert tensor_from(entry | {"shape": []}, lambda slot: None).shape == (2,)
