"""Archive -> `Contents`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from modelarchive.container import entries, schema
from modelarchive.container.bases.chain import Blobs, BorrowedBlob
from modelarchive.container.entries import Slot, TensorEntry
from modelarchive.container.manifest import VERSION, VERSION_1_1, Manifest
from modelarchive.container.members import Members, ZipMembers
from modelarchive.container.names import GRAPH, GRAPH_FOLDERS, MANIFEST, OUTLINE
from modelarchive.container.storages import StoredBlob
from modelarchive.container.zip_reader import damaged, read_directory
from modelarchive.container.zip_writer import COMMENT_PREFIX, LOCAL
from modelarchive.contents import Codebase, Contents, ReferenceStack, SourceModule
from modelarchive.errors import CorruptArchiveError
from modelarchive.files.inputs import Input
from modelarchive.graph.nodes import Graph, Node, Storage, Tensor
from modelarchive.graph.references import read_graph
from modelarchive.graph.walk import with_parts
from modelarchive.tensors.layouts import fault_of
from modelarchive.util.collector import collector_paused


def is_archive(input: Input) -> bool:
    """Whether `input` is an archive, sound or not. Either of its ends is enough to tell."""
    head = input.head(LOCAL.size + len(OUTLINE))
    if head[LOCAL.size :] == OUTLINE.encode():
        return True
    comment_size = len(COMMENT_PREFIX) + 64
    if input.size > comment_size:
        comment = input.read(input.size - comment_size, comment_size)
        if comment.startswith(COMMENT_PREFIX):
            return True
    if not head.startswith(b"PK"):
        return False
    try:
        return read_directory(input).entries.keys() >= {MANIFEST, OUTLINE}
    except CorruptArchiveError:
        return False


@collector_paused()
def read_manifest(input: Input) -> Manifest:
    """The manifest, checked against its digest and its schema."""
    return ZipMembers(input).manifest


@collector_paused()
def read_manifest_and_graph(input: Input) -> tuple[Manifest, Callable[[], bytes]]:
    """The manifest, and a function that reads and checks the main graph without parsing it."""
    members = ZipMembers(input)
    return members.manifest, lambda: members.read(GRAPH)


def compression_of(input: Input) -> Literal["zstd"] | None:
    """An archive's own compression, and the default for any other file."""
    return compression_in(read_manifest(input)) if is_archive(input) else "zstd"


def compression_in(manifest: Manifest) -> Literal["zstd"] | None:
    codecs = (member.get("codec") for member in manifest["members"].values())
    return None if "npy" in codecs else "zstd"


@collector_paused()
def bases_of(input: Input) -> list[Input]:
    """Open each archive that the file rests on, the nearest first."""
    links = Blobs(ZipMembers(input)).links() if is_archive(input) else ()
    return [link.members.opened for link in links]


@collector_paused()
def read_contents(input: Input) -> Contents:
    """Graphs and source are read and checked now, and each storage when it is read."""
    return contents_of(ZipMembers(input))


def contents_of(members: Members) -> Contents:
    input, tables = members.input, tensor_tables(members)
    storages = {t.storage for tensors in tables.values() for t in with_parts(tensors.values())}
    nbytes = sum(storage.nbytes for storage in storages if storage is not None)
    lent = {each.against: each.nbytes for each in storages if type(each) is BorrowedBlob}
    input.limit_expansion(nbytes - sum(lent.values()))
    files = _read_files(members)
    graphs = {table: graph_from(input, table, tensors, files) for table, tensors in tables.items()}
    return assemble(members, graphs, files)


def _read_files(members: Members) -> dict[str, bytes]:
    files, problems = {}, []
    for name in schema.files_of(members.manifest):
        try:
            files[name] = members.read(name)
        except CorruptArchiveError as error:
            problems += error.problems or [error.summary]
    if problems:
        raise damaged(members.input, *problems)
    return files


def tensor_tables(members: Members) -> dict[str, dict[str, Tensor]]:
    """The tensors of each graph, by the manifest's field for its table and then by name."""
    input, manifest = members.input, members.manifest
    storages: dict[Slot, Storage] = {}
    blobs = Blobs(members)

    def storage_at(slot: Slot) -> Storage:
        if slot not in storages:
            name, copy = slot
            storages[slot] = blobs.storage(name, is_copy=bool(copy))
        return storages[slot]

    tables = {
        table: {name: entries.tensor_from(e, storage_at) for name, e in manifest[table].items()}
        for table in GRAPH_FOLDERS
        if table in manifest
    }
    faults = [
        f"{MANIFEST}: the tensor {name!r} cannot be built: {fault}"
        for tensors in tables.values()
        for name, tensor in tensors.items()
        if (fault := fault_of(tensor))
    ]
    if faults:
        raise damaged(input, *faults)
    return tables


def graph_from(
    input: Input, table: str, tensors: dict[str, Tensor], files: dict[str, bytes]
) -> Graph:
    name = GRAPH_FOLDERS[table] + GRAPH
    graph = read_graph(files[name], tensors, f"{name} in {input.name}", input.limits)
    if table == "example_tensors" and not _are_examples(graph.root):
        raise damaged(input, f"{name}: it is not a list of examples")
    return graph


def _are_examples(root: Node) -> bool:
    return type(root) is list and all(
        type(record) is dict and isinstance(record.get("path", ()), list | tuple) for record in root
    )


def assemble(members: Members, graphs: dict[str, Graph], files: dict[str, bytes]) -> Contents:
    """Source and data files that are not in `files` are left out."""
    input, manifest = members.input, members.manifest
    known = set(schema.files_of(manifest))
    get = manifest.get
    reference = get("reference")
    unknown = schema.MANIFEST.unknown_in(manifest)
    if manifest["version"] not in (VERSION, VERSION_1_1):
        unknown["version"] = manifest["version"]
    return Contents(
        graphs["tensors"],
        history=entries.history_from(get("history", {})),
        codebases={
            name: _codebase_from(input, entry, files)
            for name, entry in get("codebases", {}).items()
        },
        classes={
            entries.name_from(entry["class"]): tuple(map(entries.name_from, entry["bases"]))
            for entry in get("classes", ())
        },
        requirements={name: tuple(modules) for name, modules in get("requirements", {}).items()},
        examples=graphs.get("example_tensors"),
        original_graph=graphs.get("original_tensors"),
        metadata=get("metadata", {}),
        origin=get("origin"),
        reference=reference
        and ReferenceStack(
            reference["releases"], reference["examples"], reference.get("notes", [])
        ),
        unknown=unknown,
        unknown_members={
            name: StoredBlob(members, name, member["size"])
            for name, member in members.table.items()
            if "codec" not in member and name not in known
        },
    )


def _codebase_from(input: Input, entry: TensorEntry, files: dict[str, bytes]) -> Codebase:
    return Codebase(
        {
            name: _module_from(input, name, module, files)
            for name, module in entry.get("modules", {}).items()
            if module["member"] in files
        },
        {path: files[name] for path, name in entry.get("files", {}).items() if name in files},
        absent=set(entry.get("absent", ())),
        optional=set(entry.get("optional", ())),
        unknown=schema.CODEBASE.unknown_in(entry),
        libraries={n: entries.library_from(e) for n, e in entry.get("libraries", {}).items()},
        ran_on_a_gpu=entry.get("ran_on_a_gpu", False),
    )


def _module_from(
    input: Input, name: str, entry: TensorEntry, files: dict[str, bytes]
) -> SourceModule:
    encoding = entry.get("encoding", "utf-8")

    def text_of(member: str) -> str:
        try:
            return files[member].decode(encoding, "surrogateescape")
        except (LookupError, ValueError):
            raise damaged(input, f"{member}: it is not text in {encoding!r}") from None

    return SourceModule(
        name,
        entry["path"],
        text_of(entry["member"]),
        entries.history_from(entry.get("history", {})),
        entry.get("role", "module"),
        text_of(entry["original"]) if entry.get("original") in files else None,
        encoding,
        schema.MODULE.unknown_in(entry),
        entries.part_from(entry["part"]) if "part" in entry else None,
    )
