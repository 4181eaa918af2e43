"""The names of a collection's archives. None ever replaces a file: it may be an only copy."""

from __future__ import annotations

import filecmp
import itertools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from modelarchive.api.destination import SUFFIX, archive_name
from modelarchive.files import CHECKPOINT_INDEX, TORCH_INDEX
from modelarchive.files.outputs import sync_folder

_MODEL_SUFFIX = re.compile(
    r"\.(bin|ckpt|dill|gguf|h5|hdf5|joblib|marz|model|np[yz]|onnx|p|pb|pickle|pkl|pt[hl2]?"
    r"|safetensors|t7)(\.(tar|gz|bz2|xz|zst))?$",
    re.IGNORECASE,
)


def is_named_as_a_model(file: str) -> bool:
    return _MODEL_SUFFIX.search(file) is not None


def archive_names(files: Collection[str]) -> dict[str, str]:
    """The name that each file's archive should have. No two differ only in case."""
    names = {file: _archive_for(file) for file in files}
    claims = Counter(names[file].lower() for file in files if is_named_as_a_model(file))
    taken: set[str] = set()
    for file in sorted(files, key=lambda file: (not is_named_as_a_model(file), file)):
        name = names[file]
        if name != file and claims[name.lower()] > is_named_as_a_model(file):
            name = file + SUFFIX
        names[file] = next(each for each in _numbered(name) if each.lower() not in taken)
        taken.add(names[file].lower())
    return names


def _archive_for(file: str) -> str:
    folder, _, name = file.rpartition("/")
    if name in (CHECKPOINT_INDEX, TORCH_INDEX):
        return (folder or "checkpoint") + SUFFIX
    return file if file.endswith(SUFFIX) else archive_name(file)


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name.removesuffix(SUFFIX)}_{n}{SUFFIX}" for n in itertools.count(2))


def publish(draft: Path, out: Path, wanted: str) -> str:
    """Move `draft` to the first free name, and return that, or an earlier one with its bytes."""
    (out / wanted).parent.mkdir(parents=True, exist_ok=True)
    earlier = []
    for name in _numbered(wanted):
        with suppress(FileExistsError):
            _move(draft, out / name)
            break
        earlier.append(name)
    # Compared only now, so that a kill meanwhile leaves a spare archive and not a draft.
    same = next((other for other in earlier if _are_equal(out / other, out / name)), None)
    if same is not None:
        (out / name).unlink()
    sync_folder((out / name).parent)
    return same or name


def _move(draft: Path, target: Path) -> None:
    """Of several runs that try one name, all but one get FileExistsError."""
    try:
        os.link(draft, target)
    except OSError:
        # Either the name is taken, or this file system has no hard links.
        target.touch(exist_ok=False)
        os.replace(draft, target)
    else:
        draft.unlink()


def _are_equal(other: Path, new: Path) -> bool:
    with suppress(OSError):
        # A link's target may be the very file that is being migrated, and then be deleted.
        return not other.is_symlink() and filecmp.cmp(other, new, shallow=False)
    return False
