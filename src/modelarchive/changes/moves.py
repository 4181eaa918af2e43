"""The fewest renames that take each lost name to its successor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from modelarchive.changes.comparison import Change, Comparison


def moved_packages(changes: list[Change], comparison: Comparison) -> dict[str, str]:
    """The modules and packages that moved whole. The names that this mends leave `Change.lost`.

    `changes` must have every definition, so that no rename takes along a name that stayed.
    """
    new = comparison.new
    renames: dict[str, str] = {}
    successors = {path: change.new for change in changes for path in change.paths}

    def leads_there(path: str, old: str, moved: str) -> bool:
        found = new.at(moved + path.removeprefix(old))
        return found is not None and getattr(found, "name", found) == successors[path]

    def may_move(old: str, moved: str) -> bool:
        # Users name modules too, as in `import acme.layers`.
        below = [name for name in comparison.old.modules if f"{name}.".startswith(f"{old}.")]
        stayed = [name for name in below if name in new.modules]
        if not all(moved + name.removeprefix(old) in new.modules for name in stayed):
            return False
        inside = [path for path in successors if path.startswith(f"{old}.")]
        return all(
            path in lost or leads_there(path, old, moved) for path in inside if successors[path]
        )

    lost = {path for change in changes if change.new for path in change.lost}
    pending = set(lost)
    votes = Counter(pair for path in sorted(lost) for pair in _moves(path, str(successors[path])))
    for (old, moved), _ in sorted(votes.items(), key=lambda item: (-item[1], len(item[0][0]))):
        inside = {path for path in pending if path.startswith(f"{old}.")}
        mended = {path for path in inside if leads_there(path, old, moved)}
        is_worthwhile = len(mended) > 1 or (mended and old not in new.modules)
        # A rename of something around it would take the names that a nearer one has mended.
        is_nested = any(f"{old}.".startswith(f"{o}.") or o.startswith(f"{old}.") for o in renames)
        if (
            is_worthwhile
            and not is_nested
            and 2 * len(mended) >= len(inside)
            and may_move(old, moved)
        ):
            renames[old] = moved
            pending -= mended
    for change in changes:
        if change.new:
            change.lost = [path for path in change.lost if path in pending]
    return renames


def _moves(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Each pair of modules whose renaming would turn one name into the other."""
    then, now = old.split("."), new.split(".")
    while len(then) > 1 and len(now) > 1 and then.pop() == now.pop():
        source, target = ".".join(then), ".".join(now)
        if not f"{target}.".startswith(f"{source}."):
            yield source, target
