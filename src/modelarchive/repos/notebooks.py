"""The code of a Jupyter notebook, as one script."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from modelarchive.syntax.python2 import python_3_copy

_MAGIC = re.compile(r"(?m)^([ \t]*)(?:[\w, ]+=\s*)?(?:!(?!=)|%[a-zA-Z%]).*$|^[\w.]*\?[\w.?]*$")
#: The cell magics whose body is Python that runs.
_TRANSPARENT = re.compile(r"\s*%%(time|capture|prun)\b")


def script_of(notebook: bytes) -> str:
    """Raises ValueError if it is no notebook. Cells that could never have run are left out."""
    try:
        document = json.loads(notebook)
        sheets = document.get("worksheets", [document])
        cells = [
            "".join(cell.get("source") or cell.get("input") or "")
            for sheet in sheets
            for cell in sheet["cells"]
            if cell["cell_type"] == "code"
        ]
    except (TypeError, LookupError, AttributeError, RecursionError):
        raise ValueError("it has no cells") from None
    return "".join(map(_python_of, cells))


def _python_of(cell: str) -> str:
    if cell.lstrip().startswith("%%") and not _TRANSPARENT.match(cell):
        return ""
    for text in (cell, _MAGIC.sub(lambda magic: f"{magic[1] or ''}pass", cell)):
        with suppress(SyntaxError):
            python_3_copy(text + "\n")
            return text + "\n\n"
    return ""
