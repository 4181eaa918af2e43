"""The command, real servers on loopback, and what keeps the suite quick."""

import gc
import os
import sys
from functools import cache
from importlib.machinery import SourceFileLoader

import pytest

from modelarchive.files.remote import failures
from modelarchive.restore.importer import unloading
from support.commands import run as run
from support.index import index as index
from support.site import Site


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    # The collector would go through the libraries again and again as the tests import them.
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="session")
def _bytecode_only_for_the_environment():
    """Tests list the folders of their own modules, and edit one faster than its time can show."""
    write = SourceFileLoader.set_data

    def set_data(loader, path, *args, **kwargs):
        if path.startswith(sys.prefix + os.sep):
            write(loader, path, *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SourceFileLoader, "set_data", set_data)
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        yield


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    # Every tenth load of archived code runs the collector, which would go through all the
    # libraries that the tests have imported.
    gc.collect()
    # What is frozen is never freed, and each save goes through `sys.modules`.
    unloading._unload_unused()
    gc.freeze()


@pytest.fixture(scope="session")
def _aws_endpoints_read_once():
    """Each new client would parse a megabyte of them. Its other data it edits, and cannot share."""
    from botocore.loaders import JSONFileLoader

    load = JSONFileLoader().load_file
    once = cache(load)

    def load_file(_, path):
        return once(path) if os.path.basename(path) == "endpoints" else load(path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(JSONFileLoader, "load_file", load_file)
        yield


# moto keeps its buckets for the whole process, whichever server made them.
@pytest.fixture(scope="session")
def s3(_aws_endpoints_read_once):
    """The storage options for an S3 server that has a bucket named `models`."""
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    options = {
        "key": "test",
        "secret": "test",
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "client_kwargs": {"region_name": "eu-west-1"},
    }
    s3fs.S3FileSystem(**options).mkdir("models")
    yield options
    server.stop()


@pytest.fixture
def site(_aws_endpoints_read_once):
    with Site() as site:
        yield site


@pytest.fixture(autouse=True)
def _no_pause_between_tries(monkeypatch):
    monkeypatch.setattr(failures, "_backoff", lambda state: 0)
