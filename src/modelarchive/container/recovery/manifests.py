"""Finds what a damaged archive held: from its manifest, else its outline, else its labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import zstandard

from modelarchive.container.entries import TensorEntry
from modelarchive.container.labels import read_label
from modelarchive.container.manifest import FORMAT, VERSION, Manifest, is_sealed, parse
from modelarchive.container.names import INDEX, MANIFEST, OUTLINE
from modelarchive.container.recovery.copies import MOST_REPEATS, Copy
from modelarchive.container.recovery.mending import Mender
from modelarchive.contents import MAIN_CODEBASE
from modelarchive.errors import CorruptArchiveError
from modelarchive.report import Report
from modelarchive.tensors.chunks import CHUNK
from modelarchive.util.paths import stays_inside

_Span = tuple[int, int]


def not_copies(copies: Sequence[Copy]) -> CorruptArchiveError:
    names = " and ".join(copy.input.name for copy in copies)
    return CorruptArchiveError(
        f"{names} are not copies of one archive.", remedy="Salvage each on its own."
    )


def find_manifest(copies: Sequence[Copy], mender: Mender, report: Report) -> Manifest:
    input = copies[0].input
    outline = _find(copies, OUTLINE, _outline_spans, _expanded_outline, mender)
    manifest = _find(copies, MANIFEST, _manifest_spans, _sealed_manifest, mender)
    early = parse(input, OUTLINE, outline) if outline else None
    final = parse(input, MANIFEST, manifest) if manifest else None
    if final and (not early or _essence(early) == _essence(final)):
        return final
    if final and len(copies) > 1 and any(MANIFEST in copy.directory for copy in copies):
        raise not_copies(copies)
    if early:
        report.notes.append("The manifest is lost, so members were checked by their CRC-32.")
        return early
    manifest_from_labels = _from_labels(copies, report)
    report.problems.append(
        "the manifest and its outline, and with them the object graph, the versions, and the "
        "names of tied or equal tensors; members that left no trace cannot be listed"
    )
    return manifest_from_labels


def _essence(manifest: Manifest) -> Manifest:
    return manifest | {"seal": None, "members": list(manifest["members"])}


def _find(
    copies: Sequence[Copy],
    name: str,
    more_spans: Callable[[Copy], Iterator[_Span]],
    sealed: Callable[[Copy, bytes], bytes | None],
    mender: Mender,
) -> bytes | None:
    """The member's sealed JSON, from any copy or from a mix of them."""
    spans: dict[_Span, None] = {}
    found = set()
    for copy in copies:
        own = [
            (start, size)
            for header in copy.headers(name)
            for start in copy.starts(name, header)
            for size in copy.sizes(name, header)
        ]
        limit = min(copy.input.limits.manifest_bytes, max(c.input.size for c in copies))
        own = [span for span in dict.fromkeys([*own, *more_spans(copy)]) if span[1] <= limit]
        found.add(next(filter(None, (sealed(copy, copy.read(*span)) for span in own)), None))
        spans |= dict.fromkeys(own)
    if len(found := found - {None}) > 1:
        raise not_copies(copies)
    if found:
        return found.pop()
    for (start, size), copy in product(spans, copies):
        headers = copy.headers(name)
        checksums = [copy.listed_checksum(name, header) for header in headers]
        checksums += map(copy.own_checksum, headers)
        for corrected in mender.corrections(copy.read(start, size), filter(None, checksums)):
            if json := sealed(copy, corrected):
                return json
    for start, size in spans:
        versions = (copy.read(start, size) for copy in copies)
        if mended := mender.mend(versions, size, lambda data: sealed(copies[0], data)):
            return sealed(copies[0], mended)
    return None


def _outline_spans(copy: Copy) -> Iterator[_Span]:
    """It is the first member, and ends before the next header."""
    start = copy.starts(OUTLINE, 0)[-1]
    yield start, next((at for at in copy.signatures if at > start), copy.input.size) - start


def _expanded_outline(copy: Copy, data: bytes) -> bytes | None:
    try:
        if not 0 < zstandard.frame_content_size(data) <= copy.input.limits.manifest_bytes:
            return None
        return _sealed_manifest(copy, zstandard.decompress(data))
    except zstandard.ZstdError:
        return None


def _manifest_spans(copy: Copy) -> Iterator[_Span]:
    """Only its last line ends in a brace."""
    for start in copy.seals[-MOST_REPEATS:]:
        for at in range(start, copy.input.size, CHUNK):
            if (end := copy.read(at, CHUNK + 1).find(b"}\n")) >= 0:
                yield start, at + end + 2 - start
                break


def _sealed_manifest(copy: Copy, data: bytes) -> bytes | None:
    return data if is_sealed(data) else None


def _labelled(copies: Sequence[Copy]) -> Iterator[tuple[str, TensorEntry, TensorEntry | None]]:
    """Each member whose label is intact, in the order of the file."""
    headers = {(at, name) for copy in copies for name in copy.names() for at in copy.headers(name)}
    seen = set()
    for header, name in sorted(headers):
        label = next(filter(None, (copy.label(name, header) for copy in copies)), b"")
        entries = read_label(name, label)
        if entries and name not in seen and stays_inside(name):
            seen.add(name)
            yield name, *entries


def _from_labels(copies: Sequence[Copy], report: Report) -> Manifest:
    """A manifest in which each blob holds one tensor, and the source is one folder of files."""
    members, tensors = {}, {}
    files: dict[str, dict[str, str]] = {}
    unreadable = dict.fromkeys(name for copy in copies for name in copy.names())
    for name, member, tensor in _labelled(copies):
        unreadable.pop(name, None)
        folder, _, path = name.partition("/")
        if member.get("codec") == "delta":
            report.problems.append(f"{name}: only the manifest said what it is a difference from")
        elif tensor and folder == "tensors":
            members[name] = member
            tensors[path.removesuffix(".npy") if member["codec"] == "npy" else path] = tensor
        elif not tensor and path and folder.startswith(MAIN_CODEBASE) and folder.isidentifier():
            members[name] = member
            files.setdefault(folder, {})[path] = name
    if not members:
        raise CorruptArchiveError(
            f"{copies[0].input.name} has no part of an archive that can be recovered.",
            report.problems,
            remedy="Check that it is a .marz file, and look for another copy.",
        )
    report.problems += [
        f"{name}: its header is unreadable"
        for name in unreadable
        if name not in (MANIFEST, OUTLINE, INDEX) and name.isprintable()
    ]
    return {
        "format": FORMAT,
        "version": VERSION,
        "members": members,
        "tensors": tensors,
        "codebases": {folder: _codebase(paths) for folder, paths in files.items()},
    }


def _codebase(members: dict[str, str]) -> Manifest:
    codebase: Manifest = {"modules": {}, "files": {}}
    for path, member in members.items():
        name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if path.endswith(".py") and name not in codebase["modules"]:
            codebase["modules"][name] = {"path": path, "member": member}
        else:
            codebase["files"][path] = member
    return codebase
