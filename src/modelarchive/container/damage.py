"""Checks every byte of an archive, including those that loading has no need of."""

from __future__ import annotations

from collections.abc import Iterator

from blake3 import blake3
from zlib_ng.zlib_ng import crc32

from modelarchive.container.bases.chain import Blobs
from modelarchive.container.members import ZipMembers
from modelarchive.container.names import INDEX, MANIFEST, OUTLINE
from modelarchive.container.reader import contents_of
from modelarchive.container.storages import load_codec
from modelarchive.container.zip_reader import damaged
from modelarchive.container.zip_writer import COMMENT_PREFIX
from modelarchive.errors import CorruptArchiveError
from modelarchive.files.inputs import Input
from modelarchive.tensors.chunks import CHUNK, MalformedChunk
from modelarchive.util.progress import Advance, tracking


def find_damage(input: Input, progress: bool = False, will_replay: bool = False) -> list[str]:
    """All that is wrong with an archive and its bases. A problem starts with its member's name."""
    problems = _own_damage(input, progress, will_replay)
    try:
        for link in () if problems else _links(input):
            base = link.members.opened
            damage = _own_damage(base, progress, will_replay)
            problems += [f"its base {base.name} is damaged: {problem}" for problem in damage]
    except CorruptArchiveError as error:
        problems.append(" ".join([error.summary, *error.problems, error.remedy]))
    return problems


def _links(input: Input) -> list[Blobs]:
    """Its bases, once each has been seen to have the blobs that are asked of it."""
    blobs = Blobs(ZipMembers(input))
    links = list(blobs.links())
    for name in blobs.sizes() if links else ():
        blobs.storage(name).require()
    return links


def _own_damage(input: Input, progress: bool, will_replay: bool) -> list[str]:
    try:
        members = ZipMembers(input)
    except CorruptArchiveError as error:
        return _problems(error)
    if will_replay and "example_tensors" in members.manifest:
        # The replay reads every tensor again.
        members.input.download()
    problems: list[str] = []
    present = members.directory.entries
    listed = {MANIFEST, OUTLINE, INDEX, *members.table}
    framing = _Framing(members)
    with tracking("Checking", input.size, progress) as advance:
        # In the file's order, so that a remote one is fetched once and in long requests.
        for name in sorted(present.keys() | members.table.keys(), key=framing.place_of):
            try:
                framing.pass_over(name)
                if name in listed and name != MANIFEST:
                    _check_member(members, name, advance)
            except CorruptArchiveError as error:
                problems += _problems(error)
    problems += [
        f"{name}: the manifest does not list it"
        for name in present
        if name not in listed and not name.endswith("/")
    ]
    if not problems:
        try:
            framing.check()
            contents_of(members)
        except CorruptArchiveError as error:
            problems += _problems(error)
    return problems


def _problems(error: CorruptArchiveError) -> list[str]:
    return error.problems or [f"{error.summary} {error.remedy}"]


def _check_member(members: ZipMembers, name: str, advance: Advance) -> None:
    start, entry = members.start_of(name), members.directory.entries[name]
    member = members.table.get(name)
    crc = 0
    pieces = _checked_pieces(members, name)
    for data in pieces if member else members.input.chunks(start, start + entry.size):
        crc = crc32(data, crc)
        advance(len(data))
    if crc != entry.crc:
        raise damaged(members.input, f"{name}: it does not match its checksum")


def _checked_pieces(members: ZipMembers, name: str) -> Iterator[memoryview]:
    """Each piece, once it has matched its digest and, if it is coded, has been decoded."""
    member = members.table[name]
    # Differences decode against anything. The base has its own check.
    zeros = (lambda chunk: None) if member.get("codec") == "delta" else None
    for number, piece in enumerate(members.pieces(name)):
        data = members.read_piece(name, piece)
        if member.get("codec") in ("zstd", "delta"):
            chunk = bytearray(min(CHUNK, member["nbytes"] - number * CHUNK))
            try:
                load_codec().decode(data, memoryview(chunk), zeros)
            except MalformedChunk as error:
                raise damaged(members.input, f"{name}: {error}") from None
        yield data


class _Framing:
    """Headers, padding and the directory have a digest in the comment, unless it was repacked."""

    def __init__(self, members: ZipMembers) -> None:
        self._members, self._input, self._directory = members, members.input, members.directory
        self._is_sealed = self._directory.comment != self._input.size
        self._hasher, self._position = blake3(), 0

    def place_of(self, name: str) -> tuple[int, str]:
        entry = self._directory.entries.get(name)
        return entry.header if entry else self._input.size, name

    def pass_over(self, name: str) -> None:
        """Take in what lies before a member."""
        if self._is_sealed:
            self._take(self._members.start_of(name), self._directory.entries[name].size)

    def _take(self, end: int, skipped: int) -> None:
        for data in self._input.chunks(self._position, end):
            self._hasher.update(data)
        self._position = max(self._position, end + skipped)

    def check(self) -> None:
        if not self._is_sealed:
            return
        input, start = self._input, self._directory.comment
        self._take(start, 0)
        comment = input.read(start, input.size - start)
        if comment != COMMENT_PREFIX + self._hasher.hexdigest().encode():
            raise damaged(input, "the ZIP's headers or directory do not match their digest")
