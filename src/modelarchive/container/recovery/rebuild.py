"""Makes `Contents` of what was recovered. It never leaves a model that would run with a hole."""

from __future__ import annotations

from modelarchive.container import schema
from modelarchive.container.entries import TensorEntry
from modelarchive.container.names import GRAPH, GRAPH_FOLDERS
from modelarchive.container.reader import assemble, graph_from, tensor_tables
from modelarchive.container.recovery.members import RecoveredMembers
from modelarchive.container.storages import StoredBlob
from modelarchive.contents import Contents
from modelarchive.graph.nodes import Graph, Node, Tensor, mapping_of
from modelarchive.graph.walk import globals_in, tensors_in, with_parts
from modelarchive.report import Report
from modelarchive.util.text import counted

_TITLES = {"tensors": "tensor", "example_tensors": "example", "original_tensors": "original tensor"}


def rebuild(members: RecoveredMembers, report: Report) -> Contents:
    manifest, intact = members.manifest, members.intact
    tables = tensor_tables(members)
    files = {name: members.read(name) for name in schema.files_of(manifest) if name in intact}
    lost_files = [n for n, m in members.table.items() if n not in intact and "codec" not in m]
    lost = {
        tensor: f"{_TITLES[table]} {name}"
        for table, tensors in tables.items()
        for name, tensor in tensors.items()
        if any(
            isinstance(part.storage, StoredBlob) and part.storage.name not in intact
            for part in with_parts([tensor])
        )
    }
    report.problems += [*lost.values(), *lost_files]

    # A module that is missing could be taken from the host in its place.
    is_code_whole = not any(
        n.partition("/")[0] in manifest.get("codebases", ()) for n in lost_files
    )
    graphs = {}
    for table, tensors in tables.items():
        if GRAPH_FOLDERS[table] + GRAPH in files:
            graph = graph_from(members.input, table, tensors, files)
            if table == "tensors":
                _drop_from_dictionaries(graph, lost)
            if lost.keys().isdisjoint(tensors_in(graph)) and (
                is_code_whole or not any(node.name.codebase for node in globals_in(graph))
            ):
                graphs[table] = graph
    if "tensors" not in graphs:
        graphs = {"tensors": _by_name(tables["tensors"], manifest["tensors"], lost)}
        report.notes.append("The object cannot be rebuilt, so its tensors load as a dictionary.")
    elif not lost.keys().isdisjoint(tables["tensors"].values()):
        # The examples need the whole model, and a later migration would start from the original.
        graphs = {"tensors": graphs["tensors"]}

    contents = assemble(members, graphs, files)
    contents.unknown_members = {n: m for n, m in contents.unknown_members.items() if n in intact}
    kept = sum(tensor not in lost for tensor in tables["tensors"].values())
    source = sum(len(code.modules) + len(code.files) for code in contents.codebases.values())
    report.notes.append(
        f"Recovered {counted(kept, 'tensor')} and {counted(source, 'source file')}."
    )
    if report.problems:
        report.notes.append("Each problem is a part that is lost. Another copy may still have it.")
        shown = "; ".join(report.problems[:10]) + "; ..." * (len(report.problems) > 10)
        contents.history.doubts.append(f"This archive was salvaged, and has lost: {shown}")
    return contents


def _drop_from_dictionaries(graph: Graph, lost: dict[Tensor, str]) -> None:
    """In a checkpoint of plain containers, a missing key is an error that nobody can overlook."""
    pending, seen = [graph.root], set()
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if (mapping := mapping_of(node)) is not None:
            for key in [
                k for k, value in mapping.items() if type(value) is Tensor and value in lost
            ]:
                del mapping[key]
            pending += mapping.values()
        elif isinstance(node, list | tuple):
            pending += node


def _by_name(tensors: dict[str, Tensor], table: TensorEntry, lost: dict[Tensor, str]) -> Graph:
    """The intact tensors under all their names, without their classes and attributes."""
    root: dict[Node, Node] = {}
    for name, tensor in tensors.items():
        if tensor not in lost:
            tensor.subclass = tensor.state = None
            root.update(dict.fromkeys([name, *table[name].get("aliases", ())], tensor))
    return Graph(root)
