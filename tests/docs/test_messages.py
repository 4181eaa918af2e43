"""Each message that docs/errors.md quotes is one that the source can give."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
QUOTED = re.findall(r"^\| `([^`]+)` \|", (ROOT / "docs/errors.md").read_text("utf-8"), re.M)


@cache
def messages():
    """Every string in the source, with `…` for what is filled in."""
    found = []
    for file in [*(ROOT / "src").rglob("*.py"), *(ROOT / "migrations").rglob("*.py")]:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.JoinedStr):
                texts = [v.value if isinstance(v, ast.Constant) else "…" for v in node.values]
                found.append("".join(texts))
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = None  # A docstring is never shown.
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                found.append(node.value)
    return found


def test_every_row_quotes_a_message():
    rows = re.findall(r"^\| (?!Message )", (ROOT / "docs/errors.md").read_text("utf-8"), re.M)
    assert len(QUOTED) == len(rows) > 0


@pytest.mark.parametrize("quote", QUOTED)
def test_the_source_has_the_message(quote):
    pattern = re.compile(".*".join(map(re.escape, quote.strip("… ").split("…"))), re.S)
    assert any(map(pattern.search, messages()))
