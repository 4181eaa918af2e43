"""Reads the files of other programs into `Contents`, running and importing nothing that they name.

A module here that declares a `FORMAT` or a `NORMALISER` (see `reading`), or a `SERIAL` (see
`series`), is found automatically.
"""

from __future__ import annotations

from modelarchive.contents import Contents, History
from modelarchive.formats import code
from modelarchive.formats.inference import describe, infer_stack
from modelarchive.formats.reading import Hints, Reading
from modelarchive.formats.registry import normalisers, read_root
from modelarchive.formats.strangers import newer_than_this
from modelarchive.graph.nodes import Graph
from modelarchive.graph.places import places
from modelarchive.graph.walk import globals_in, tensors_in
from modelarchive.inputs import Input
from modelarchive.report import Report
from modelarchive.tensors.dtypes import DTYPES
from modelarchive.tensors.layouts import fault_of

__all__ = ["Hints", "read"]


def read(input: Input, hints: Hints, report: Report, *, find_source: bool = True) -> Contents:
    """Read any file that is not an archive. Its tensors are read later, from `input`.

    Without `find_source`, only the source that the file itself carries is used.
    """
    reading = Reading(input, hints, report, finds_source=find_source)
    origin, root = read_root(reading)
    graph = Graph(root)
    for normaliser in normalisers():
        _take_effects(graph, reading)
        normaliser.normalise(graph, reading)
    _take_effects(graph, reading)
    _check_tensors(graph, reading)
    stack = infer_stack(reading.evidence, hints.saved_with, report)
    notes = len(report.notes)
    contents = Contents(
        graph, History(stack), metadata=reading.metadata, origin=reading.origin or origin
    )
    code.bind_names(contents, reading.codebase)
    if find_source:
        if reading.missing:
            raise code.incomplete(reading.missing)
        code.find_source(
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
