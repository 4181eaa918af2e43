"""A sound pickle with the wrong kind of node in some place is reported as damage."""

import io

import pytest

import modelarchive
from modelarchive import container, persistent
from modelarchive.api.audit import audit_file
from modelarchive.api.pipeline import Knowledge
from modelarchive.contents import Contents
from modelarchive.graph.nodes import Graph


def archive(root, examples=None):
    container.write_archive(
        Contents(Graph(root), examples=examples), file := io.BytesIO(), compression=None
    )
    return file.getvalue()


@pytest.mark.parametrize("root", [3, None, [3], [{"path": 3}]], ids=repr)
def test_examples_that_are_not_a_list_of_records(root):
    data = archive({}, Graph(root))
    with pytest.raises(modelarchive.CorruptArchiveError, match="not a list of examples"):
        audit_file(io.BytesIO(data), Knowledge(), None)
    (problem,) = modelarchive.verify(io.BytesIO(data)).problems
    assert "not a list of examples" in problem


@pytest.mark.parametrize("root", [3, [], {}, {"net:Net": 3}], ids=repr)
def test_a_pickle_that_does_not_carry_the_class_it_names(root):
    with pytest.raises(modelarchive.CorruptArchiveError, match="source in the pickle is damaged"):
        persistent.new(persistent.code(archive(root), None), "net:Net", ())
