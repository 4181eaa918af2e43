"""Reads of URLs give one version of a file, however the server behaves."""

import gzip
import io
import itertools
import json
import zipfile

import fsspec
import pytest
import safetensors.torch
import torch

import modelarchive
from modelarchive.files.remote import failures
from support.formats import torch_saved
from support.objects import assert_same
from support.site import Reply

every_protocol = pytest.mark.parametrize("protocol", ["http", "s3", "hf"])


def weights(value):
    return {f"w{n}": torch.arange(30_000.0) + n + value for n in range(6)}


def archived(state):
    modelarchive.save(state, file := io.BytesIO(), compression=None)
    return file.getvalue()


WRITERS = {
    "archive": archived,
    "safetensors": safetensors.torch.save,
    "zip": torch_saved,
    "gzip": lambda state: gzip.compress(torch_saved(state), 0),
}
STATE = weights(0)
FILE = safetensors.torch.save(STATE)


def load(site, protocol="http", name="net"):
    url, options = site.access(protocol, name)
    return modelarchive.load(url, storage_options=options)


def at_reply(site, number, action):
    """Call `action(reply)` for that one of the replies that hold a file's bytes."""
    count = itertools.count(1)

    def alter(request, reply):
        is_data = request.method == "GET" and "ETag" in reply.headers
        return action(reply) if is_data and next(count) == number else None

    site.alter = alter


def cut(reply):
    reply.cut_at = len(reply.body) // 2


@every_protocol
@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("verb", [modelarchive.load, modelarchive.verify])
def test_a_file_that_is_replaced_is_called_replaced_and_not_damaged(site, protocol, kind, verb):
    url, options = site.access(protocol, "net")
    for number in (1, 2):
        site.files["net"] = WRITERS[kind](STATE)
        at_reply(site, number, lambda _: site.files.update(net=WRITERS[kind](weights(1))))
        with pytest.raises(OSError, match="was replaced"):
            verb(url, storage_options=options)
    assert_same(load(site, protocol), weights(1))


@every_protocol
@pytest.mark.parametrize(
    "successor", [None, b"short", safetensors.torch.save(weights(1))], ids=bool
)
def test_an_open_file_does_not_follow_its_name(site, protocol, successor):
    site.files["net"] = FILE
    url, options = site.access(protocol, "net")
    with modelarchive.open(url, storage_options=options) as archive:
        site.files = {"net": successor} if successor else {}
        with pytest.raises(OSError, match="was replaced or removed"):
            archive.tensors["w4"]


@pytest.mark.parametrize("header", ["Last-Modified", "x-amz-version-id", "x-goog-generation"])
def test_a_server_with_no_etag_is_held_to_what_it_has(site, header):
    site.files["net"] = FILE
    site.alter = lambda _, reply: reply.headers.update({header: reply.headers.pop("ETag")})
    with modelarchive.open(f"{site.url}/net") as archive:
        assert torch.equal(archive.tensors["w1"], STATE["w1"])
        site.files["net"] = safetensors.torch.save(weights(1))
        with pytest.raises(OSError, match="was replaced"):
            archive.tensors["w4"]


def test_mirrors_with_weak_etags_and_their_own_dates_are_one_version(site):
    def alter(request, reply):
        reply.headers["ETag"] = "W/" * (len(site.requests) % 2) + reply.headers["ETag"]
        reply.headers["Last-Modified"] = f"day {len(site.requests)}"

    site.files["net"], site.alter = FILE, alter
    assert_same(load(site), STATE)


def test_a_store_in_memory_keeps_the_version_that_was_opened(tmp_path):
    url = f"memory://{tmp_path.name}/net"
    fsspec.filesystem("memory").pipe_file(url, FILE)
    with modelarchive.open(url) as archive:
        modelarchive.save(weights(1), url)
        assert torch.equal(archive.tensors["w4"], STATE["w4"])


def shards(value):
    state = weights(value)
    files = {f"part {name}": safetensors.torch.save({name: state[name]}) for name in state}
    index = {"weight_map": {name: f"part {name}" for name in state}}
    return files | {"index.json": json.dumps(index).encode()}


@every_protocol
def test_shards_of_two_versions_are_not_joined(site, protocol):
    site.files = shards(0)
    url, options = site.access(protocol, "index.json")

    def alter(request, reply):
        if "w3" in request.target:
            site.files = shards(1)

    assert_same(load(site, protocol, "index.json"), STATE)
    site.alter = alter
    # Opening is enough. A shard that is small is never asked for again.
    with pytest.raises(OSError, match="was replaced"):
        modelarchive.open(url, storage_options=options)


@pytest.mark.parametrize("protocol", ["http", "hf"])
@pytest.mark.parametrize("fault", [429, 500, 503, "cut", "silent"])
@pytest.mark.parametrize("number", [1, 2, 4])
def test_a_busy_or_cut_reply_is_tried_again(site, protocol, fault, number):
    faults = {"cut": cut, "silent": lambda reply: setattr(reply, "cut_at", 0)}
    site.files["net"] = FILE
    at_reply(site, number, faults.get(fault, lambda _: Reply(fault, {})))
    assert_same(load(site, protocol), STATE)


@pytest.mark.parametrize("fault", [cut, lambda _: Reply(503, {})])
def test_s3_is_tried_again(site, fault):
    site.files["net"] = FILE
    at_reply(site, 2, fault)
    assert_same(load(site, "s3"), STATE)


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_download_that_keeps_advancing_is_never_given_up(site, has_ranges):
    step = len(FILE) // 30

    def alter(request, reply):
        reply.cut_at = step if has_ranges else step * len(site.requests)

    site.files["net"], site.alter, site.has_ranges = FILE, alter, has_ranges
    assert_same(load(site), STATE)
    assert len(site.requests) > 30


def test_only_silence_has_a_time_limit():
    from modelarchive.files.remote.web_client import with_defaults

    limits = with_defaults({})["client_kwargs"]["timeout"]
    assert limits.total is None
    assert limits.sock_read


def test_a_server_that_stays_busy_is_waited_for_as_it_asks_and_then_reported(site, monkeypatch):
    pauses = []
    monkeypatch.setattr("tenacity.nap.time.sleep", pauses.append)
    site.alter = lambda *_: Reply(503, {"Retry-After": 7})
    with pytest.raises(OSError, match=r"503\. Try again later"):
        load(site)
    assert pauses.count(7) == len(site.requests) - 1 == failures._MOST_ATTEMPTS - 1


@pytest.mark.parametrize(("status", "error"), [(403, PermissionError), (404, FileNotFoundError)])
def test_a_refusal_is_not_tried_again_and_shows_no_secret(site, status, error):
    site.alter = lambda *_: Reply(status, {})
    with pytest.raises(error, match=str(status)) as caught:
        modelarchive.load(site.url.replace("//", "//me:hush@") + "/net?signature=hush")
    assert "hush" not in str(caught.value)
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    "query",
    ["a=b%2Fc%2Bd%3D&name=%2A%27%27x", "Policy=a~b_c-&k=%7e%2f", "t=a::b&u=s3://c/d", "token"],
)
@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_query_reaches_the_server_as_given_for_an_index_and_its_shards(site, query, has_ranges):
    site.files, site.has_ranges = shards(0), has_ranges
    assert_same(modelarchive.load(f"{site.url}/index.json?{query}"), STATE)
    assert {request.target.partition("?")[2] for request in site.requests} == {query}


def test_a_signed_url_that_a_redirect_gives_is_followed_as_given_and_never_by_head(site):
    signed = "/net?a=b%2Fc%2A%7e"

    def alter(request, reply):
        if request.target == "/latest":
            return Reply(302, {"Location": signed})
        return None if (request.method, request.target) == ("GET", signed) else Reply(403, {})

    site.files["net"], site.alter = FILE, alter
    assert_same(load(site, name="latest"), STATE)


def test_options_reach_every_request(site):
    site.files = shards(0)
    options = {"headers": {"Authorization": "Bearer x"}}
    for given in (options, {"https": options, "s3": {"anon": True}}):
        assert_same(modelarchive.load(f"{site.url}/index.json", storage_options=given), STATE)
    assert {request.headers["Authorization"] for request in site.requests} == {"Bearer x"}
    site.requests.clear()
    assert_same(load(site, "hf", "index.json"), STATE)
    assert {request.headers["Authorization"] for request in site.requests} == {"Bearer hf_test"}


def test_a_server_that_compresses_whatever_it_is_asked(site):
    def alter(request, reply):
        return Reply(200, {"Content-Encoding": "gzip"}, gzip.compress(FILE, 1))

    site.alter = alter
    assert_same(load(site), STATE)


def test_an_empty_file_is_no_model(site):
    site.files["net"] = b""
    with pytest.raises(modelarchive.ArchiveError, match="empty"):
        load(site)


@pytest.mark.parametrize("protocol", ["http", "s3"])
@pytest.mark.parametrize("link", ["simplecache", "filecache", "blockcache", "zip://in/net"])
def test_chains(site, tmp_path, protocol, link):
    with zipfile.ZipFile(bundle := io.BytesIO(), "w") as members:
        members.writestr("in/net", FILE)
    site.files["net"] = bundle.getvalue() if "zip" in link else FILE
    url, inner = site.access(protocol, "net")
    options = {protocol: inner} | ({} if "zip" in link else {"cache_storage": str(tmp_path)})
    assert_same(modelarchive.load(f"{link}::{url}", storage_options=options), STATE)


@pytest.mark.parametrize("is_async", [True, False])
def test_any_other_store_is_asked_for_the_version_after_each_range(is_async):
    files = {"net": FILE}

    def info(self, path, **options):
        return {"name": path, "type": "file", "size": len(FILE), "generation": hash(files[path])}

    def cat_file(self, path, start=None, end=None, **options):
        return files[path][start:end]

    members = {"protocol": "store", "async_impl": is_async, "info": info, "cat_file": cat_file}
    store = type("Store", (fsspec.AbstractFileSystem,), members)
    fsspec.register_implementation("store", store, clobber=True)
    with modelarchive.open("store://net") as archive:
        assert torch.equal(archive.tensors["w1"], STATE["w1"])
        files["net"] = safetensors.torch.save(weights(1))
        with pytest.raises(OSError, match="was replaced"):
            archive.tensors["w4"]
