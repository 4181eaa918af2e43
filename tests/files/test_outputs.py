"""A save leaves the old file or a whole new one, and nothing else."""

import errno
import io
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

from modelarchive import container
from modelarchive.contents import Contents
from modelarchive.files import outputs
from modelarchive.files.inputs import open_input
from modelarchive.graph.nodes import Graph, Storage, Tensor
from support.container import (
    everything,
    input_of,
    model,
    read,
    room_for,
    weights,
    written,
)

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")
NEW = written(model())


@pytest.fixture(params=["nameless draft", "named draft"])
def path(request, tmp_path, monkeypatch):
    if request.param == "named draft":
        monkeypatch.setattr(outputs, "open_nameless", lambda folder, mode: None)
    return tmp_path / "x.marz"


def save(file, contents=None, **options):
    container.write_archive(contents or model(), file, compression="zstd", **options)


def folder_of(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def interrupted():
    class Failing(Storage):
        nbytes = 1 << 25

        def read_into(self, target, start=0):
            if start >= 1 << 24:
                raise KeyboardInterrupt

    return Contents(Graph(Tensor("uint8", (1 << 25,), Failing(), (1,))))


def refuse(path):
    assert Path(path).read_bytes() == NEW
    raise KeyboardInterrupt


def test_a_failure_leaves_the_old_file_and_no_litter(path):
    path.write_bytes(b"old")
    for options in ({"contents": interrupted()}, {"approve": refuse}):
        with pytest.raises(KeyboardInterrupt):
            save(path, **options)
        assert folder_of(path) == {"x.marz": b"old"}
    save(path)
    assert folder_of(path) == {"x.marz": NEW}


@posix
@pytest.mark.parametrize("large", [False, True])
def test_a_full_disk(path, large):
    path.write_bytes(b"old")
    with pytest.raises(OSError, match="too large") as caught, room_for(1000):
        save(path, model(large))
    assert caught.value.filename == str(path)
    assert folder_of(path) == {"x.marz": b"old"}


def test_the_data_is_synced_before_the_rename_and_the_folder_after(path, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append((os.fstat(fd), path.exists())))
    save(path)
    assert (seen[0][0].st_size, seen[0][1]) == (len(NEW), False)
    if sys.platform != "win32":
        assert (stat.S_ISDIR(seen[1][0].st_mode), seen[1][1]) == (True, True)


KILLED = """import os, signal, sys
from modelarchive import container
from modelarchive.files import outputs
from modelarchive.contents import Contents
from modelarchive.graph.nodes import Graph, Storage, Tensor

class Fatal(Storage):
    nbytes = 1 << 26
    def read_into(self, target, start=0):
        if start >= 3 << 24:
            os.kill(os.getpid(), signal.SIGKILL)

if sys.argv[2] == "named":
    outputs.open_nameless = lambda folder, mode: None
contents = Contents(Graph(Tensor("uint8", (1 << 26,), Fatal(), (1,))))
container.write_archive(contents, sys.argv[1], compression=None)
"""


@posix
@pytest.mark.parametrize("draft", ["default", "named"])
def test_a_kill(tmp_path, draft):
    path = tmp_path / "x.marz"
    path.write_bytes(b"old")
    assert subprocess.run([sys.executable, "-c", KILLED, path, draft]).returncode == -signal.SIGKILL
    left = folder_of(path)
    assert left.pop("x.marz") == b"old"
    assert left or draft == "default"
    for name, data in left.items():
        assert (name[0], name.rpartition(".")[2]) == (".", "partial")
        assert not container.is_archive(input_of(data))


KILLED_IN_THE_CHECK = """import os, signal, sys
from modelarchive.files.outputs import open_output

with open_output(sys.argv[1], approve=lambda _: os.kill(os.getpid(), signal.SIGKILL)) as write:
    write(b"whole")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs files with no name")
@pytest.mark.parametrize("file", ["x.marz", "memory://x.marz", os.devnull])
def test_a_kill_while_a_draft_is_checked_leaves_nothing(tmp_path, monkeypatch, file):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", KILLED_IN_THE_CHECK, file], cwd=tmp_path)
    assert (done.returncode, os.listdir(tmp_path)) == (-signal.SIGKILL, [])


@posix
def test_a_full_temporary_folder_is_named():
    with pytest.raises(OSError, match="TMPDIR"), room_for(1000):
        save("memory://full.marz")
    assert not fsspec.filesystem("memory").exists("full.marz")


def test_two_writers_and_a_reader(path):
    versions = [Contents(Graph(weights(100_000, seed=seed))) for seed in (1, 2)]
    whole = list(map(written, versions))
    save(path, versions[0])
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(save, path, contents) for contents in versions * 5]
        while not all(writer.done() for writer in writers):
            assert path.read_bytes() in whole
    assert [writer.exception() for writer in writers] == [None] * 10
    assert folder_of(path) in [{"x.marz": data} for data in whole]


@pytest.mark.parametrize("has_links", [True, False])
def test_without_overwrite_the_first_writer_wins(path, has_links, monkeypatch):
    def no_links(*arguments):
        raise OSError(errno.EPERM, "no hard links here")

    if not has_links:
        monkeypatch.setattr(outputs, "open_nameless", lambda folder, mode: None)
        monkeypatch.setattr(os, "link", no_links)
    with pytest.raises(FileExistsError):
        save(path, overwrite=False, approve=lambda draft: path.write_bytes(b"rival"))
    assert folder_of(path) == {"x.marz": b"rival"}
    path.unlink()
    save(path, overwrite=False)
    assert folder_of(path) == {"x.marz": NEW}


@posix
def test_saving_over_the_file_that_is_being_read(path):
    save(path, model(large=True))
    with open_input(path) as input:
        contents = container.read_contents(input)
        container.write_archive(contents, path, compression=None)
        assert everything(contents) == everything(read(path.read_bytes()))


@posix
def test_permissions(path):
    before = os.umask(0o027)
    try:
        save(path)
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.chmod(0o604)
    save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o604


@posix
def test_a_read_only_file_is_treated_as_open_treats_it(path):
    path.write_bytes(b"old")
    path.chmod(0o444)
    if os.geteuid() == 0:
        os.chown(path, 1234, 4321)
        save(path)
        assert (path.stat().st_uid, path.stat().st_gid) == (1234, 4321)
    else:
        with pytest.raises(PermissionError):
            save(path)
        assert path.read_bytes() == b"old"


@posix
def test_a_symbolic_link_is_written_through(path):
    link = path.with_name("latest")
    link.symlink_to(path.name)
    for _ in ("dangling", "pointing at a file"):
        save(link)
        assert link.is_symlink()
        assert path.read_bytes() == NEW


@posix
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        save(tmp_path / "pipe")
    assert received.result() == NEW
    assert (tmp_path / "pipe").is_fifo()


def test_errors_name_the_path_that_was_given(path):
    with pytest.raises(FileNotFoundError) as caught:
        save(path / "y.marz")
    assert caught.value.filename == str(path / "y.marz")
    for folder in (path.parent, f"{path}/"):
        with pytest.raises((IsADirectoryError, PermissionError)):
            save(folder)
    with pytest.raises(TypeError, match="'wb'"):
        save(io.StringIO())


def test_the_longest_file_name(path):
    longest = path.with_name("\U0001f600" * 62 + ".marz")
    save(longest)
    assert longest.read_bytes() == NEW


def test_streams_that_only_write():
    class Trickle(io.RawIOBase):
        data = b""

        def write(self, data):
            self.data += data[:100]
            return len(data[:100])

    class Bare:
        data = b""

        def write(self, data):
            self.data += data

    for stream in (Trickle(), Bare()):
        save(stream)
        assert stream.data == NEW


def test_a_stream_gets_nothing_unless_approved():
    stream = io.BytesIO()
    with pytest.raises(KeyboardInterrupt):
        save(stream, approve=refuse)
    save(stream, approve=lambda path: None)
    assert stream.getvalue() == NEW


def test_urls(tmp_path, monkeypatch):
    memory, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}/x.marz"
    save(url)
    with pytest.raises(FileExistsError):
        save(url, overwrite=False)
    with pytest.raises(KeyboardInterrupt):
        save(url, interrupted())

    def cut_short(self, local, remote):
        self.pipe_file(remote, b"part")
        raise ConnectionError

    monkeypatch.setattr(type(memory), "put_file", cut_short)
    with pytest.raises(ConnectionError):
        save(url)
    assert list(memory.cat(f"/{tmp_path.name}/*").values()) == [NEW]
    assert len(memory.find(f"/{tmp_path.name}")) == 1
    save((tmp_path / "x.marz").as_uri())
    assert (tmp_path / "x.marz").read_bytes() == NEW


def test_a_write_that_fails_in_the_background_fails_the_save(path, monkeypatch):
    def failing(descriptor):
        raise OSError(errno.EIO, "lost")

    monkeypatch.setattr(outputs, "_WRITEBACK", 1)
    monkeypatch.setattr(outputs, "_sync_data", failing)
    before = set(path.parent.iterdir())
    with pytest.raises(OSError, match=path.name):
        container.write_archive(model(), path, compression=None)
    assert set(path.parent.iterdir()) == before
