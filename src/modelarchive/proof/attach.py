"""Adds examples to contents that were read from a file."""

from __future__ import annotations

from modelarchive.capture import capture
from modelarchive.contents import Contents
from modelarchive.errors import CaptureError
from modelarchive.graph.nodes import expect_items
from modelarchive.proof.conditions import devices_of
from modelarchive.proof.replay import Record, record_outputs
from modelarchive.proof.snapshot import reachable
from modelarchive.report import Report
from modelarchive.restore.build import Builder


def attach_examples(contents: Contents, records: list[Record]) -> None:
    """A record without outputs is run, so the caller must have trust for one."""
    if any(record["outputs"] is None for record in records):
        is_for_the_cpu = devices_of(reachable(records)) == ["cpu"]
        builder = Builder(contents.codebases, map_location="cpu" if is_for_the_cpu else None)
        record_outputs(builder.build(contents.graph), records)
    captured = capture(records, report=Report())
    if captured.modules():
        raise CaptureError(
            "The examples hold instances of your own classes, which are not the same classes as "
            "those in the old model's code:",
            [module.name for module in captured.modules()],
            "Give inputs that are tensors, arrays and plain containers.",
        )
    contents.requirements = captured.requirements | contents.requirements
    if contents.examples is None:
        contents.examples = captured.graph
    else:
        earlier, added = expect_items(contents.examples.root), expect_items(captured.graph.root)
        contents.examples.root = [*earlier, *added]
