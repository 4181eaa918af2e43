"""Files that several calls wrote, and files with something after their last object."""

import bz2
import gzip
import io
import itertools
import lzma
import pickle
import zipfile
import zlib

import numpy as np
import pytest
import torch
import zstandard

import modelarchive
from modelarchive.report import Report
from support.formats import contents_of, quoting, torch_saved, value_of


def packed(compress):
    return lambda value, file: file.write(compress(pickle.dumps(value)))


def legacy(value, file):
    torch.save(value, file, _use_new_zipfile_serialization=False)


WRITERS = {
    "zip": torch.save,
    "legacy": legacy,
    "pickle": pickle.dump,
    "text pickle": lambda value, file: pickle.dump(value, file, 0),
    "npz": lambda value, file: np.savez(file, **value),
    "zlib": packed(zlib.compress),
    "gzip": packed(gzip.compress),
    "bz2": packed(bz2.compress),
    "xz": packed(lzma.compress),
    "zstd": packed(zstandard.compress),
}


def written(*writers, between=b""):
    file = io.BytesIO()
    for number, writer in enumerate(writers):
        WRITERS[writer]({"w": torch.full((3,), float(number))}, file)
        file.write(between)
    return file.getvalue()


@pytest.mark.parametrize("writers", [*itertools.product(WRITERS, repeat=2), ("zip",) * 4], ids=str)
def test_every_object_is_kept_in_its_order(writers):
    report = Report()
    found = value_of(written(*writers), report)
    assert [each["w"].tolist() for each in found] == [[n] * 3 for n in range(len(writers))]
    assert [f"holds {len(writers)} objects" in warning for warning in report.warnings] == [True]


@pytest.mark.parametrize("writer", WRITERS)
def test_padding_is_passed_over_and_hides_nothing(writer):
    padding = bytes(70_000) + b"\n"
    assert len(value_of(written(writer, writer, between=padding))) == 2
    assert not contents_of(written(writer, between=padding))[1].warnings
    for after in (b"\xf7junk", padding + b"\xf7junk"):
        report = Report()
        assert value_of(written(writer) + after, report)["w"].tolist() == [0] * 3
        assert ["last 5 bytes" in warning for warning in report.warnings] == [True]


@pytest.mark.parametrize("writer", ["zip", "legacy", "pickle"])
def test_a_last_object_that_is_cut_short_is_an_error(writer):
    first = len(written(writer))
    with pytest.raises(modelarchive.CorruptArchiveError, match=f"(?s)truncated.*first {first:,}"):
        contents_of(written(writer, writer)[:-30])


def test_a_first_zip_that_is_cut_short_is_reported():
    _, report = contents_of(written("zip")[:500] + written("zip"))
    assert "first 500 bytes" in report.warnings[0]


def test_a_zip_among_a_tensors_bytes_is_only_data():
    inner = torch.frombuffer(bytearray(written("zip")), dtype=torch.uint8)
    assert torch.equal(value_of(torch_saved(inner)), inner)
    first, second = value_of(torch_saved(inner) * 2)
    assert torch.equal(first, inner)
    assert torch.equal(second, inner)


def test_a_zip_of_something_else_at_the_end_does_not_cost_the_model():
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w") as zipped:
        zipped.writestr("train.py", "pass")
    report = Report()
    assert value_of(written("zip") + code.getvalue(), report)["w"].tolist() == [0] * 3
    assert f"last {code.tell()} bytes" in report.warnings[0]


def test_two_classes_of_one_name_are_not_taken_for_one():
    one, two = (quoting("net", f"class Net:\n    size = {size}\n") for size in (1, 2))
    assert len(contents_of(one + one)[0].graph.root) == 2
    with pytest.raises(modelarchive.UnsupportedFormatError, match=f"byte {len(one)}"):
        contents_of(one + two)


def archived(value):
    modelarchive.save(value, file := io.BytesIO())
    return file.getvalue()


def test_an_archive_that_shares_its_file_is_not_taken_for_all_of_it():
    one, two = archived([1]), archived([2])
    for first, second in ((one, two), (one, written("zip")), (written("legacy"), two)):
        with pytest.raises(modelarchive.UnsupportedFormatError, match=f"byte {len(first):,}"):
            modelarchive.load(io.BytesIO(first + second))
    assert modelarchive.load(io.BytesIO(one + bytes(600))) == [1]
    with pytest.warns(modelarchive.ArchiveWarning, match="last 4 bytes"):
        assert modelarchive.load(io.BytesIO(one + b"more")) == [1]
