"""Reads other programs' files into `Contents`. Nothing that they name is run or imported."""

from __future__ import annotations

from modelarchive import repos
from modelarchive.contents import Contents, History
from modelarchive.files.inputs import Input
from modelarchive.formats.dating.inference import describe, infer_stack
from modelarchive.formats.nesting import read_root
from modelarchive.formats.reading import Reading
from modelarchive.formats.registry import CATALOGUE, NORMALISERS
from modelarchive.formats.unrecognised import newer_than_this
from modelarchive.graph.nodes import Graph
from modelarchive.graph.places import places
from modelarchive.graph.walk import globals_in, tensors_in
from modelarchive.report import Report
from modelarchive.repos.hints import Hints
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.tensors.layouts import fault_of


def read(input: Input, hints: Hints, report: Report, *, find_source: bool = True) -> Contents:
    """Read any file that is not an archive. Its tensors are read later, from `input`.

    Without `find_source`, only the source that the file itself carries is used.
    """
    reading = Reading(input, hints, report, CATALOGUE, finds_source=find_source)
    origin, root = read_root(reading)
    graph = Graph(root)
    for normalise in NORMALISERS:
        _take_effects(graph, reading)
        normalise(graph, reading)
    _take_effects(graph, reading)
    _check_tensors(graph, reading)
    stack = infer_stack(reading.evidence, hints.saved_with, report)
    notes = len(report.notes)
    contents = Contents(
        graph, History(stack), metadata=reading.metadata, origin=reading.origin or origin
    )
    repos.bind_names(contents, reading.codebase)
    if find_source:
        if reading.missing:
            raise repos.incomplete(reading.missing)
        repos.find_source(
            contents,
            hints,
            report,
            model_file=input.name,
            class_texts=reading.class_texts,
            modules=sorted(reading.wanted),
        )
    report.notes[notes:notes] = [
        describe(library, release)
        for library, release in stack.items()
        if release.basis == "inferred" and _depends_on(contents, library)
    ]
    return contents


def _depends_on(contents: Contents, library: str) -> bool:
    """Arrays alone, as Theano's files hold, owe nothing to a release of torch."""
    if contents.origin == "pretrained":
        return bool(contents.codebases)
    return (
        library != "torch"
        or bool(contents.codebases)
        or any(tensor.kind != "array" for tensor in tensors_in(contents.graph))
        or any(node.name.module.startswith("torch") for node in globals_in(contents.graph))
    )


def _take_effects(graph: Graph, reading: Reading) -> None:
    graph.setup += reading.effects
    reading.effects.clear()


def _check_tensors(graph: Graph, reading: Reading) -> None:
    for tensor in tensors_in(graph):
        if fault := fault_of(tensor):
            place = places(graph).get(tensor) or "its root"
            if type(tensor.dtype) is str and tensor.dtype not in DTYPES:
                raise newer_than_this(reading, f"the dtype {tensor.dtype} at {place}")
            raise reading.damaged(f"the tensor at {place} cannot be built, since {fault}")
