"""Wording shared by messages and reports."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

#: The remedy for a damaged file.
FETCH_AGAIN = "Fetch or copy the file again."


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a file's words cannot drive a terminal."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def one_line(text: object) -> str:
    """A name or an entry from a file, which must not start a line or a column of its own."""
    return printable(str(text)).replace("\n", "\\n").replace("\t", "\\t")


def indented(text: str) -> str:
    """An entry whose later lines cannot pass for entries or headings."""
    return printable(text).replace("\n", "\n    ")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def byte_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def closest(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the names most like `name`, with a space before it; or nothing."""
    from difflib import get_close_matches

    alike = get_close_matches(str(name), list(known))
    return f" Did you mean {' or '.join(map(repr, alike))}?" if alike else ""


def table(rows: Sequence[Sequence[str]], right_aligned: Container[int] = ()) -> str:
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[index]) if index in right_aligned else cell.ljust(widths[index])
            for index, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )
