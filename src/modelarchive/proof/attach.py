"""Adds examples to contents that were read from a file."""

from __future__ import annotations

from modelarchive.capture import capture
from modelarchive.contents import Contents
from modelarchive.errors import CaptureError
from modelarchive.graph.nodes import expect_items
from modelarchive.proof.example import Example
from modelarchive.proof.replay import record_outputs, to_record
from modelarchive.report import Report
from modelarchive.restore.build import Builder


def attach_examples(contents: Contents, examples: list[Example]) -> None:
    """An example without outputs is run, so the caller must have trust for one."""
    records = [to_record(example) for example in examples]
    if any(record["outputs"] is None for record in records):
        record_outputs(Builder(contents.codebases).build(contents.graph), records)
    captured = capture(records, report=Report())
    if captured.modules():
        raise CaptureError(
            "The examples hold instances of your own classes, which the old model's code would "
            "not know as its own:",
            [module.name for module in captured.modules()],
            "Give inputs that are tensors, arrays and plain containers.",
        )
    contents.requirements = captured.requirements | contents.requirements
    if contents.examples is None:
        contents.examples = captured.graph
    else:
        earlier, added = expect_items(contents.examples.root), expect_items(captured.graph.root)
        contents.examples.root = [*earlier, *added]
