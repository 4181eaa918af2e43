"""Keeps a save from replacing an archive that others need as their base."""

from __future__ import annotations

import os
import shutil

from modelarchive.container.bases.dependents import dependents_of, seal_at
from modelarchive.files.outputs import to_path
from modelarchive.util.text import first_few


def require_unneeded(path: str, draft: str) -> None:
    """Raise if putting `draft` at `path` would leave an archive without its base.

    The draft is then kept under another name, since it may be the only copy of its model too.
    """
    real = os.path.realpath(path)
    names = dependents_of(real)
    if not names or (seal := seal_at(draft)) == seal_at(real):
        return
    stem, suffix = os.path.splitext(real)
    spare = f"{stem}.{str(seal)[-12:]}{suffix}"
    with open(draft, "rb") as finished, to_path(spare, overwrite=True) as write:
        while data := finished.read(1 << 20):
            write(data)
    shutil.copymode(real, spare)
    shown = first_few(names, 3)
    raise ValueError(
        f"{path} was not replaced, since it is the base of {shown}. The new archive is at {spare} "
        "instead. To reuse a base's name, first delete the archives that need it, or replace them "
        "with migrated copies, which stand alone."
    )
