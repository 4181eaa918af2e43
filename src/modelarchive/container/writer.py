"""`Contents` -> archive. Threads code and hash pieces, and the caller's writes them in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import zstandard
from blake3 import blake3

from modelarchive.container.entries import TensorEntry
from modelarchive.container.labels import label_of
from modelarchive.container.manifest import digest_of, seal, to_json
from modelarchive.container.members import ROW, Piece
from modelarchive.container.names import INDEX, MANIFEST, OUTLINE
from modelarchive.container.plan import Base, Match, Member, Plan, npy_header
from modelarchive.container.storages import ZstdBlob, load_codec
from modelarchive.container.zip_writer import ZipWriter
from modelarchive.contents import Contents
from modelarchive.errors import CaptureError
from modelarchive.files import Bytes
from modelarchive.files.inputs import File
from modelarchive.files.outputs import Approve, open_output
from modelarchive.limits import DEFAULT_LIMITS
from modelarchive.tensors.chunks import CHUNK, chunk_count
from modelarchive.util.collector import collector_paused
from modelarchive.util.progress import Advance, tracking
from modelarchive.util.signals import program_handlers
from modelarchive.util.threads import WORTH_A_THREAD, Pool, Spare, Task, in_order, thread_count

#: A piece's bytes and their digest.
_Coded = tuple[Bytes, bytes]
_counterparts = Spare(lambda: memoryview(bytearray(CHUNK)))


def write_archive(
    contents: Contents,
    file: File,
    *,
    compression: str | None,
    storage_options: Mapping[str, Any] | None = None,
    progress: bool = False,
    overwrite: bool = True,
    approve: Approve | None = None,
    base: Base | None = None,
) -> bool:
    """Write `contents` whole or not at all. Returns whether anything of `base` was of use.

    `approve` is given the path of the finished file before it is published, and may raise.
    """
    if compression not in ("zstd", None):
        raise ValueError(f'compression must be "zstd" or None, not {compression!r}.')
    with collector_paused():
        plan = Plan(contents, compression or "npy", base)
        fields = {name: _field(name, value) for name, value in plan.manifest.items()}
    total = sum(member.storage.nbytes for member in plan.blobs)
    with (
        open_output(file, storage_options, overwrite, approve) as write,
        tracking("Writing", total, progress) as advance,
    ):
        _ArchiveWriter(ZipWriter(write), advance).write(plan, fields)
    return plan.has_base


def _field(name: str, value: Any) -> str:
    try:
        return to_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise CaptureError(
            f"The archive's {name} cannot be written as JSON: {error}.",
            remedy="Use text, finite numbers, booleans, None, lists and dictionaries.",
        ) from None


class _Job(NamedTuple):
    member: Member
    #: Which of the member's pieces it makes.
    number: int
    code: Callable[[], _Coded]


def _jobs(member: Member, copies: bool) -> Iterator[_Job]:
    storage, tensor, match = member.storage, member.tensor, member.match
    is_as_wanted = not match.counterpart if match else type(storage) is ZstdBlob
    if member.codec != "npy" and isinstance(storage, ZstdBlob) and is_as_wanted:
        for number, piece in enumerate(storage.members.pieces(storage.name)):
            yield _Job(member, number, partial(_copy, storage, piece))
        return
    for number, chunk in enumerate(storage.chunks(CHUNK) if storage.nbytes else [memoryview(b"")]):
        if copies:
            chunk = memoryview(bytes(chunk))
        if tensor is not None and match is not None:
            yield _Job(member, number, partial(_subtract, chunk, tensor.dtype, match, number))
        elif tensor is not None and member.codec == "zstd":
            yield _Job(member, number, partial(_compress, load_codec(), chunk, tensor.dtype))
        else:
            header = b"" if tensor is None or number else npy_header(tensor, storage.nbytes)
            yield _Job(member, number, partial(_keep, header, chunk))


def _copy(blob: ZstdBlob, piece: Piece) -> _Coded:
    return blob.members.read_piece(blob.name, piece), piece.digest


def _compress(codec: ModuleType, chunk: memoryview, dtype: str) -> _Coded:
    data = codec.encode(chunk, dtype)
    return data, blake3(data).digest()


def _subtract(chunk: memoryview, dtype: str, match: Match, number: int) -> _Coded:
    """A chunk is stored alone where it has no counterpart, or where that is smaller."""
    codec, start = load_codec(), number * CHUNK
    if match.counterpart is None or start + len(chunk) > match.counterpart.nbytes:
        return _compress(codec, chunk, dtype)
    buffer = _counterparts.take()
    match.counterpart.read_into(buffer[: len(chunk)], start)
    data = codec.encode_against(chunk, buffer[: len(chunk)], dtype)
    _counterparts.put_back(buffer)
    if len(data) > match.alone * len(chunk):
        data = min(codec.encode(chunk, dtype), data, key=len)
    return data, blake3(data).digest()


def _keep(header: bytes, chunk: memoryview) -> _Coded:
    # A copy, so that the digest holds even if another thread is changing the tensor.
    data = header + chunk
    return data, blake3(data).digest()


def _coded(members: list[Member], pool: Pool) -> Iterator[tuple[Member, int, _Coded]]:
    """Each piece in order, with only a few in memory at a time.

    Storages are read on this thread, so a copy from a device follows the caller's stream.
    """

    def run(job: _Job) -> tuple[Member, int, _Coded]:
        return job.member, job.number, job.code()

    # A handler may swap other weights in to save them, and the pool works on while it does.
    copies = bool(program_handlers())
    tasks = (
        pool.submit(run, job)
        if member.storage.nbytes >= WORTH_A_THREAD
        else Task(partial(run, job))
        for member in members
        for job in _jobs(member, copies)
    )
    return in_order(tasks, ahead=2 * pool.threads + 4)


class _ArchiveWriter:
    def __init__(self, out: ZipWriter, advance: Advance) -> None:
        self._out, self._advance = out, advance
        self._table: dict[str, TensorEntry] = {}
        self._index = bytearray()

    def write(self, plan: Plan, fields: dict[str, str]) -> None:
        members = plan.files + plan.blobs
        self._table = plan.foreseen()
        outline = seal(fields | {"members": to_json(self._table)})
        self._out.add(OUTLINE, zstandard.compress(outline, 1))
        with Pool(thread_count()) as pool:
            self._write_members(_coded(members, pool))
        if self._index:
            self._out.add(INDEX, self._index)
        # Many equal storages of zeros could expand past a reader's limit, so the file is padded.
        least = plan.own_bytes() // DEFAULT_LIMITS.expansion
        fields = fields | {"members": to_json(self._table)}
        self._out.add(MANIFEST, seal(fields, padding=max(least - self._out.position, 0)))
        self._out.finish()

    def _write_members(self, pieces: Iterator[tuple[Member, int, _Coded]]) -> None:
        out, index = self._out, self._index
        start = first_row = 0
        for member, number, (data, digest) in pieces:
            nbytes, entry = member.storage.nbytes, self._table[member.name]
            count = chunk_count(nbytes)
            if member.codec:
                self._advance(min(CHUNK, nbytes - number * CHUNK))
            if count == 1:
                out.add(member.name, data, label_of(member), aligned=member.codec == "npy")
                entry.update(size=len(data), digest="blake3:" + digest.hex())
                continue
            if number == 0:
                out.begin(member.name, label_of(member), aligned=member.codec == "npy")
                start, first_row = out.position, len(index) // ROW.size
            out.append(data)
            index += ROW.pack(len(data), digest)
            if number == count - 1:
                digest_of_rows = digest_of(index[first_row * ROW.size :])
                entry.update(
                    size=out.position - start, digest=digest_of_rows, pieces=[first_row, count]
                )
                out.end()
