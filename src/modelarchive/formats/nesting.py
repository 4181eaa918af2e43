"""Reads a file as whichever format it is, at the top or inside another."""

from __future__ import annotations

from modelarchive.files.inputs import Input
from modelarchive.formats.reading import Reading
from modelarchive.formats.unrecognised import not_a_model
from modelarchive.graph.nodes import Node


def read_root(reading: Reading) -> tuple[str, Node]:
    """The name of a file's format, and its root as the file spells it."""
    container = next((each for each in reading.catalogue.formats if each.recognises(reading)), None)
    if container is None:
        raise not_a_model(reading)
    root = container.read(reading)
    return reading.inner_format or container.name, root


def read_nested(outer: Reading, input: Input) -> Node:
    """The root of a file, in any format, that lies inside another. It is not yet normalised."""
    return read_root(outer.inside(input))[1]
