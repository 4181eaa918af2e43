"""Every verb on URLs."""

import pytest
import s3fs
import torch

import modelarchive
from support.objects import assert_same
from support.repos import CORPUS

WEIGHTS = {f"layer{n}": torch.randn(250_000) for n in range(12)}
ONE_TENSOR = 1_000_000


def test_every_verb_on_s3(s3):
    access = {"storage_options": s3}
    assert modelarchive.save(WEIGHTS, "s3://models/a.marz", **access).path == "s3://models/a.marz"
    assert_same(modelarchive.load("s3://models/a.marz", **access), WEIGHTS)
    assert modelarchive.verify("s3://models/a.marz", **access).ok
    s3fs.S3FileSystem(**s3).put_file(CORPUS / "torch1.0-nn-cnn/model.pt", "models/old.pt")
    written = [modelarchive.migrate("s3://models/old.pt", **access).path for _ in "12"]
    assert written == ["s3://models/old.marz", "s3://models/old_2.marz"]
    with pytest.raises(FileNotFoundError, match="s3://models/none"):
        modelarchive.load("s3://models/none", **access)


def test_one_tensor_on_s3_costs_about_its_bytes(s3, monkeypatch):
    modelarchive.save(WEIGHTS, "s3://models/b.marz", storage_options=s3)
    call, fetched = s3fs.S3FileSystem._call_s3, []

    async def counted(self, method, *args, **kwargs):
        answer = await call(self, method, *args, **kwargs)
        fetched.append(answer["ContentLength"] if method == "get_object" else 0)
        return answer

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
    with modelarchive.open("s3://models/b.marz", storage_options=s3) as archive:
        assert torch.equal(archive.tensors["layer5"], WEIGHTS["layer5"])
    assert ONE_TENSOR / 2 < sum(fetched) < ONE_TENSOR * 1.2


def test_a_failed_upload_leaves_the_old_object_and_no_parts(s3, monkeypatch):
    url, filesystem = "s3://models/c.marz", s3fs.S3FileSystem(**s3)
    modelarchive.save("old", url, storage_options=s3)
    call, put = s3fs.S3FileSystem._call_s3, s3fs.S3FileSystem._put_file

    async def failing(self, method, *args, **kwargs):
        if kwargs.get("PartNumber") == 2:
            raise OSError("the connection was lost")
        return await call(self, method, *args, **kwargs)

    async def in_small_parts(self, *args, **kwargs):
        return await put(self, *args, **kwargs, chunksize=5 << 20)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", failing)
    monkeypatch.setattr(s3fs.S3FileSystem, "_put_file", in_small_parts)
    # A cached file system has bound the method already.
    fresh = {**s3, "skip_instance_cache": True}
    with pytest.raises(OSError, match="connection was lost"):
        modelarchive.save(WEIGHTS, url, compression=None, storage_options=fresh)
    assert modelarchive.load(url, storage_options=s3) == "old"
    assert filesystem.list_multipart_uploads("models") == []


def test_a_missing_extra_says_what_to_install():
    with pytest.raises(ImportError, match=r"(?i)install.*lakefs"):
        modelarchive.load("lakefs://repo/main/x.marz")


def test_a_bucket_with_versions_goes_on_giving_the_one_that_was_opened(s3):
    filesystem, url = s3fs.S3FileSystem(**s3), "s3://versioned/a.marz"
    filesystem.mkdir("versioned")
    filesystem.make_bucket_versioned("versioned")
    modelarchive.save(WEIGHTS, url, storage_options=s3)
    with modelarchive.open(url, storage_options=s3 | {"version_aware": True}) as archive:
        modelarchive.save("newer", url, storage_options=s3)
        assert torch.equal(archive.tensors["layer5"], WEIGHTS["layer5"])
