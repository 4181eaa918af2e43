"""Reading foreign files without the hooks, so that a test sees what the reader alone did."""

import io
import pickle
from pathlib import Path

from modelarchive import formats
from modelarchive.files.inputs import open_input
from modelarchive.releases import parse_stack
from modelarchive.report import Report
from modelarchive.restore.build import Builder

DATA = Path(__file__).parents[1] / "data" / "formats"


def _read(input, report, source=(), saved_with=None, source_for=None):
    paths = tuple(source) if isinstance(source, list | tuple) else (source,)
    hints = formats.Hints(paths, parse_stack(saved_with), parse_stack(source_for))
    return formats.read(input, hints, report)


def _opened(file, limits=None):
    return open_input(io.BytesIO(file) if isinstance(file, bytes) else file, limits=limits)


def contents_of(file, limits=None, **hints):
    """The contents of a path or of bytes, whose tensors cannot be read, and the report."""
    report = Report()
    with _opened(file, limits) as input:
        return _read(input, report, **hints), report


def value_of(file, report=None, **hints):
    """The live object in a path or in bytes."""
    with _opened(file) as input:
        contents = _read(input, Report() if report is None else report, **hints)
        return Builder(contents.codebases, map_location="cpu").build(contents.graph)


def torch_saved(obj, **options):
    import torch

    file = io.BytesIO()
    torch.save(obj, file, **options)
    return file.getvalue()


def quoting(module, text=None):
    """A legacy file of one `module.Net` with no state, which quotes `text` as its class."""
    net = b"c" + module.encode() + b"\nNet\n"
    if text is not None:
        fields = [pickle.dumps(field, 0)[:-1] for field in ("module", "/repo/net.py", text)]
        net = b"(" + fields[0] + net + fields[1] + fields[2] + b"tQ"
    head = b"".join(pickle.dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {}))
    return head + b"\x80\x02" + net + b")\x81." + pickle.dumps([], 2)
