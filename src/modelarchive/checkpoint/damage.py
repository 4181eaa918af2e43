"""Checks every byte of the ranks' archives, and that they hold what the index says."""

from __future__ import annotations

from contextlib import suppress
from itertools import count, filterfalse

from modelarchive import container
from modelarchive.checkpoint.layout import Layout
from modelarchive.checkpoint.ranks import Ranks, described_by
from modelarchive.errors import CorruptArchiveError, UnsupportedFormatError
from modelarchive.files.inputs import Input


def find_rank_damage(index: Input, progress: bool = False) -> list[str]:
    """All that is wrong with the ranks' files. Any other archive than an index has none."""
    if (described := described_by(index)) is None:
        return []
    layout = Layout.from_json(described, index.name)
    ranks, needed = Ranks(index, layout), layout.chunks_by_rank()

    def damage_of(rank: int) -> list[str]:
        file = index.open_beside(layout.file_of(rank))
        try:
            found = container.find_damage(file, progress)
            if not found:
                ranks.check(rank, file, needed.get(rank, []))
        except (CorruptArchiveError, UnsupportedFormatError) as error:
            found = [str(error)]
        return [f"{layout.file_of(rank)}: {problem}" for problem in found]

    problems: list[str] = []
    for rank in sorted(needed):
        try:
            problems += damage_of(rank)
        except FileNotFoundError:
            problems.append(f"{layout.file_of(rank)}: it is missing")
    # A rank with no chunks has a file too, which the index does not name. A store that may not be
    # listed denies access to a file that is not there.
    with suppress(FileNotFoundError, PermissionError):
        for rank in filterfalse(needed.__contains__, count()):
            if found := damage_of(rank):
                # A server may answer every name with some page, so the search ends here.
                return problems + found
    return problems
