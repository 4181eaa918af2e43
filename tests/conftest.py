"""The command, real servers on loopback, and what keeps the suite quick."""

import gc

import pytest

from modelarchive.files.remote import failures
from support.commands import run as run
from support.index import index as index
from support.site import Site


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    # Every tenth load of archived code runs the collector, which would go through all the
    # libraries that the tests have imported.
    gc.collect()
    gc.freeze()


# moto keeps its buckets for the whole process, whichever server made them.
@pytest.fixture(scope="session")
def s3():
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
def site():
    with Site() as site:
        yield site


@pytest.fixture(autouse=True)
def _no_pause_between_tries(monkeypatch):
    monkeypatch.setattr(failures, "_backoff", lambda state: 0)
